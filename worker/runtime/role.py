"""What the three roles have in common. Each takes a batch, and returns what to commit."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

import msgspec
from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from grounded_decision.cases.table import Ints
from grounded_decision.loop.records.control import AnyRecord
from worker.config import WorkerConfig
from worker.kafka.client.batch import MOST_BYTES, Batch
from worker.kafka.client.outbox import Outbox
from worker.kafka.client.records import Records
from worker.kafka.serde.registry import Registry
from worker.runtime.end_offsets import EndOffsets
from worker.runtime.positions import Position
from worker.topics.control import ControlLog
from worker.topics.cutoffs import CutoffsFollower
from worker.topics.inputs import Inputs, Topic, read_inputs
from worker.topics.status import RoleReport


@dataclass(frozen=True)
class Context:
    config: WorkerConfig
    control: ControlLog
    end_offsets: EndOffsets
    admin: AIOKafkaAdminClient
    registry: Registry | None
    # For the decide role alone.
    cutoffs: CutoffsFollower | None = None

    async def inputs(self, records: Records, topic: Topic) -> Inputs:
        return await read_inputs(records, topic, self.control.state.event_shape, self.registry)


@dataclass(slots=True)
class Commit:
    """All that follows from one batch."""

    # These two are written in one transaction.
    outbox: Outbox = field(default_factory=Outbox)
    positions: dict[TopicPartition, Position] = field(default_factory=dict)
    # Written before it, so that an alarm is in the log before the counts behind it are deleted.
    control_records: list[AnyRecord] = field(default_factory=list)
    # By metric and label value.
    counted: Counter[tuple[str, str]] = field(default_factory=Counter)
    answers_records: bool = False
    # When each record that it answers was sent, for a role that tells its latency.
    sent_at_ms: Ints | None = None


class Role(ABC):
    name: ClassVar[str]
    # While there is no backlog, batches start no closer than this: each commit has a fixed cost.
    pace_s: ClassVar[float]
    most_batch_bytes: ClassVar[int] = MOST_BYTES
    # Under a backlog. With more than one, it is given a batch before the last is committed.
    batches_per_commit: ClassVar[int] = 1

    def __init__(self, context: Context) -> None:
        self.context = context
        self.config = context.config
        self.names = context.config.names
        # Whether `handle` has work to do without new input.
        self.has_backlog = False

    async def take_over(
        self, committed: Mapping[TopicPartition, Position]
    ) -> dict[TopicPartition, int]:
        """The offset to read each newly claimed partition from."""
        return {partition: at.offset for partition, at in committed.items()}

    @abstractmethod
    async def handle(self, batch: Batch) -> Commit:
        """The batch is empty when only time has passed."""

    def committed(self, commit: Commit) -> None:  # noqa: B027
        """What `handle` returned is in Kafka. The role may add to `commit.counted`."""

    def release(self) -> None:  # noqa: B027
        """The partitions were revoked."""

    def close(self) -> None:  # noqa: B027
        """The process is about to end."""

    def complete(self, report: RoleReport) -> RoleReport:
        """Adds what is particular to the role."""
        return report


def not_ready(report: RoleReport, why: str) -> RoleReport:
    return msgspec.structs.replace(report, not_ready=report.not_ready or why)
