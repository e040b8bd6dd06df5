"""One decisions topic has one app: a hold in one would not stop the other's acts."""

import asyncio
import logging

from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import GroupAuthorizationFailedError, KafkaError

from grounded_decision.errors import UserError
from grounded_decision.loop.control import fold
from grounded_decision.loop.control.state import ControlState
from worker.kafka.client.connection import Connection
from worker.kafka.client.reading import committed_offsets, read_topic
from worker.topics.names import Names

_ASK_WITHIN_S = 10
_AT_ONCE = 8
log = logging.getLogger(__name__)


async def refuse_shared_decisions(
    connection: Connection, admin: AIOKafkaAdminClient, names: Names
) -> None:
    """Goes by the control logs that this user may read."""
    topics, turns = set(await admin.list_topics()), asyncio.Semaphore(_AT_ONCE)
    apps = {topic.removesuffix(".control") for topic in topics if topic.endswith(".control")}
    others = sorted(app for app in apps - {names.app} if f"{app}.ledger" in topics)

    async def writes_ours(app: str) -> bool:
        try:
            async with turns, asyncio.timeout(_ASK_WITHIN_S):
                return await _writes(connection, admin, Names(app), names.decisions)
        except (KafkaError, TimeoutError, UserError):
            log.info("Cannot tell where the app %s writes its decisions.", app)
            return False

    for app, writes in zip(others, await asyncio.gather(*map(writes_ours, others)), strict=True):
        if writes:
            raise UserError(
                f"The app {app} writes its decisions to {names.decisions}, so both would decide "
                f"each case. Give {names.app} its own --decisions-topic; inputs may be shared. If "
                f"{app} has stopped for good, release the topic with: kafka-consumer-groups "
                f"--delete --group {Names(app).group('decide')}"
            )


async def _writes(
    connection: Connection, admin: AIOKafkaAdminClient, other: Names, decisions: str
) -> bool:
    state = ControlState()
    async for record in read_topic(connection, other.control):
        # Only these name topics, and reading params takes time.
        if b'"configure"' in (record.value or b""):
            fold.apply(state, record.offset, record.value)
    if state.topics.get("decisions") != decisions:
        return False
    first = TopicPartition(other.as_logged(state.topics).evidence, 0)
    try:
        found = await committed_offsets(admin, other.group("decide"), [first])
    except GroupAuthorizationFailedError:
        return True
    # Without offsets it cannot start again by itself.
    return bool(found[first].offset >= 0)
