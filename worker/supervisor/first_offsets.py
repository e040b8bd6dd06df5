"""Where a new app starts to read, fixed for all partitions before any role joins its group."""

from typing import Literal

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import CommitFailedError

from grounded_decision.errors import UserError
from worker.config import WorkerConfig
from worker.kafka.client.reading import committed_offsets

StartFrom = Literal["earliest", "latest"] | None


async def set_first_offsets(
    config: WorkerConfig, start_from: StartFrom, admin: AIOKafkaAdminClient, asker: AIOKafkaConsumer
) -> None:
    """For both groups at once, so that a role started later misses nothing."""
    names, connection = config.names, config.connection

    async def has_offsets(group: str, partitions: list[TopicPartition]) -> bool:
        committed = await committed_offsets(admin, group, partitions)
        return any(at.offset >= 0 for at in committed.values())

    for role, topic in (("decide", names.evidence), ("join", names.outcomes)):
        group = names.group(role)
        partitions = [TopicPartition(topic, n) for n in range(config.partition_counts[topic])]
        oldest = await asker.beginning_offsets(partitions)
        ends = await asker.end_offsets(partitions)
        async with connection.open(connection.consumer(group_id=group)) as consumer:
            consumer.assign(partitions)
            if await has_offsets(group, partitions):
                # The app is not new, so no outcome may be skipped. Reading one twice is harmless.
                start_from = "earliest"
                continue
            if role == "decide" and start_from is None and oldest != ends:
                raise UserError(
                    f"{topic} already has records, and the app {names.app} has no offsets in it. "
                    "Give --start-from earliest to decide them all, or --start-from latest to "
                    "skip them."
                )
            try:
                await consumer.commit(ends if start_from == "latest" else oldest)
            except CommitFailedError:
                # Kafka refuses once the group has members, so their progress is never undone.
                if not await has_offsets(group, partitions):
                    raise UserError(
                        f"Workers of {names.app} are running on another topic than {topic}. "
                        "Stop them all before you change topics."
                    ) from None
