"""Adds up the joins' counts, runs the lifecycle and publishes the status, on one worker only."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping

from aiokafka import TopicPartition

from grounded_decision.loop.monitor.monitor import Monitor
from grounded_decision.loop.records.control import Alarm
from grounded_decision.loop.records.counts import (
    COUNTS_RECORDS,
    CountsRecord,
    CountsRow,
    PartitionProgress,
    Progress,
    SliceCounts,
    SliceRow,
    Snapshot,
    from_rows,
)
from worker.kafka.client.fetching import Batch
from worker.kafka.client.outbox import Outbox, now_ms
from worker.monitor.jobs import Jobs
from worker.runtime.ownership import Position, Tenure
from worker.runtime.role import Context, Role, not_ready
from worker.topics.status import RoleReport

_SNAPSHOT_EVERY_S = 10
log = logging.getLogger(__name__)


class MonitorRole(Role):
    name = "monitor"
    pace_s = 0.25

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._partition = TopicPartition(self.names.counts, 0)
        self._jobs = Jobs(self.config, context.control)
        self._monitor: Monitor | None = None
        # While the topic is first read: the offset to reach, and the newest record of each key.
        self._load_until: int | None = None
        self._loaded: dict[bytes, bytes | None] = {}
        # The keys on the topic that no snapshot has replaced yet, by cohort.
        self._keys: defaultdict[int, set[bytes]] = defaultdict(set)
        self._snapshot_at = 0.0

    async def take_over(
        self, committed: Mapping[TopicPartition, Position]
    ) -> dict[TopicPartition, int]:
        asker = self.context.control.asker
        self._load_until = (await asker.end_offsets([*committed])).get(self._partition)
        return dict(await asker.beginning_offsets([*committed]))

    async def handle(self, batch: Batch, tenure: Tenure) -> None:
        records = batch.records.get(self._partition, [])
        values: Iterable[bytes | None] = [record.value for record in records]
        if self._load_until is not None:
            self._loaded.update((record.key, record.value) for record in records)
            if batch.ends[self._partition] < self._load_until:
                return
            snapshot = self._loaded.pop(Snapshot(b"").key, None)
            self._monitor, values = self._restore(snapshot), self._loaded.values()
            self._load_until, self._loaded = None, {}
        if (monitor := self._monitor) is None:
            return
        control = self.context.control
        newest = self._update(monitor, [COUNTS_RECORDS.decode(value) for value in values if value])
        await control.reach(newest)
        for record in monitor.step(control.state, now_ms()):
            await control.append(record)
            if isinstance(record, Alarm):
                where = f" in segment {record.segment!r}" if record.segment else ""
                log.warning("Alarm%s: the error rate is at least %g.", where, record.lower_bound)
        self._jobs.start_next(monitor.due_attempts(control.state))
        if time.monotonic() - self._snapshot_at > _SNAPSHOT_EVERY_S:
            await self._write_snapshot(monitor, tenure, batch.ends[self._partition])

    def release(self) -> None:
        self._jobs.cancel()
        self._monitor, self._load_until, self._loaded = None, None, {}
        self._keys.clear()

    def complete(self, report: RoleReport) -> RoleReport:
        if self._load_until is not None:
            return not_ready(report, "reading the counts")
        if self._monitor is not None and report.not_ready is None:
            report.status = self._monitor.status(self.context.control.state, now_ms())
        return report

    def _restore(self, stored: bytes | None) -> Monitor:
        snapshot = COUNTS_RECORDS.decode(stored) if stored else None
        state = snapshot.state if isinstance(snapshot, Snapshot) else None
        return Monitor(self.config.partition_counts[self.names.ledger], state)

    def _update(self, monitor: Monitor, records: list[CountsRecord]) -> int:
        """Returns the newest activation among the counts."""
        rows: defaultdict[int, list[CountsRow]] = defaultdict(list)
        slices: defaultdict[int, list[SliceCounts]] = defaultdict(list)
        progress: dict[int, Progress] = {}
        for record in records:
            if isinstance(record, CountsRow):
                rows[record.partition].append(record)
                self._keys[record.cohort].add(record.key)
            elif isinstance(record, SliceRow):
                slices[record.partition].append(record.counts)
                self._keys[record.cohort].add(record.key)
            elif isinstance(record, PartitionProgress):
                progress[record.partition] = record.progress
        newest = -1
        for partition in rows.keys() | slices.keys() | progress.keys():
            counts = from_rows(rows[partition])
            monitor.update(partition, counts, progress.get(partition), slices[partition])
            newest = max(newest, int(counts["activation"].max(initial=-1)))
        return newest

    async def _write_snapshot(self, monitor: Monitor, tenure: Tenure, offset: int) -> None:
        self._snapshot_at, outbox = time.monotonic(), Outbox()
        settled = [cohort for cohort in self._keys if cohort <= monitor.settled_through]
        if settled:
            snapshot = Snapshot(monitor.snapshot())
            outbox.add(self.names.counts, 0, COUNTS_RECORDS.encode(snapshot), snapshot.key)
            keys = [key for cohort in settled for key in self._keys.pop(cohort)]
            outbox.extend(self.names.counts, 0, keys, [None] * len(keys))
            # The offset is never read back, but lets the usual tools show this group's lag.
            await tenure.commit(outbox, {self._partition: Position(offset)})
