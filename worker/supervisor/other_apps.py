"""One decisions topic has one app: a hold in one would not stop the other's acts."""

import asyncio
from contextlib import suppress

import msgspec
from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import GroupAuthorizationFailedError, KafkaError, TopicAuthorizationFailedError

from grounded_decision.errors import UserError
from worker.kafka.client.connection import Connection
from worker.kafka.client.reading import committed_offsets, read_topic
from worker.topics.names import Names

_ASK_WITHIN_S = 10
_AT_ONCE = 8


class _Configure(msgspec.Struct):
    """The little that is needed of a control record, whichever release wrote it."""

    topics: dict[str, str]
    only_if_first: bool = False


async def refuse_shared_decisions(
    connection: Connection, admin: AIOKafkaAdminClient, names: Names, *, is_ours: bool
) -> None:
    """Goes by the control logs that this user may read.

    An app that cannot be asked stops a new claim to the topic, but no restart.
    """
    topics, turns = set(await admin.list_topics()), asyncio.Semaphore(_AT_ONCE)
    apps = {topic.removesuffix(".control") for topic in topics if topic.endswith(".control")}
    others = sorted(app for app in apps - {names.app} if f"{app}.ledger" in topics)

    async def writes_ours(app: str) -> bool | None:
        with suppress(KafkaError, TimeoutError, UserError):
            async with turns, asyncio.timeout(_ASK_WITHIN_S):
                return await _writes(connection, admin, Names(app), names.decisions)
        return None

    for app, writes in zip(others, await asyncio.gather(*map(writes_ours, others)), strict=True):
        if writes:
            raise UserError(
                f"The app {app} writes its decisions to {names.decisions}, so both would decide "
                f"each case. Give {names.app} its own --decisions-topic; inputs may be shared. If "
                f"{app} has stopped for good, release the topic with: kafka-consumer-groups "
                f"--delete --group {Names(app).group('decide')}"
            )
        if writes is None and not is_ours and f"{app}.control" in await admin.list_topics():
            raise UserError(
                f"{app}.control cannot be read just now, so it is not known whether that app "
                f"writes to {names.decisions}. Try again."
            )


async def _writes(
    connection: Connection, admin: AIOKafkaAdminClient, other: Names, decisions: str
) -> bool:
    topics: dict[str, str] = {}
    with suppress(TopicAuthorizationFailedError):
        async for record in read_topic(connection, other.control):
            with suppress(ValueError, msgspec.DecodeError, RecursionError):
                found = msgspec.json.decode(record.value or b"", type=_Configure)
                topics = topics if topics and found.only_if_first else found.topics
    if topics.get("decisions") != decisions:
        return False
    first = TopicPartition(other.as_logged(topics).evidence, 0)
    try:
        offsets = await committed_offsets(admin, other.group("decide"), [first])
    except GroupAuthorizationFailedError:
        return True
    # Without offsets it cannot start again by itself.
    return bool(offsets[first].offset >= 0)
