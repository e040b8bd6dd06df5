"""The cases that an attempt learns from, chosen without a look at what their outcomes were."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256

import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases.schema import MODEL
from grounded_decision.cases.table import Bools, History, Ints
from grounded_decision.loop.records.counts import IS_ACT, Kind
from grounded_decision.loop.records.settled import Settled
from grounded_decision.loop.relearn.attempt import PRIOR_CASES, Attempt
from grounded_decision.loop.relearn.pool import Pool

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
    chosen = ((batch, np.flatnonzero(_is_wanted(attempt, batch.rows))) for batch in batches)
    own = (batch if len(at) == len(batch) else batch.take(at) for batch, at in chosen if len(at))
    return sample_of(attempt, (Pool.of(batch, attempt.weight_by) for batch in own))


def sample_of(attempt: Attempt, pools: Iterable[Pool]) -> Sample:
    drawn = {model: _Draw(attempt) for model in attempt.incumbents or [""]}
    places = attempt.models or {"": 0}
    for pool in pools:
        wanted = _is_wanted(attempt, pool.rows)
        models = pool.history.cases.categories(MODEL).lookup(places, places.get("", -1))
        for model, draw in drawn.items():
            draw.offer(pool, wanted & (models == places[model]))
    model = _whose_turn(attempt, {model: int(each.coverage.sum()) for model, each in drawn.items()})
    return drawn[model].sample(model)


def _is_wanted(attempt: Attempt, rows: NDArray[np.void]) -> Bools:
    wanted: Bools = (
        (rows["segment"] == attempt.segment_index)
        & (rows["activation"] >= attempt.segmented_since)
        & (rows["cohort"] >= attempt.since_cohort)
        & (rows["cohort"] <= attempt.through_cohort)
        & (rows["kind"] < Kind.HELD_UNCOUNTED)
    )
    return wanted & ~rows["unaudited"] if attempt.audited_only else wanted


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

    def offer(self, pool: Pool, wanted: Bools) -> None:
        rows = pool.rows
        fresh, known = rows["activation"] >= self._attempt.episode, rows["labelled"]
        self.coverage += np.bincount(
            (2 * IS_ACT[rows["kind"]] + known)[wanted & fresh], minlength=4
        )
        if self._attempt.settings.missing_at_random:
            wanted = wanted & known
        self._fresh.offer(pool, wanted & fresh)
        self._prior.offer(pool, wanted & ~fresh)

    def sample(self, model: str) -> Sample:
        history, earlier = self._fresh.history(), self._prior.history()
        if history is not None and earlier is not None:
            # A case sent again after the episode opened must not guide its own test.
            ids = earlier.cases.case_ids.tolist()
            if resent := set(ids).intersection(history.cases.case_ids.tolist()):
                earlier = earlier.take(np.array([each not in resent for each in ids]))
        return Sample(history, earlier, self.coverage.reshape(2, 2), model)


class _Front:
    """The `size` distinct cases that come first, or with a direction of -1 last."""

    def __init__(self, size: int, direction: int) -> None:
        self._size, self._direction = size, direction
        # Each with the rows of it that were offered.
        self._parts: list[tuple[Pool, Ints]] = []
        self._held, self._is_trimmed = 0, False
        self._cutoff = np.iinfo(np.int64).max

    def offer(self, pool: Pool, wanted: Bools) -> None:
        rows = np.flatnonzero(wanted & (pool.rows["cohort"] * self._direction <= self._cutoff))
        if len(rows):
            # A few rows must not keep many in memory.
            is_sparse = 2 * len(rows) < len(pool)
            self._parts.append(_whole(pool.take(rows)) if is_sparse else (pool, rows))
            self._held, self._is_trimmed = self._held + len(rows), False
            if self._held > 2 * self._size:
                self._trim()

    def _trim(self) -> None:
        pool, rows = self._parts[0]
        if len(self._parts) > 1:
            own = [each if len(at) == len(each) else each.take(at) for each, at in self._parts]
            pool, rows = _whole(Pool.concatenate(own))
        cohort, hashes = pool.rows["cohort"][rows] * self._direction, pool.rows["id_hash"][rows]
        ids = pool.history.cases.case_ids
        order = _distinct_in_order(cohort, hashes, lambda at: ids[rows[at]])
        kept = pool.take(rows[order[: self._size]])
        self._parts, self._held, self._is_trimmed = [_whole(kept)], len(kept), True
        if len(kept) == self._size:
            self._cutoff = int(kept.rows["cohort"][-1]) * self._direction

    def history(self) -> History | None:
        if self._parts and not self._is_trimmed:
            self._trim()
        return self._parts[0][0].history if self._parts else None


def _whole(pool: Pool) -> tuple[Pool, Ints]:
    return pool, np.arange(len(pool))


def _distinct_in_order(
    cohort: Ints, hashes: NDArray[np.uint32], id_of: Callable[[int], str]
) -> Ints:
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
    # Their low bits rule out nearly all the others, far faster than a search.
    places = np.flatnonzero(np.isin(ordered & 0xFFFF, shared & 0xFFFF, kind="table"))
    places = places[np.isin(ordered[places], shared)]
    rows = sorted(order[places].tolist(), key=lambda row: (key[row], id_of(row)))
    order[places] = rows
    first = {id_of(row): row for row in reversed(rows)}
    return np.delete(order, places[[first[id_of(row)] != row for row in rows]])
