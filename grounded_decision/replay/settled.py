"""A replay's stand-in for the settled topic."""

from collections import defaultdict

import numpy as np

from grounded_decision.loop.records.settled import Settled
from grounded_decision.loop.relearn.attempt import Attempt
from grounded_decision.loop.relearn.pool import Pool
from grounded_decision.loop.relearn.sample import Sample, sample_of


class SettledCases:
    """By segment. A case is unpacked once, however many attempts learn from it."""

    def __init__(self) -> None:
        self._pools: dict[int, Pool] = {}
        self._unread: defaultdict[int, list[Settled]] = defaultdict(list)

    def add(self, settled: Settled) -> None:
        segments = settled.rows["segment"].copy()
        for segment in np.unique(segments).tolist():
            own = np.flatnonzero(segments == segment)
            self._unread[segment].append(settled if len(own) == len(settled) else settled.take(own))

    def sample(self, attempt: Attempt) -> Sample:
        """Forgets what is older, since no later attempt of the segment looks further back."""
        return sample_of(attempt, self._pooled(attempt))

    def _pooled(self, attempt: Attempt) -> list[Pool]:
        segment = attempt.segment_index
        pools = [self._pools.pop(segment)] if segment in self._pools else []
        if segment in self._unread:
            pools.append(Pool.of(Settled.concatenate(self._unread.pop(segment)), attempt.weight_by))
        if not pools:
            return []
        pool = Pool.concatenate(pools)
        if not (is_recent := pool.rows["cohort"] >= attempt.since_cohort).all():
            pool = pool.take(np.flatnonzero(is_recent))
        self._pools[segment] = pool
        return [pool]
