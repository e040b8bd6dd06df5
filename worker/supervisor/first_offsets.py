"""Where the roles go on reading. A new app's offsets are set before any role joins its group."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import CommitFailedError, KafkaTimeoutError

from grounded_decision.errors import UserError
from grounded_decision.loop.control.state import ControlState
from worker.config import WorkerConfig
from worker.kafka.client.private_aiokafka import refresh_metadata
from worker.kafka.client.reading import with_a_leader
from worker.runtime.positions import offsets_lost, offsets_to_resume_at, stored_positions
from worker.supervisor.start_checks import Setup
from worker.topics.names import Names

_LOOK_UP_WITHIN_S, _COMMIT_WITHIN_S = 5, 30
# By role. A partition that is not listed is yet to be created, and starts at 0.
FirstOffsets = dict[str, dict[TopicPartition, int]]


async def plan_first_offsets(
    config: WorkerConfig,
    setup: Setup,
    state: ControlState,
    admin: AIOKafkaAdminClient,
    asker: AIOKafkaConsumer,
) -> FirstOffsets:
    """For both groups at once, so that a role started later misses nothing."""
    names, plan = config.names, {}
    is_first_start = ("evidence", names.evidence) not in state.topics_ever
    await refresh_metadata(asker)
    for role, topic in _inputs(names).items():
        partitions = [TopicPartition(topic, n) for n in asker.partitions_for_topic(topic) or ()]
        if stored := partitions and await stored_positions(admin, names.group(role), partitions):
            is_first_start = False
            if role in setup.roles:
                offsets = {tp: stored[tp][0] if tp in stored else 0 for tp in partitions}
                await _check_no_gap(asker, offsets, config.skip_lost_records)
            continue
        try:
            oldest = await asker.beginning_offsets(partitions)
            ends = await asker.end_offsets(partitions)
        except KafkaTimeoutError:
            raise UserError(
                f"A first start needs a leader for every partition of {topic}. Try again."
            ) from None
        if role == "decide" and not is_first_start and any(ends.values()):
            raise offsets_lost(names)
        if role == "decide" and setup.start_from is None and oldest != ends:
            raise UserError(
                f"{topic} already has records, and the app {names.app} has never read it. Give "
                "--start-from earliest to decide them all, or --start-from latest to skip them."
            )
        may_have_gap = ("outcomes", topic) in state.topics_ever and any(oldest.values())
        if role == "join" and may_have_gap and not config.skip_lost_records:
            raise UserError(
                f"The group {names.group(role)} has no offsets in {topic} any more, and retention "
                "has deleted outcomes there, perhaps before they were read. To go on from the "
                "oldest that are left, start with --skip-lost-records."
            )
        # Later, no outcome may be skipped. Reading one twice is harmless.
        plan[role] = ends if is_first_start and setup.start_from == "latest" else oldest
    return plan


async def commit_first_offsets(
    config: WorkerConfig, plan: FirstOffsets, admin: AIOKafkaAdminClient
) -> None:
    names, connection = config.names, config.connection
    for role, known in plan.items():
        group, topic = names.group(role), _inputs(names)[role]
        partitions = [TopicPartition(topic, n) for n in range(config.partition_counts[topic])]
        async with connection.open(connection.consumer(group_id=group)) as consumer:
            consumer.assign(partitions)
            # Another worker may have come first. Kafka refuses once the group has members, so
            # their progress is never undone.
            with suppress(CommitFailedError):
                if not await stored_positions(admin, group, partitions):
                    offsets = dict.fromkeys(partitions, 0) | known
                    await asyncio.wait_for(consumer.commit(offsets), _COMMIT_WITHIN_S)
        if not await stored_positions(admin, group, partitions):
            raise still_running(names)


def still_running(names: Names) -> UserError:
    """Running workers keep their topics, so the work would be split between old and new."""
    return UserError(
        f"Workers of {names.app} are running on other topics than these. "
        "Stop them all before you change topics."
    )


def _inputs(names: Names) -> dict[str, str]:
    return {"decide": names.evidence, "join": names.outcomes}


async def _check_no_gap(
    asker: AIOKafkaConsumer, offsets: Mapping[TopicPartition, int], skip_lost_records: bool
) -> None:
    """A partition that cannot be asked now stops no start: its role checks it later."""
    reachable = {partition: offsets[partition] for partition in with_a_leader(asker, offsets)}
    with suppress(TimeoutError):
        async with asyncio.timeout(_LOOK_UP_WITHIN_S):
            await offsets_to_resume_at(asker, reachable, skip_lost_records)
