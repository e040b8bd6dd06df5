"""The health of the outcome feed and of settling, over all ledger partitions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from grounded_decision.loop.monitor.status import SourceStatus, StaleCause
from grounded_decision.loop.records.counts import Progress
from grounded_decision.loop.records.settings import SECOND_MS, Settings

# A healthy join trails the clock by two or three intervals.
_WATERMARKS_MISSED, _HEARTBEATS_MISSED = 6, 3
_LEAST_GRACE_MS = 10 * SECOND_MS


@dataclass(frozen=True, slots=True)
class OutcomeHealth:
    settled_through: int
    stale_cause: StaleCause | None
    clock_ahead_ms: int
    silence_ms: int | None
    heartbeats: bool
    sources: list[SourceStatus]
    late_outcomes: int
    unmatched_outcomes: int

    @property
    def stale(self) -> bool:
        return self.stale_cause is not None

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
        heartbeats = any(progress.heartbeats for progress in partitions)
        vouched = max(partitions, key=lambda progress: progress.watermark).sources
        cause: StaleCause | None = None
        ahead_ms, silent = 0, set()
        if settings and reached:
            settles_at = reached + settings.cohort_ms + settings.outcome_window_ms
            # Until a partition has been heard from, the counts show when the join last worked.
            known_at = settles_at if settled_through else reached
            join_ms = _WATERMARKS_MISSED * settings.watermark_interval_ms
            # Heartbeats are due every thousandth of the window, even where a cohort is shorter.
            every_ms = max(settings.cohort_ms, settings.outcome_window_ms // 1000)
            beat_ms = _HEARTBEATS_MISSED * every_ms + join_ms

            def overdue(since_ms: int, grace_ms: int) -> bool:
                return now_ms > (since_ms or known_at) + max(grace_ms, _LEAST_GRACE_MS)

            silent = {name for name, at_ms in vouched.items() if overdue(at_ms, beat_ms)}
            # A longer --outcome-window also leaves settling early, but never past the present.
            furthest = max(max(p.watermark, p.settled_through) for p in partitions)
            if furthest > now_ms + max(join_ms, _LEAST_GRACE_MS):
                cause, ahead_ms = "clock", furthest - now_ms
            elif overdue(watermark, join_ms):
                cause = "join"
            elif (heartbeats and overdue(alive_at, beat_ms)) or overdue(
                # A feed without heartbeats has no pace to keep, and may just be quiet.
                settles_at,
                settings.outcome_window_ms // 10,
            ):
                cause = "feed"
        return cls(
            settled_through=settled_through,
            stale_cause=cause,
            clock_ahead_ms=ahead_ms,
            silence_ms=max(now_ms - alive_at, 0) if alive_at else None,
            heartbeats=heartbeats,
            sources=[
                SourceStatus(name, at_ms or None, name in silent)
                for name, at_ms in sorted(vouched.items())
            ],
            late_outcomes=sum(progress.late_outcomes for progress in partitions),
            unmatched_outcomes=sum(progress.unmatched_outcomes for progress in partitions),
        )
