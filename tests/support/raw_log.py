"""A partition's record batches as the broker stores them."""

import asyncio

from aiokafka import AIOKafkaClient
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.record.memory_records import MemoryRecords


def emptied_markers(broker, topic):
    """How many transaction markers compaction has left without their record."""

    async def fetch():
        client = AIOKafkaClient(bootstrap_servers=broker)
        await client.bootstrap()
        try:
            request = FetchRequest(0, 1, 2**26, 0, [(topic, [(0, 0, 2**26)])])
            return await client.send(client.get_random_node(), request)
        finally:
            await client.close()

    ((_, (partition,)),) = asyncio.run(fetch()).topics
    batches = iter(MemoryRecords(partition[-1] or b"").next_batch, None)
    return sum(batch.is_control_batch and not list(batch) for batch in batches)
