"""What `run` does before it starts any role: topics, first offsets and the control log."""

import logging
import secrets
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import CommitFailedError

from grounded_decision.errors import UserError
from grounded_decision.learn.policy import Policy
from grounded_decision.loop.control import Configure
from grounded_decision.loop.settings import Settings
from worker.config import WorkerConfig
from worker.kafka import permissions, topics
from worker.kafka.control_log import ControlLog, open_control_log, publish_record, this_operator
from worker.kafka.names import LEDGER_PARTITIONS
from worker.kafka.outbox import now_ms
from worker.kafka.reading import committed_offsets

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Setup:
    roles: tuple[str, ...]
    settings: Settings
    policy: Policy | None
    start_from: Literal["earliest", "latest"] | None
    partitions: int
    ledger_partitions: int | None


async def set_up(config: WorkerConfig, setup: Setup) -> WorkerConfig:
    """Returns the config with what was found of the topics."""
    connection, names = config.connection, config.names
    if not config.embedded_broker:
        needed = permissions.needed(names, setup.roles, config.exactly_once)
        await permissions.require(connection, needed)
    async with connection.open(connection.admin()) as admin:
        found = await _find_topics(admin, config, setup)
        config = replace(
            config,
            partition_counts={name: topic.partitions for name, topic in found.items()},
            size_limits={
                name: topic.number("max.message.bytes")
                for name, topic in found.items()
                if topic.configs
            },
        )
        async with open_control_log(connection, names.control) as control:
            _check(config, setup, control, found)
            await _set_first_offsets(config, setup, admin, control.asker)
            await _announce(config, setup, control)
    return config


def _needs(
    config: WorkerConfig, setup: Setup, window_ms: int, ledger: int
) -> dict[str, topics.Need]:
    return topics.needs(config.names, window_ms, setup.partitions, ledger)


async def _find_topics(
    admin: AIOKafkaAdminClient, config: WorkerConfig, setup: Setup
) -> dict[str, topics.Found]:
    ledger = setup.ledger_partitions or topics.DEFAULT_PARTITIONS
    wanted = _needs(config, setup, setup.settings.outcome_window_ms, ledger)
    if config.embedded_broker:
        # There, asking for a topic creates it.
        layouts = await admin.describe_topics(list(wanted))
        return {t["topic"]: topics.Found(len(t["partitions"]), 1, {}) for t in layouts}
    await topics.create_missing(admin, wanted)
    return await topics.describe(admin, wanted)


def _check(
    config: WorkerConfig, setup: Setup, control: ControlLog, found: dict[str, topics.Found]
) -> None:
    state, names, settings = control.state, config.names, setup.settings
    if "monitor" not in setup.roles and state.settings is not None:
        if settings != state.settings:
            log.warning("The monitor's options differ from the control log's, which stay in force.")
        if names.as_logged(state.topics) != names:
            raise UserError(
                f"The app {names.app} uses other topics than these. Name the same ones, choose "
                "another --app, or change them on a worker that has the monitor role."
            )
        settings = state.settings
    if not (setup.policy or state.policy or settings.max_risk):
        raise UserError(
            "There are no params yet. Give --params FILE from `learn`, or --max-risk to hold "
            "everything until the worker has certified params of its own."
        )
    ledger = int(state.topics.get(LEDGER_PARTITIONS, found[names.ledger].partitions))
    if setup.ledger_partitions not in (None, ledger):
        raise UserError(
            f"The ledger of {names.app} has {ledger} partitions, which cannot change. "
            "Leave out --ledger-partitions, or start afresh under a new --app."
        )
    if not config.embedded_broker:
        wanted = _needs(config, setup, settings.outcome_window_ms, ledger)
        faults = [
            f for name, need in wanted.items() for f in topics.faults(name, need, found[name])
        ]
        if faults:
            raise UserError("\n".join(faults))


async def _set_first_offsets(
    config: WorkerConfig, setup: Setup, admin: AIOKafkaAdminClient, asker: AIOKafkaConsumer
) -> None:
    """For both groups at once, so that a role started later misses nothing."""
    names = config.names
    for role, topic in (("decide", names.evidence), ("join", names.outcomes)):
        partitions = [TopicPartition(topic, n) for n in range(config.partition_counts[topic])]
        oldest = await asker.beginning_offsets(partitions)
        ends = await asker.end_offsets(partitions)
        group = names.group(role)
        async with config.connection.open(config.connection.consumer(group_id=group)) as consumer:
            committed = await committed_offsets(admin, group, partitions)
            if any(at.offset >= 0 for at in committed.values()):
                continue
            if role == "decide" and setup.start_from is None and oldest != ends:
                raise UserError(
                    f"{topic} already has records, and the app {names.app} has no offsets in it. "
                    "Give --start-from earliest to decide them all, or --start-from latest to "
                    "skip them."
                )
            consumer.assign(partitions)
            # Refused once the group has members, so another worker's progress is never undone.
            with suppress(CommitFailedError):
                await consumer.commit(ends if setup.start_from == "latest" else oldest)


async def _announce(config: WorkerConfig, setup: Setup, control: ControlLog) -> None:
    state, by = control.state, f"run by {this_operator()}"
    ledger = {LEDGER_PARTITIONS: str(config.partition_counts[config.names.ledger])}
    configure = Configure(
        at_ms=now_ms(),
        by=by,
        settings=setup.settings,
        audit_key=state.audit_key or secrets.token_hex(16),
        topics=config.names.user_topics | ledger,
    )
    if (state.settings is None or "monitor" in setup.roles) and not state.refusal(configure):
        await control.append(configure)
    if state.settings is None:
        raise UserError(f"The control log cannot be used: {state.refusal(configure)}.")
    if setup.policy is None:
        return
    if setup.policy.fingerprint not in state.history:
        publish = publish_record(setup.policy, at_ms=now_ms(), by=by, only_if_new=True)
        if refusal := state.refusal(publish):
            raise UserError(f"--params was refused: {refusal}.")
        await control.append(publish)
    elif state.policy and state.policy.fingerprint != setup.policy.fingerprint:
        log.info("--params has been replaced since; %s stays in force.", state.policy.fingerprint)
