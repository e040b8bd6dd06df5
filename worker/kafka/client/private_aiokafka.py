"""aiokafka's private names, but for those in sockets.py. pyproject.toml bounds its version."""

import asyncio

from aiokafka import AIOKafkaClient, AIOKafkaConsumer


class GroupMember(AIOKafkaConsumer):  # type: ignore[misc]
    """A consumer that only takes part in its group. Records come through a Reader."""

    async def start(self) -> None:
        await super().start()
        # The fetcher's task must have begun, or it would pass its cancellation on.
        await asyncio.sleep(0)
        await self._fetcher.close()

    async def raise_any_error(self) -> None:
        """After an error, the member does nothing more until someone has taken it."""
        self._coordinator.check_errors()


def client_of(consumer: AIOKafkaConsumer) -> AIOKafkaClient:
    return consumer._client


async def partitions_once_known(client: AIOKafkaClient, topic: str) -> set[int]:
    """The client keeps track of the topic from now on."""
    client.add_topic(topic)
    partitions: set[int] = await client._wait_on_metadata(topic)
    return partitions


async def refresh_metadata(consumer: AIOKafkaConsumer, only: list[str] | None = None) -> None:
    """Of all topics, which makes none appear, or from now on `only` of these."""
    if only:
        consumer._client.set_topics(only)
    await consumer._client.force_metadata_update()
