"""Re-keys outcomes, joins the owned ledger partitions, and publishes counts and settled cases."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Mapping
from hashlib import sha256

from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete
from aiokafka.errors import KafkaError

from grounded_decision.errors import NewerFormatError, UserError
from grounded_decision.loop.join import Join, Report
from grounded_decision.loop.join.partition import stored_offset
from grounded_decision.loop.records.counts import (
    COUNTS_RECORDS,
    CountsRecord,
    PartitionProgress,
    Progress,
    SliceRow,
    to_rows,
)
from grounded_decision.loop.records.join_state import Checkpoint
from grounded_decision.loop.records.ledger import ENTRIES
from grounded_decision.loop.records.settled import SETTLED
from worker.join.rekey import Rekeyer
from worker.join.rocks import DamagedStoreError, Stores
from worker.kafka.client.batch import Batch
from worker.kafka.client.outbox import Outbox
from worker.kafka.client.reading import read_topic
from worker.runtime.positions import Position
from worker.runtime.role import Commit, Context, Role, not_ready
from worker.topics.junk import without_junk
from worker.topics.status import RoleReport

_TIDY_EVERY_S = 15
# Settling keeps to the batch's limit too, so that a slow link can take it.
_SETTLED_CASE_BYTES = 100
log = logging.getLogger(__name__)


class JoinRole(Role):
    name = "join"
    pace_s = 0.2

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._rekeyer = Rekeyer(context)
        # Tells this deployment's stores from those of an earlier one under the same names.
        deployment = sha256(context.control.state.audit_key.encode()).hexdigest()[:12]
        partitions = self.config.partition_counts[self.names.ledger]
        self._stores = Stores(self.config.join_dir, deployment, partitions)
        self._joins: dict[TopicPartition, Join] = {}
        self._published: dict[TopicPartition, Progress] = {}
        # Those of the commit in hand.
        self._reports: dict[TopicPartition, Report] = {}
        self._tidied_at = time.monotonic()
        self._trimming: asyncio.Task[None] | None = None

    async def take_over(
        self, committed: Mapping[TopicPartition, Position]
    ) -> dict[TopicPartition, int]:
        ledger = [partition for partition in committed if partition.topic == self.names.ledger]
        asker = self.context.control.asker
        oldest, ends = await asker.beginning_offsets(ledger), await asker.end_offsets(ledger)
        lost = {tp: oldest[tp] for tp in ledger if not committed[tp].checkpoint}
        stand_ins = await self._lost_checkpoints(lost) if lost else {}
        self._joins = {
            tp: self._open(tp, committed[tp].checkpoint or stand_ins[tp.partition], ends[tp])
            for tp in ledger
        }
        self._stores.keep_only({partition.partition for partition in self._joins})
        starts = await super().take_over(committed)
        return starts | {partition: join.offset for partition, join in self._joins.items()}

    async def handle(self, batch: Batch) -> Commit:
        commit, self._reports = Commit(), {}
        dead_letters = await self._rekeyer.rekey(batch, commit.outbox)
        commit.counted["dead_letters", self.names.outcomes] += dead_letters
        for partition, end in batch.ends.items():
            if partition in self._joins:
                self._join(partition, batch, commit)
            else:
                commit.positions[partition] = Position(end)
        return commit

    def committed(self, commit: Commit) -> None:
        for partition, report in self._reports.items():
            join = self._joins[partition]
            join.published(report)
            self._published[partition] = report.progress
            commit.counted.update({("outcomes", name): n for name, n in join.results.items()})
            join.results.clear()
        self.has_backlog = any(join.has_backlog for join in self._joins.values())
        if time.monotonic() - self._tidied_at > _TIDY_EVERY_S:
            self._tidy()

    def release(self) -> None:
        self._joins, self._published, self.has_backlog = {}, {}, False

    def close(self) -> None:
        self._stores.keep_only(set())

    def complete(self, report: RoleReport) -> RoleReport:
        restoring = sorted(tp.partition for tp, join in self._joins.items() if join.restoring)
        return (
            not_ready(report, f"restoring ledger partitions {restoring}") if restoring else report
        )

    def _join(self, partition: TopicPartition, batch: Batch, commit: Commit) -> None:
        join, records = self._joins[partition], batch.records.get(partition, ())
        if batch.ends[partition] != join.offset:
            entries = [(r.offset, e) for r, e in without_junk(ENTRIES, records, partition.topic)]
            commit.counted["junk_records", partition.topic] += len(records) - len(entries)
            join.apply(entries, batch.ends[partition])
        is_news = records or join.has_backlog or partition not in self._published
        if is_news and not join.restoring:
            to_settle = max(batch.max_bytes // _SETTLED_CASE_BYTES // len(self._joins), 1)
            report = self._reports[partition] = join.report(to_settle)
            self._publish(partition, report, commit.outbox)
            commit.positions[partition] = Position(report.checkpoint.offset, report.checkpoint)

    async def _lost_checkpoints(self, oldest: dict[TopicPartition, int]) -> dict[int, Checkpoint]:
        """All that the ledger still has is joined anew, but what had settled stays settled."""
        progress: defaultdict[int, Progress] = defaultdict(Progress)
        async for record in read_topic(self.config.connection, self.names.counts):
            for _, content in without_junk(COUNTS_RECORDS, [record]):
                if isinstance(content, PartitionProgress):
                    progress[content.partition] = content.progress
        return {
            number: Checkpoint(
                offset=start,
                replay_from=start,
                archived_through=progress[number].settled_through,
                heartbeats=progress[number].heartbeats,
                sources=progress[number].sources,
            )
            for (_, number), start in oldest.items()
        }

    def _open(self, partition: TopicPartition, checkpoint: Checkpoint, end: int) -> Join:
        try:
            store = self._stores.open(partition.partition)
            reached = stored_offset(store)
            if reached is None or checkpoint.replay_from <= reached <= end:
                return Join(store, checkpoint)
            log.info("The store of ledger partition %d is out of date.", partition.partition)
        except NewerFormatError:
            raise
        except (DamagedStoreError, UserError) as error:
            log.warning("%s Rebuilding from Kafka.", error)
        return Join(self._stores.open(partition.partition, empty=True), checkpoint)

    def _publish(self, partition: TopicPartition, report: Report, outbox: Outbox) -> None:
        if settled := report.settled:
            for part in settled.encode_in_parts(SETTLED):
                outbox.add(self.names.settled, partition.partition, part)
        records: list[CountsRecord] = [*to_rows(partition.partition, report.counts)]
        records += [SliceRow(partition.partition, counts) for counts in report.slices]
        # Progress goes last: it tells the monitor that the counts before it are final.
        if report.progress != self._published.get(partition):
            records.append(PartitionProgress(partition.partition, report.progress))
        keys = [record.key for record in records]
        outbox.extend(self.names.counts, 0, keys, list(map(COUNTS_RECORDS.encode, records)))

    def _tidy(self) -> None:
        self._tidied_at = time.monotonic()
        self._stores.keep_only({partition.partition for partition in self._joins})
        needed = {
            partition: RecordsToDelete(join.checkpoint.replay_from)
            for partition, join in self._joins.items()
            if join.checkpoint.replay_from and not self.config.embedded_broker
        }
        if needed and (self._trimming is None or self._trimming.done()):
            self._trimming = asyncio.create_task(self._trim_ledger(needed))

    async def _trim_ledger(self, needed: dict[TopicPartition, RecordsToDelete]) -> None:
        """No retention time is safe, since a dead outcome feed keeps cohorts open without end."""
        try:
            await self.context.admin.delete_records(needed)
        except KafkaError as error:
            log.warning("Could not trim %s, which grows meanwhile: %r", self.names.ledger, error)
