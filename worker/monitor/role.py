"""Adds up the joins' counts, runs the lifecycle and publishes the status, on one worker only."""

import logging
import time
from collections import defaultdict
from collections.abc import Mapping

from aiokafka import TopicPartition

from grounded_decision.explain.status import explained
from grounded_decision.loop.monitor.monitor import Monitor
from grounded_decision.loop.records.control import Alarm, Repaid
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
from grounded_decision.loop.records.cutoffs import CUTOFFS, Cutoffs
from worker.kafka.client.batch import Batch
from worker.monitor.jobs import Jobs
from worker.runtime.clock import now_ms
from worker.runtime.positions import Position
from worker.runtime.role import Commit, Context, Role, not_ready
from worker.topics.cutoffs import KEY, REPEAT_EVERY_MS
from worker.topics.junk import without_junk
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
        self._loaded: dict[bytes, CountsRecord] = {}
        # The keys on the topic that no snapshot has replaced yet, by cohort.
        self._keys: defaultdict[int, set[bytes]] = defaultdict(set)
        self._snapshot_at = 0.0
        self._sent = Cutoffs(0, {})

    async def take_over(
        self, committed: Mapping[TopicPartition, Position]
    ) -> dict[TopicPartition, int]:
        asker = self.context.control.asker
        self._load_until = (await asker.end_offsets([*committed])).get(self._partition)
        return dict(await asker.beginning_offsets([*committed]))

    async def handle(self, batch: Batch) -> Commit:
        commit, raw = Commit(), batch.records.get(self._partition, ())
        kept = [record for record in raw if record.value is not None]
        ledger = range(self.config.partition_counts[self.names.ledger])
        read = {
            record.offset: content
            for record, content in without_junk(COUNTS_RECORDS, kept, self.names.counts)
            if isinstance(content, Snapshot) or content.partition in ledger
        }
        commit.counted["junk_records", self.names.counts] += len(kept) - len(read)
        records = list(read.values())
        if self._load_until is not None:
            for record in raw:
                if record.value is None:
                    self._loaded.pop(record.key, None)
                elif record.offset in read:
                    self._loaded[record.key] = read[record.offset]
            if batch.ends[self._partition] < self._load_until:
                return commit
            records, self._load_until, self._loaded = list(self._loaded.values()), None, {}
            self._monitor = self._restore(records)
        if (monitor := self._monitor) is not None:
            control = self.context.control
            await control.reach(self._update(monitor, records))
            commit.control_records = monitor.step(control.state, now_ms())
            self._add_cutoffs(monitor, commit)
            if time.monotonic() - self._snapshot_at > _SNAPSHOT_EVERY_S:
                self._add_snapshot(monitor, commit, batch.ends[self._partition])
        return commit

    def committed(self, commit: Commit) -> None:
        for record in commit.control_records:
            name = getattr(record, "segment", "")
            where = f" in segment {name!r}" if name else ""
            if isinstance(record, Alarm):
                log.warning("Alarm%s: the error rate is at least %g.", where, record.lower_bound)
            elif isinstance(record, Repaid):
                log.info("The errors behind the alarm%s are repaid, so it clears.", where)
        if self._monitor is not None:
            self._jobs.start_next(self._monitor.due_attempts(self.context.control.state))

    def release(self) -> None:
        self._jobs.cancel()
        self._monitor, self._load_until, self._loaded = None, None, {}
        self._keys.clear()
        self._sent = Cutoffs(0, {})

    def complete(self, report: RoleReport) -> RoleReport:
        if self._load_until is not None:
            return not_ready(report, "reading the counts")
        if self._monitor is not None and report.not_ready is None:
            control = self.context.control.state
            report.status = explained(self._monitor.status(control, now_ms()), control)
        return report

    def _restore(self, records: list[CountsRecord]) -> Monitor:
        state = next((record.state for record in records if isinstance(record, Snapshot)), None)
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

    def _add_cutoffs(self, monitor: Monitor, commit: Commit) -> None:
        newest, sent = monitor.cutoffs(now_ms()), self._sent
        is_repeat_due = newest.segments and abs(newest.at_ms - sent.at_ms) >= REPEAT_EVERY_MS
        if newest.segments != sent.segments or is_repeat_due:
            commit.outbox.add(self.names.cutoffs, 0, CUTOFFS.encode(newest), KEY)
            self._sent = newest

    def _add_snapshot(self, monitor: Monitor, commit: Commit, offset: int) -> None:
        self._snapshot_at, outbox = time.monotonic(), commit.outbox
        settled = [cohort for cohort in self._keys if cohort <= monitor.settled_through]
        if settled:
            snapshot = Snapshot(monitor.snapshot())
            outbox.add(self.names.counts, 0, COUNTS_RECORDS.encode(snapshot), snapshot.key)
            keys = [key for cohort in settled for key in self._keys.pop(cohort)]
            outbox.extend(self.names.counts, 0, keys, [None] * len(keys))
            # The offset is never read back, but lets the usual tools show this group's lag.
            commit.positions[self._partition] = Position(offset)
