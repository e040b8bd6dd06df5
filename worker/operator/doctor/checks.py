"""The checks, in the order in which they are made."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import KafkaError

from grounded_decision.errors import UserError
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.records.settings import DAY_MS, EventShape
from grounded_decision.policy.models import Models, Params
from grounded_decision.policy.policy import Policy
from worker.kafka.admin import permissions, topics
from worker.kafka.client.connection import Address, Connection
from worker.kafka.client.failures import as_user_error
from worker.kafka.client.private_aiokafka import refresh_metadata
from worker.kafka.client.reading import committed_offsets, partitions_of, read_topic
from worker.kafka.serde.registry import Registry, RegistryOptions, open_registry
from worker.operator.doctor.findings import Finding
from worker.operator.doctor.samples import judge_decisions, judge_inputs
from worker.operator.doctor.topics import check_replication, check_settings
from worker.runtime.clock import now_ms
from worker.topics import requirements
from worker.topics.control import read_control, versions_in_force, versions_in_words
from worker.topics.inputs import Topic, check_shape, read_inputs
from worker.topics.names import LEDGER_PARTITIONS, Names

_SAMPLE_RECORDS = 600
_LEAST_PER_PARTITION = 10
_CHECK_TIMEOUT_S = 30
# Kafka makes these on first use, and cannot while they ask for more replicas than it has brokers.
_COORDINATOR_TOPICS = {
    "__consumer_offsets": "offsets.topic.replication.factor",
    "__transaction_state": "transaction.state.log.replication.factor",
}
Findings = AsyncIterator[Finding]


@dataclass(frozen=True, kw_only=True)
class Plan:
    """How `run` is to be started. What is not given is taken from the control log."""

    connection: Connection
    names: Names
    topics: Mapping[str, str]
    roles: tuple[str, ...]
    exactly_once: bool
    outcome_window_ms: int | None
    registry: RegistryOptions | None
    events: EventShape
    # Read only while the control log has none.
    params: Sequence[Path]


async def examine(plan: Plan, tell: Callable[[Finding], None]) -> None:
    async with AsyncExitStack() as stack:
        doctor = _Doctor(plan, stack, tell)
        if await doctor.run("connection", doctor.connection()):
            await doctor.run("control log", doctor.control_log())
            if await doctor.run("permissions", doctor.permissions()):
                await doctor.run("topics", doctor.topics())
                await doctor.run("replication", doctor.replication())
                await doctor.run("offsets", doctor.offsets())
                await doctor.run("registry", doctor.registry())
                if await doctor.run("mapping", doctor.mapping()):
                    await doctor.run("sample", doctor.sample("evidence"))
                    await doctor.run("sample", doctor.sample("outcomes"))
                await doctor.run("sample", doctor.sample_decisions())
                await doctor.run("dead letters", doctor.dead_letters())


class _Doctor:
    """Each check leaves what it found out for those after it."""

    _address: Address
    _admin: AIOKafkaAdminClient
    _policy: Params | None
    _shape: EventShape

    def __init__(self, plan: Plan, stack: AsyncExitStack, tell: Callable[[Finding], None]) -> None:
        self._plan, self._stack, self._tell = plan, stack, tell
        self._connection, self._names = plan.connection, plan.names.as_logged(plan.topics)
        self._control = ControlState()
        self._brokers = 0
        self._views: dict[str, permissions.TopicView] = {}
        self._found: dict[str, topics.Found] = {}
        self._registry: Registry | None = None

    async def run(self, check: str, findings: Findings) -> bool:
        """Whether the check came to its end. An ok is told only if nothing is wrong."""
        troubled = False
        try:
            async with asyncio.timeout(_CHECK_TIMEOUT_S):
                async for finding in findings:
                    if finding.level != "ok" or not troubled:
                        self._tell(finding)
                    troubled |= finding.level != "ok"
            return True
        except UserError as error:
            message = str(error)
        except KafkaError as error:
            message = str(as_user_error(error))
        except TimeoutError:
            message = f"Kafka gave no answer within {_CHECK_TIMEOUT_S} s. Check the brokers."
        except NotImplementedError:
            message = "The broker is too old to be asked. This check needs Kafka 2.3 or later."
        self._tell(Finding(check, "failure", message))
        return False

    async def connection(self) -> Findings:
        connection = self._connection
        self._address = await connection.reach()
        brokers = await connection.brokers(self._address)
        self._brokers = len(brokers)
        for answer in await asyncio.gather(
            *map(connection.brokers, brokers), return_exceptions=True
        ):
            if isinstance(answer, Exception):
                yield Finding("connection", "failure", f"An advertised broker fails: {answer}")
        self._admin = await self._stack.enter_async_context(connection.open(connection.admin()))
        tls, sasl = connection.tls, connection.sasl
        if sasl and not tls:
            yield Finding("connection", "warning", "The login and all records travel unencrypted.")
        how = ("mutual TLS" if tls.certificate else "TLS") if tls else "no encryption"
        login = f" and {sasl.mechanism}" if sasl else ""
        listed = ", ".join(map(str, brokers))
        yield Finding("connection", "ok", f"Reached {listed} with {how}{login}.")

    async def control_log(self) -> Findings:
        names = self._plan.names
        async with self._connection.socket(self._address) as socket:
            view = (await permissions.view_topics(socket, [names.control]))[names.control]
        if "Read" not in view.allowed:
            return
        if view.exists:
            self._control = await read_control(self._connection, names)
        control = self._control
        self._names = names.as_logged(control.topics | dict(self._plan.topics))
        if refused := control.newer_format:
            yield Finding("control log", "failure", f"Everything is held: {refused.why}")
        if control.settings is None:
            yield Finding("control log", "ok", f"The app {names.app} has never run.")
            return
        if self._names != (logged := names.as_logged(control.topics)):
            used = ", ".join(logged.user_topics.values())
            yield Finding("control log", "warning", f"The app has so far used the topics {used}.")
        params = versions_in_words(versions_in_force(control)) or "no params"
        yield Finding("control log", "ok", f"Read to offset {control.offset}; in force: {params}.")

    async def permissions(self) -> Findings:
        names, roles = self._names, self._plan.roles
        needed = requirements.grants_needed(names, roles, self._plan.exactly_once)
        async with self._connection.socket(self._address) as socket:
            all_topics = [*names.all_topics]
            self._views = await permissions.view_topics(socket, all_topics)
            missing = await permissions.missing(socket, needed)
        for grant in permissions.in_words(missing):
            yield Finding("permissions", "failure", f"Allow this user {grant}.")
        yield Finding("permissions", "ok", f"This user may run {', '.join(roles)}.")

    async def topics(self) -> Findings:
        names, control = self._names, self._control
        absent = [name for name, view in self._views.items() if view.allowed and not view.exists]
        for name in absent:
            if control.settings is not None and name in names.internal_topics:
                problem = f"{name} is gone, with what it held. Restore it, or use a new --app."
                yield Finding("topics", "failure", problem)
            elif name in (names.evidence, names.outcomes):
                problem = f"{name} does not exist. `run` creates it empty: is the name right?"
                yield Finding("topics", "warning", problem)
        if readable := [name for name in self._views if self._may("DescribeConfigs", name)]:
            self._found = await topics.describe(self._admin, readable)
        logged_window_ms = control.settings.outcome_window_ms if control.settings else 0
        window_ms = self._plan.outcome_window_ms or logged_window_ms
        ledger = self._found.get(names.ledger)
        partitions = ledger.partitions if ledger else requirements.DEFAULT_PARTITIONS
        needs = requirements.topics_needed(
            names,
            window_ms,
            requirements.DEFAULT_PARTITIONS,
            int(control.topics.get(LEDGER_PARTITIONS, partitions)),
        )
        for finding in check_settings(needs, self._found):
            yield finding
        plan = await topics.plan_creation(self._admin, {name: needs[name] for name in absent})
        for concession in requirements.concessions(plan):
            yield Finding("topics", "warning", concession)
        if not window_ms and self._found.keys() & {names.ledger, names.settled}:
            yield Finding("topics", "warning", "Give --outcome-window to have retention checked.")
        if self._found:
            creates = f"; `run` creates the other {len(absent)}" if absent else ""
            fit = f"Partitions and retention fit on {len(self._found)} topics{creates}."
            yield Finding("topics", "ok", fit)
        elif plan:
            yield Finding("topics", "ok", f"The cluster agrees to create {len(plan)} topics.")

    async def replication(self) -> Findings:
        for finding in check_replication(self._found, self._views, self._brokers):
            yield finding
        present = await self._admin.list_topics()
        node = (await self._admin.describe_cluster())["brokers"][0]["node_id"]
        wanted = {
            setting: None
            for topic, setting in _COORDINATOR_TOPICS.items()
            if topic not in present and (self._plan.exactly_once or "offsets" in topic)
        }
        if wanted:
            resource = ConfigResource(ConfigResourceType.BROKER, str(node), wanted)
            # A user who may not see the broker's settings gets none, and no finding.
            (response,) = await self._admin.describe_configs([resource])
            for setting, value, *_ in (s for *_, told in response.resources for s in told):
                if setting in wanted and int(value or 0) > self._brokers:
                    problem = f"{setting}={value} needs more brokers than {self._brokers}."
                    yield Finding("replication", "failure", f"{problem} Lower it, or add some.")
        if self._found:
            yield Finding("replication", "ok", "Every partition has its replicas, all in sync.")

    async def offsets(self) -> Findings:
        names, connection = self._names, self._connection
        async with connection.open(connection.consumer()) as asker:
            await refresh_metadata(asker)
            for role, topic in (("decide", names.evidence), ("join", names.outcomes)):
                if role not in self._plan.roles or not self._may("Read", topic):
                    continue
                partitions = partitions_of(asker, topic)
                oldest = await asker.beginning_offsets(partitions)
                ends = await asker.end_offsets(partitions)
                if self._control.settings is None:
                    if role == "decide" and oldest != ends:
                        advice = f"{topic} has records, so the first `run` needs --start-from."
                        yield Finding("offsets", "ok", advice)
                    continue
                reached = await committed_offsets(self._admin, names.group(role), partitions)
                lost = sum(
                    oldest[p] - at.offset for p, at in reached.items() if 0 <= at.offset < oldest[p]
                )
                if lost:
                    problem = f"{topic} has lost {lost:,} records before they were processed."
                    yield Finding("offsets", "failure", f"{problem} See --skip-lost-records.")
                yield Finding("offsets", "ok", f"{topic} still has all that is to be processed.")

    async def registry(self) -> Findings:
        if options := self._plan.registry:
            registry = await self._stack.enter_async_context(open_registry(options))
            assert registry is not None
            await registry.check()
            self._registry = registry
            yield Finding("registry", "ok", f"{options.url} answers.")

    async def mapping(self) -> Findings:
        plan, control = self._plan, self._control
        self._policy = control.models
        if plan.params and not control.in_force:
            self._policy = Models.of(map(Policy.load, plan.params))
        given = {name: each for name, each in msgspec.structs.asdict(plan.events).items() if each}
        self._shape = msgspec.structs.replace(control.event_shape, **given)
        check_shape(self._shape, self._policy)
        if control.settings and self._shape != control.event_shape:
            problem = "The app has so far read its events otherwise. The samples use these options."
            yield Finding("mapping", "warning", problem)

    async def sample(self, kind: Topic) -> Findings:
        topic = self._names.user_topics[kind]
        records = await self._newest(topic)
        if records is None or (self._plan.registry and not self._registry):
            return
        inputs = await read_inputs(records, kind, self._shape, self._registry, all_keys=True)
        for finding in judge_inputs(topic, inputs, self._policy):
            yield finding
        if (inputs.hint(self._policy) or "").startswith("--actions"):
            # The evidence is a classifier's, so the outcomes may be labels.
            self._shape = msgspec.structs.replace(self._shape, actions=("any",))

    async def sample_decisions(self) -> Findings:
        if (records := await self._newest(self._names.decisions)) is not None:
            yield judge_decisions(self._names.decisions, [record.value for record in records])

    async def _newest(self, topic: str) -> list[Any] | None:
        if topic not in self._found or not self._may("Read", topic):
            return None
        last = max(_SAMPLE_RECORDS // self._found[topic].partitions, _LEAST_PER_PARTITION)
        return [record async for record in read_topic(self._connection, topic, last=last)]

    async def dead_letters(self) -> Findings:
        topic = self._names.dead_letters
        if not self._may("Read", topic):
            return
        newest = [r.timestamp async for r in read_topic(self._connection, topic, last=100)]
        if now_ms() - max(newest, default=0) < DAY_MS:
            advice = "Records were dead-lettered in the last day: see `dead-letters list`."
            yield Finding("dead letters", "warning", advice)
        yield Finding("dead letters", "ok", "None in the last day.")

    def _may(self, operation: str, topic: str) -> bool:
        return self._views[topic].exists and operation in self._views[topic].allowed
