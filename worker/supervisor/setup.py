"""What `run` does before it starts any role. It checks everything, and only then writes."""

import logging
import secrets
from dataclasses import dataclass, replace

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from grounded_decision.errors import UserError
from grounded_decision.loop.control import fold
from grounded_decision.loop.control.changes import changed_options, options_of
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.records.control import Configure
from worker.config import WorkerConfig
from worker.join.data_dir import lock_directory
from worker.kafka.admin import permissions, topics
from worker.kafka.client.private_aiokafka import refresh_metadata
from worker.runtime.clock import now_ms
from worker.supervisor.first_offsets import (
    FirstOffsets,
    commit_first_offsets,
    plan_first_offsets,
    still_running,
)
from worker.supervisor.other_apps import refuse_shared_decisions
from worker.supervisor.start_checks import Setup, check_start
from worker.topics import requirements
from worker.topics.control import (
    ControlLog,
    open_control_log,
    publish_record,
    read_control,
    this_operator,
)
from worker.topics.names import LEDGER_PARTITIONS

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Plan:
    state: ControlState
    existing: dict[str, topics.Found]
    to_create: list[topics.Creation]
    first_offsets: FirstOffsets


async def set_up(config: WorkerConfig, setup: Setup) -> WorkerConfig:
    """Returns the config with what was found of the topics."""
    connection, names = config.connection, config.names
    async with connection.open(connection.admin()) as admin:
        plan = await _check_everything(config, setup, admin)

        for concession in requirements.concessions(plan.to_create):
            log.warning("%s", concession)
        await topics.create(admin, plan.to_create)
        found = plan.existing | await topics.describe(
            admin, set(names.all_topics) - {*plan.existing}
        )
        config = replace(
            config,
            partition_counts={name: topic.partitions for name, topic in found.items()},
            size_limits={name: topic.size_limit for name, topic in found.items() if topic.configs},
        )
        await commit_first_offsets(config, plan.first_offsets, admin)
        async with open_control_log(connection, names.control) as control:
            # Another worker may have written meanwhile.
            check_start(setup, names, control.state)
            await _announce(config, setup, control)
        if plan.state.topics.get("decisions") != names.decisions:
            # Of two apps that start in the same moment, at least one now sees the other.
            await refuse_shared_decisions(connection, admin, names, is_ours=True)
    return config


async def _check_everything(
    config: WorkerConfig, setup: Setup, admin: AIOKafkaAdminClient
) -> _Plan:
    connection, names = config.connection, config.names
    async with connection.open(connection.consumer(isolation_level="read_uncommitted")) as asker:
        if config.embedded_broker:
            # There, asking for a topic creates it.
            layouts = await admin.describe_topics([*names.all_topics])
            existing = {t["topic"]: topics.Found(len(t["partitions"]), 1, {}) for t in layouts}
        else:
            needed = requirements.grants_needed(names, setup.roles, config.exactly_once)
            await permissions.require(connection, needed)
        state = await _read_whole_state(config, admin, asker)
        check_start(setup, names, state)
        to_create = []
        if not config.embedded_broker:
            existing = await topics.describe_existing(admin, names.all_topics)
            to_create = await _check_topics(config, setup, state, existing, admin)
        if names.as_logged(state.topics) != names:
            # One at a time: aiokafka misreads an answer for several.
            for role in ("decide", "join"):
                (answer,) = await admin.describe_consumer_groups([names.group(role)])
                if any(group["members"] for group in answer.to_object()["groups"]):
                    raise still_running(names)
        is_ours = state.topics.get("decisions") == names.decisions
        await refuse_shared_decisions(connection, admin, names, is_ours=is_ours)
        first_offsets = await plan_first_offsets(config, setup, state, admin, asker)
    if "join" in setup.roles:
        lock_directory(config.join_dir).close()
    return _Plan(state, existing, to_create, first_offsets)


async def _read_whole_state(
    config: WorkerConfig, admin: AIOKafkaAdminClient, asker: AIOKafkaConsumer
) -> ControlState:
    """An empty topic in the place of a lost one would lift holds and alarms in silence."""
    names = config.names

    async def read() -> ControlState:
        exists = names.control in await admin.list_topics()
        return await read_control(config.connection, names) if exists else ControlState()

    if (state := await read()).settings is None:
        await refresh_metadata(asker)
        numbers = asker.partitions_for_topic(names.ledger) or ()
        ends = await asker.end_offsets([TopicPartition(names.ledger, n) for n in numbers])
        if not any(ends.values()):
            return state
        # Another worker's first start may have come in between.
        state = await read()
    lost = {names.ledger, names.counts, names.settled} - set(await admin.list_topics())
    if lost := lost if state.settings or state.newer_format else {names.control}:
        raise UserError(
            f"The app {names.app} has run before, but has lost {', '.join(sorted(lost))}. "
            "Restore what is lost, or start afresh under a new --app."
        )
    return state


async def _check_topics(
    config: WorkerConfig,
    setup: Setup,
    state: ControlState,
    existing: dict[str, topics.Found],
    admin: AIOKafkaAdminClient,
) -> list[topics.Creation]:
    names, window_ms = config.names, setup.settings_in_force(state).outcome_window_ms
    found = existing.get(names.ledger)
    ledger = int(state.topics.get(LEDGER_PARTITIONS, 0)) or setup.ledger_partitions
    ledger = ledger or (found.partitions if found else requirements.DEFAULT_PARTITIONS)
    wanted = requirements.topics_needed(names, window_ms, setup.partitions, ledger)
    faults = [
        fault for name in existing for fault in topics.faults(name, wanted[name], existing[name])
    ]
    if faults:
        raise UserError("\n".join(faults))
    decisions = existing.get(names.decisions)
    if decisions and decisions.keeps_less_than(wanted[names.decisions].least_retention_ms):
        log.warning("%s deletes decisions before their outcome window ends.", names.decisions)
    return await topics.plan_creation(admin, wanted)


async def _announce(config: WorkerConfig, setup: Setup, control: ControlLog) -> None:
    state, by = control.state, f"run by {this_operator()}"
    ledger = {LEDGER_PARTITIONS: str(config.partition_counts[config.names.ledger])}
    configure = Configure(
        at_ms=now_ms(),
        by=by,
        settings=setup.settings,
        audit_key=state.audit_key or secrets.token_hex(16),
        topics=config.names.user_topics | ledger,
        only_if_first="monitor" not in setup.roles,
    )
    if not fold.refusal_of(state, configure):
        await control.append(configure)
    if ignored := changed_options(state.options, options_of(configure.settings, configure.topics)):
        log.warning("Without the monitor role, this worker cannot change %s.", "; ".join(ignored))
    for policy in setup.new_policies(state):
        publish = publish_record(policy, at_ms=now_ms(), by=by, only_if_new=True)
        await control.append(publish)
        if policy.fingerprint not in state.history:
            raise UserError(f"--params was refused: {fold.refusal_of(state, publish)}.")
    for policy in setup.policies:
        if (in_force := state.in_force.get(policy.model or "")) is None:
            log.info("--params %s has been retired since, and stays so.", policy.fingerprint)
        elif in_force.fingerprint != policy.fingerprint:
            log.info("--params has been replaced since; %s stays in force.", in_force.fingerprint)
