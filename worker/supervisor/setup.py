"""What `run` does before it starts any role: topics, first offsets and the control log."""

import logging
import secrets
from dataclasses import dataclass, replace

from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from grounded_decision.errors import UserError
from grounded_decision.loop.control.options import check_silent_actions
from grounded_decision.loop.records.control import Configure
from grounded_decision.loop.records.settings import Settings
from grounded_decision.policy.policy import Policy
from worker.config import WorkerConfig
from worker.kafka.admin import permissions, topics
from worker.kafka.client.private_aiokafka import refresh_metadata
from worker.runtime.clock import now_ms
from worker.supervisor.first_offsets import StartFrom, set_first_offsets
from worker.topics import requirements
from worker.topics.control import ControlLog, open_control_log, publish_record, this_operator
from worker.topics.names import LEDGER_PARTITIONS, Names

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Setup:
    roles: tuple[str, ...]
    settings: Settings
    policy: Policy | None
    start_from: StartFrom
    shorten_outcome_window: bool
    partitions: int
    ledger_partitions: int | None


async def set_up(config: WorkerConfig, setup: Setup) -> WorkerConfig:
    """Returns the config with what was found of the topics."""
    connection, names = config.connection, config.names
    if not config.embedded_broker:
        needed = requirements.grants_needed(names, setup.roles, config.exactly_once)
        await permissions.require(connection, needed)
    async with connection.open(connection.admin()) as admin:
        found = await _find_topics(admin, config, setup)
        config = replace(
            config,
            partition_counts={name: topic.partitions for name, topic in found.items()},
            size_limits={name: topic.size_limit for name, topic in found.items() if topic.configs},
        )
        async with open_control_log(connection, names.control) as control:
            _check(config, setup, control, found)
            if names.as_logged(control.state.topics) != names:
                await _refuse_if_deciding(admin, names)
            await set_first_offsets(config, setup.start_from, admin, control.asker)
            await _announce(config, setup, control)
    return config


def _needs(
    config: WorkerConfig, setup: Setup, window_ms: int, ledger: int
) -> dict[str, topics.Need]:
    return requirements.topics_needed(config.names, window_ms, setup.partitions, ledger)


async def _find_topics(
    admin: AIOKafkaAdminClient, config: WorkerConfig, setup: Setup
) -> dict[str, topics.Found]:
    ledger = setup.ledger_partitions or requirements.DEFAULT_PARTITIONS
    wanted = _needs(config, setup, setup.settings.outcome_window_ms, ledger)
    if config.embedded_broker:
        # There, asking for a topic creates it.
        layouts = await admin.describe_topics(list(wanted))
        return {t["topic"]: topics.Found(len(t["partitions"]), 1, {}) for t in layouts}
    await _refuse_lost_state(admin, config)
    plan = await topics.plan_creation(admin, wanted)
    for concession in requirements.concessions(plan):
        log.warning("%s", concession)
    await topics.create(admin, plan)
    return await topics.describe(admin, wanted)


async def _refuse_lost_state(admin: AIOKafkaAdminClient, config: WorkerConfig) -> None:
    """An empty topic in the place of a lost one would lift holds and alarms in silence."""
    names, connection = config.names, config.connection
    async with connection.open(connection.consumer(isolation_level="read_uncommitted")) as asker:

        async def has_been_written(topic: str) -> bool:
            await refresh_metadata(asker)
            numbers = asker.partitions_for_topic(topic) or ()
            ends = await asker.end_offsets([TopicPartition(topic, number) for number in numbers])
            return any(ends.values())

        # In the opposite order to a first start's, so that another worker's cannot mislead.
        has_decided = await has_been_written(names.ledger)
        if await has_been_written(names.control):
            lost = {names.ledger, names.counts, names.settled} - set(await admin.list_topics())
        else:
            lost = {names.control} if has_decided else set()
    if lost:
        raise UserError(
            f"The app {names.app} has run before, but has lost {', '.join(sorted(lost))}. "
            "Restore what is lost, or start afresh under a new --app."
        )


async def _refuse_if_deciding(admin: AIOKafkaAdminClient, names: Names) -> None:
    """Running workers keep their topics, so decisions would be split between old and new."""
    (response,) = await admin.describe_consumer_groups([names.group("decide")])
    if any(group["members"] for group in response.to_object()["groups"]):
        raise UserError(
            f"Workers of {names.app} are running on other topics than these. "
            "Stop them all before you change topics."
        )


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
    shrinks = state.settings and settings.outcome_window_ms < state.settings.outcome_window_ms
    if shrinks and not setup.shorten_outcome_window:
        raise UserError(
            "--outcome-window is shorter than the one in force, so open cases would settle at "
            "once and for good. If you mean that, add --shorten-outcome-window."
        )
    if not (setup.policy or state.policy or settings.max_risk):
        raise UserError(
            "There are no params yet. Give --params FILE from `learn`, or --max-risk to hold "
            "everything until the worker has certified params of its own."
        )
    publishes = setup.policy is not None and setup.policy.fingerprint not in state.history
    logged = state.settings.silence_means_correct if state.settings else ()
    # A plain restart must not fail because later params lack an action. `status` reports that.
    if publishes or settings.silence_means_correct != logged:
        check_silent_actions(settings, setup.policy if publishes else state.policy)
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
    if not state.refusal(configure):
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
