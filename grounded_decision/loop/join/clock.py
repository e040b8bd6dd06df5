"""When cohorts settle: a function of the ledger's watermarks and signs of life alone."""

import msgspec

from grounded_decision.loop.records.ledger import Life, Watermark

SOURCES = ("evidence", "outcomes")
_MAX_WAITING_SIGNS = 64


class SettlingClock(msgspec.Struct):
    # By source, the watermark of each input partition.
    watermarks: dict[str, list[int]] = {}
    watermark: int = 0
    heartbeats: bool = False
    alive_at: int = 0
    # A heartbeat vouches for outcomes on every input partition, so it waits here until all of
    # them have been read up to the moment when it was seen.
    waiting: list[Life] = []
    outcome_window_ms: int = 0
    cohort_ms: int = 1
    needs_heartbeats: bool = False
    settled_through: int = 0

    def advance(self, entry: Watermark | Life) -> None:
        if isinstance(entry, Life):
            self._note_life(entry)
        else:
            self._note_watermark(entry)
        due = [life.time_ms for life in self.waiting if life.seen_at_ms <= self.watermark]
        if due:
            self.alive_at = max(self.alive_at, *due)
            self.waiting = [life for life in self.waiting if life.seen_at_ms > self.watermark]
        if self.heartbeats or not self.needs_heartbeats:
            horizon = min(self.watermark, self.alive_at) - self.outcome_window_ms
            self.settled_through = max(self.settled_through, horizon - horizon % self.cohort_ms)

    @property
    def oldest_open_cohort(self) -> int:
        return (self.settled_through // self.cohort_ms + 1) * self.cohort_ms

    def _note_life(self, life: Life) -> None:
        if life.heartbeat and not self.heartbeats:
            self.heartbeats, self.alive_at, self.waiting = True, 0, []
        if life.heartbeat == self.heartbeats:
            self.waiting[_MAX_WAITING_SIGNS - 1 :] = []
            self.waiting.append(life)

    def _note_watermark(self, mark: Watermark) -> None:
        known = self.watermarks.get(mark.source, [])
        times = (known + [0] * mark.partition_count)[: mark.partition_count]
        for partition in mark.partitions:
            times[partition] = max(times[partition], mark.time_ms)
        self.watermarks[mark.source] = times
        self.watermark = min(min(self.watermarks.get(source, [0])) for source in SOURCES)
        self.outcome_window_ms, self.cohort_ms = mark.outcome_window_ms, mark.cohort_ms
        self.needs_heartbeats = mark.needs_heartbeats
