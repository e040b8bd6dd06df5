"""The health of the outcome feed and of settling, over all ledger partitions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from grounded_decision.loop.counts import Progress
from grounded_decision.loop.settings import SECOND_MS, Settings


@dataclass(frozen=True, slots=True)
class Feed:
    settled_through: int
    stale: bool
    # Otherwise it is the feed that settling waits for.
    join_is_behind: bool
    silence_ms: int | None
    heartbeats: bool
    late_outcomes: int
    unmatched_outcomes: int

    @classmethod
    def of(
        cls,
        partitions: Sequence[Progress],
        settled_through: int,
        first_cohort: int | None,
        settings: Settings | None,
        now_ms: int,
    ) -> Self:
        """`first_cohort` is the oldest open one, which counts until something has settled."""
        alive_at = max(progress.feed_alive_at for progress in partitions)
        watermark = min(progress.watermark for progress in partitions)
        reached = settled_through or first_cohort
        stale = join_is_behind = False
        if settings and reached:
            # Well above the few watermark intervals by which a healthy join trails the clock.
            grace_ms = max(settings.outcome_window_ms // 10, 10 * SECOND_MS)
            stale = now_ms > reached + settings.cohort_ms + settings.outcome_window_ms + grace_ms
            join_is_behind = now_ms > watermark + grace_ms
        return cls(
            settled_through=settled_through,
            stale=stale,
            join_is_behind=join_is_behind,
            silence_ms=max(now_ms - alive_at, 0) if alive_at else None,
            heartbeats=any(progress.heartbeats for progress in partitions),
            late_outcomes=sum(progress.late_outcomes for progress in partitions),
            unmatched_outcomes=sum(progress.unmatched_outcomes for progress in partitions),
        )
