"""Where a role stands in each partition, as its consumer group stores it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import msgspec
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.structs import OffsetAndMetadata

from grounded_decision.errors import NewerFormatError, UserError
from grounded_decision.loop.records.codec import FORMAT
from grounded_decision.loop.records.join_state import Checkpoint
from worker.kafka.client.reading import committed_offsets
from worker.topics.names import Names


class Note(msgspec.Struct, omit_defaults=True):
    """The metadata of a committed offset."""

    format: int
    owner: str | None = None
    checkpoint: Checkpoint | None = None

    @staticmethod
    def read(metadata: str | None) -> "Note":
        try:
            note = msgspec.json.decode(metadata or "", type=Note)
        except msgspec.DecodeError:
            # An operator's tool reset the offset.
            return Note(FORMAT)
        if note.format > FORMAT:
            raise NewerFormatError(
                f"The committed offsets have format {note.format}, and this release reads "
                f"{FORMAT}. Upgrade this worker."
            )
        return note


@dataclass(frozen=True, slots=True)
class Position:
    offset: int
    checkpoint: Checkpoint | None = None

    def stored(self, owner: str | None) -> OffsetAndMetadata:
        note = msgspec.json.encode(Note(FORMAT, owner, self.checkpoint))
        return OffsetAndMetadata(self.offset, note.decode())


async def stored_positions(
    admin: AIOKafkaAdminClient, group: str, partitions: Collection[TopicPartition]
) -> dict[TopicPartition, tuple[int, Note]]:
    """Of those partitions for which the group has an offset."""
    found = await committed_offsets(admin, group, partitions)
    return {tp: (at.offset, Note.read(at.metadata)) for tp, at in found.items() if at.offset >= 0}


def offsets_lost(names: Names) -> UserError:
    """Either end of the topic would be a guess: one skips cases, the other decides them twice."""
    group = names.group("decide")
    return UserError(
        f"The app {names.app} has read {names.evidence} before, but its group {group} has no "
        "offsets there: Kafka forgets them after a long stop, and --start-from serves only a first "
        f"start. Say where to go on with: kafka-consumer-groups --group {group} --topic "
        f"{names.evidence} --reset-offsets --execute --to-datetime TIME. From the time of the last "
        "decision, or a little before it, every case that the topic still has is decided."
    )


async def offsets_to_resume_at(
    asker: AIOKafkaConsumer, offsets: Mapping[TopicPartition, int], skip_lost_records: bool
) -> dict[TopicPartition, int]:
    """For offsets that may not be in the log any more, or yet."""
    oldest, ends = await asker.beginning_offsets([*offsets]), await asker.end_offsets([*offsets])
    for partition, offset in offsets.items():
        if offset > ends[partition]:
            # Going back to its start could decide everything twice, so no option covers this.
            raise UserError(
                f"{partition.topic} partition {partition.partition} ends at offset "
                f"{ends[partition]}, but {offset} had been reached: it was cut short or recreated. "
                "Stop the workers and choose the offset to go on from with kafka-consumer-groups "
                "--reset-offsets."
            )
        if offset < oldest[partition] and not skip_lost_records:
            raise UserError(
                f"{records_lost(partition, offset, oldest[partition])} To go on from its oldest "
                "record anyway, start with --skip-lost-records."
            )
    return {partition: max(offset, oldest[partition]) for partition, offset in offsets.items()}


def records_lost(partition: TopicPartition, start: int, stop: int) -> str:
    return (
        f"{partition.topic} partition {partition.partition} has lost offsets {start} to {stop - 1} "
        f"({stop - start} records) before they were processed."
    )
