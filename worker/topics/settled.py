"""Reading the settled topic into code that takes a plain iterable."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import aclosing
from typing import Any, TypeVar

from grounded_decision.loop.records.settled import SETTLED, Settled
from worker.kafka.client.connection import Connection
from worker.kafka.client.reading import read_topic
from worker.topics.junk import without_junk

_BYTES_AT_A_TIME = 2**20
_Result = TypeVar("_Result")


async def digest_settled(
    connection: Connection,
    topic: str,
    digest: Callable[[Iterator[Settled]], _Result],
    since_ms: int | None = None,
) -> _Result:
    """Runs `digest` in a thread and feeds it as it asks, so the topic is never all in memory."""
    loop = asyncio.get_running_loop()

    async def next_cases(records: Any) -> Settled | None:
        parts, size = [], 0
        async for record in records:
            for _, part in without_junk(SETTLED, [record], topic):
                parts.append(part)
                size += len(record.value)
            if size >= _BYTES_AT_A_TIME:
                break
        return Settled.concatenate(parts) if parts else None

    async with aclosing(read_topic(connection, topic, since_ms=since_ms)) as records:

        def batches() -> Iterator[Settled]:
            while cases := asyncio.run_coroutine_threadsafe(next_cases(records), loop).result():
                yield cases

        return await asyncio.to_thread(digest, batches())
