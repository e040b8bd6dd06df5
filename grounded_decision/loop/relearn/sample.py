"""The cases that an attempt learns from, chosen without a look at what their outcomes were."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases.table import UNKNOWN, Bools, History, Ints
from grounded_decision.loop.records.counts import IS_ACT, Kind, Label
from grounded_decision.loop.records.settled import Settled
from grounded_decision.loop.relearn.attempt import PRIOR_CASES, Attempt


@dataclass(frozen=True)
class Sample:
    # With every outcome filled in. None if no case could be read.
    history: History | None
    # The newest cases from before the episode. They guide the search but are never tested on.
    prior: History | None
    # Of the cases in the cohorts that the sample spans, as [held, acted][missing, labelled].
    coverage: Ints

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
    """The episode's first cases by cohort and hash of `case_id`, however they are read."""
    sample, prior = _Front(attempt.size, direction=1), _Front(PRIOR_CASES, direction=-1)
    coverage = np.zeros(4, np.int64)
    for batch in batches:
        rows = batch.rows
        wanted = (
            (rows["segment"] == attempt.segment_index)
            & (rows["activation"] >= attempt.segmented_since)
            & (rows["cohort"] >= attempt.since_cohort)
            & (rows["cohort"] <= attempt.through_cohort)
            & (rows["kind"] < Kind.HELD_UNCOUNTED)
        )
        fresh, known = rows["activation"] >= attempt.episode, _labelled(batch)
        coverage += np.bincount((2 * IS_ACT[rows["kind"]] + known)[wanted & fresh], minlength=4)
        if attempt.settings.missing_at_random:
            wanted &= known
        sample.offer(batch, wanted & fresh)
        prior.offer(batch, wanted & ~fresh)
    history, earlier = sample.history(), prior.history()
    if history is not None and earlier is not None:
        # A case sent again after the episode opened must not guide its own test.
        resent = set(earlier.cases.case_ids.tolist()).intersection(history.cases.case_ids.tolist())
        if resent:
            earlier = earlier.take(np.array([i not in resent for i in earlier.cases.case_ids]))
    return Sample(history, earlier, coverage.reshape(2, 2))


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

    def history(self) -> History | None:
        if not self._parts:
            return None
        self._trim()
        cases = self._parts[0]
        history, silent = cases.history(), cases.rows["kind"] == Kind.ACTED_SILENCE_IS_CORRECT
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
