"""The cases that an attempt learns from, chosen without a look at what their outcomes were."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases.schema import MODEL
from grounded_decision.cases.table import UNKNOWN, Bools, Categories, History, Ints
from grounded_decision.loop.records.counts import IS_ACT, Kind, Label
from grounded_decision.loop.records.settled import Settled
from grounded_decision.loop.relearn.attempt import PRIOR_CASES, Attempt

# Of the cases that the busiest model has.
_FAIR_SHARE = 0.2


@dataclass(frozen=True)
class Sample:
    # With every outcome filled in. None if no case could be read.
    history: History | None
    # The newest cases from before the episode. They guide the search but are never tested on.
    prior: History | None
    # Of the cases in the cohorts that the sample spans, as [held, acted][missing, labelled].
    coverage: Ints
    # Whose scores they are. "" stands for the params that name no model.
    model: str = ""

    @cached_property
    def fingerprint(self) -> str:
        digest = sha256()
        for part in (self.history, self.prior):
            if part is not None:
                digest.update("\0".join(part.cases.case_ids.tolist()).encode())
                digest.update(part.action_was_correct.tobytes())
                digest.update(part.cases.column("label_score").tobytes())
            digest.update(b"|")
        return "data@" + digest.hexdigest()[:12]


def select_sample(attempt: Attempt, batches: Iterable[Settled]) -> Sample:
    """One model's first cases of the episode by cohort and hash of id, however they are read."""
    drawn = {model: _Draw(attempt) for model in attempt.incumbents or [""]}
    places = attempt.models or {"": 0}
    for batch in batches:
        rows = batch.rows
        wanted = (
            (rows["segment"] == attempt.segment_index)
            & (rows["activation"] >= attempt.segmented_since)
            & (rows["cohort"] >= attempt.since_cohort)
            & (rows["cohort"] <= attempt.through_cohort)
            & (rows["kind"] < Kind.HELD_UNCOUNTED)
        )
        if not wanted.any():
            continue
        if attempt.audited_only:
            wanted &= ~rows["unaudited"]
        models = Categories.of(batch.texts.get(MODEL) or [""]).lookup(places, places.get("", -1))
        for model, draw in drawn.items():
            draw.offer(batch, wanted & (models == places[model]))
    model = _whose_turn(attempt, {model: int(each.coverage.sum()) for model, each in drawn.items()})
    return drawn[model].sample(model)


def _whose_turn(attempt: Attempt, cases: dict[str, int]) -> str:
    """The models with a fair share of the cases take turns. Those that cannot act go first."""
    busy = [model for model, count in cases.items() if count >= _FAIR_SHARE * max(cases.values())]
    waiting = [model for model in busy if model in attempt.needy] or busy
    return waiting[attempt.number % len(waiting)]


class _Draw:
    """One model's sample, as far as the batches have been read."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt, self.coverage = attempt, np.zeros(4, np.int64)
        self._fresh, self._prior = _Front(attempt.size, 1), _Front(PRIOR_CASES, -1)

    def offer(self, batch: Settled, wanted: Bools) -> None:
        rows = batch.rows
        fresh, known = rows["activation"] >= self._attempt.episode, _labelled(batch)
        self.coverage += np.bincount(
            (2 * IS_ACT[rows["kind"]] + known)[wanted & fresh], minlength=4
        )
        if self._attempt.settings.missing_at_random:
            wanted = wanted & known
        self._fresh.offer(batch, wanted & fresh)
        self._prior.offer(batch, wanted & ~fresh)

    def sample(self, model: str) -> Sample:
        weight_by = self._attempt.weight_by
        history, earlier = self._fresh.history(weight_by), self._prior.history(weight_by)
        if history is not None and earlier is not None:
            # A case sent again after the episode opened must not guide its own test.
            ids = earlier.cases.case_ids.tolist()
            if resent := set(ids).intersection(history.cases.case_ids.tolist()):
                earlier = earlier.take(np.array([each not in resent for each in ids]))
        return Sample(history, earlier, self.coverage.reshape(2, 2), model)


def _labelled(cases: Settled) -> Bools:
    silent = cases.rows["kind"] == Kind.ACTED_SILENCE_IS_CORRECT
    labelled: Bools = (cases.rows["label"] != Label.MISSING) | silent
    return labelled


class _Front:
    """The `size` distinct cases that come first, or with a direction of -1 last."""

    def __init__(self, size: int, direction: int) -> None:
        self._size, self._direction = size, direction
        self._parts: list[Settled] = []
        self._held = 0
        self._cutoff = np.iinfo(np.int64).max

    def offer(self, batch: Settled, wanted: Bools) -> None:
        rows = np.flatnonzero(wanted & (batch.rows["cohort"] * self._direction <= self._cutoff))
        if len(rows):
            self._parts.append(batch if len(rows) == len(batch) else batch.take(rows))
            self._held += len(rows)
            if self._held > 2 * self._size:
                self._trim()

    def _trim(self) -> None:
        cases = Settled.concatenate(self._parts)
        ids = cases.case_ids
        hashes = np.fromiter(map(crc32, ids), np.uint32, len(ids))
        order = _distinct_in_order(cases.rows["cohort"] * self._direction, hashes, ids)
        kept = cases.take(order[: self._size])
        self._parts, self._held = [kept], len(kept)
        if len(kept) == self._size:
            self._cutoff = int(kept.rows["cohort"][-1]) * self._direction

    def history(self, weight_by: str | None) -> History | None:
        if not self._parts:
            return None
        self._trim()
        cases = self._parts[0]
        history, silent = (
            cases.history(weight_by),
            cases.rows["kind"] == Kind.ACTED_SILENCE_IS_CORRECT,
        )
        reported = history.action_was_correct
        # A case with no outcome counts as wrong, so nothing unobserved is ever certified.
        assumed = np.where(reported == UNKNOWN, silent, reported).astype(np.int8)
        return replace(history, action_was_correct=assumed)


def _distinct_in_order(cohort: Ints, hashes: NDArray[np.uint32], ids: list[bytes]) -> Ints:
    """Rows by cohort, hash and id, keeping the first of each id."""
    rank = np.unique(cohort, return_inverse=True)[1].astype(np.int64)
    key = rank << 32 | hashes
    order = np.argsort(key)
    # Only rows that share a hash can tie or repeat, and they are few enough to sort in Python.
    by_hash = np.sort(hashes)
    shared = np.unique(by_hash[1:][by_hash[1:] == by_hash[:-1]])
    if not len(shared):
        return order
    ordered = hashes[order]
    nearest = np.minimum(np.searchsorted(shared, ordered), len(shared) - 1)
    places = np.flatnonzero(shared[nearest] == ordered)
    rows = sorted(order[places].tolist(), key=lambda row: (key[row], ids[row]))
    order[places] = rows
    first = {ids[row]: row for row in reversed(rows)}
    return np.delete(order, places[[first[ids[row]] != row for row in rows]])
