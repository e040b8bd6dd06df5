"""Describing topics, checking them against what is needed, and creating those that are missing."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from grounded_decision.errors import UserError
from worker.kafka.client.outbox import MAX_BATCH_BYTES

FOREVER = -1
DEFAULT_MESSAGE_BYTES = 1_048_588
# A setting's values to try, best first. None leaves the setting to the cluster.
Choices = Mapping[str, Sequence[int | str | None]]


@dataclass(frozen=True)
class Need:
    """How a topic is created, and what an existing one must meet."""

    partitions: int
    settings: Choices = field(default_factory=dict)
    least_retention_ms: int = 0
    exact_partitions: bool = False

    @property
    def cleanup(self) -> str | None:
        """None for a topic that is its user's to configure, which is never refused."""
        return (
            str(self.settings["cleanup.policy"][0]) if "cleanup.policy" in self.settings else None
        )


@dataclass(frozen=True)
class Found:
    partitions: int
    replication: int
    # Only those that the broker reports, which differ from one make of broker to the next.
    configs: Mapping[str, str]

    def number(self, config: str, if_unreported: int) -> int:
        return int(self.configs.get(config, if_unreported))

    @property
    def size_limit(self) -> int:
        return self.number("max.message.bytes", DEFAULT_MESSAGE_BYTES)

    def keeps_less_than(self, span_ms: int) -> bool:
        kept = self.number("retention.ms", FOREVER)
        return kept >= 0 and (span_ms == FOREVER or kept < span_ms)


@dataclass(frozen=True)
class Creation:
    """A topic as the cluster has agreed to create it."""

    topic: NewTopic
    # The settings whose best value it would not take.
    declined: tuple[str, ...]


async def describe_existing(admin: AIOKafkaAdminClient, topics: Iterable[str]) -> dict[str, Found]:
    """Leaves out those that are missing, and never makes one appear."""
    return await describe(admin, set(topics) & set(await admin.list_topics()))


async def plan_creation(admin: AIOKafkaAdminClient, wanted: Mapping[str, Need]) -> list[Creation]:
    """Finds by dry runs the best settings that the cluster takes for each missing topic."""
    missing = sorted(wanted.keys() - set(await admin.list_topics()))
    replication = min(3, len((await admin.describe_cluster())["brokers"]))
    return [await _negotiate(admin, name, wanted[name], replication) for name in missing]


async def create(admin: AIOKafkaAdminClient, plan: Sequence[Creation]) -> dict[str, Found]:
    """Returns the topics as they came out, which another worker may have created first."""
    if plan:
        response = await admin.create_topics([creation.topic for creation in plan])
        for name, code, message in response.topic_errors:
            if code not in (0, errors.TopicAlreadyExistsError.errno):
                raise _not_creatable(name, code, message)
    return await describe(admin, [creation.topic.name for creation in plan])


async def _negotiate(
    admin: AIOKafkaAdminClient, name: str, need: Need, replication: int
) -> Creation:
    """A refusal does not say in a standard way which setting it is for, so each mix is tried."""
    choices: Choices = {"min.insync.replicas": (min(2, max(replication - 1, 1)), None)}
    choices = {**choices, **need.settings}
    for values in product(*choices.values()):
        asked = dict(zip(choices, values, strict=True))
        configs = {setting: str(value) for setting, value in asked.items() if value is not None}
        topic = NewTopic(name, need.partitions, replication, topic_configs=configs)
        ((_, code, message),) = (
            await admin.create_topics([topic], validate_only=True)
        ).topic_errors
        if code in (0, errors.TopicAlreadyExistsError.errno):
            return Creation(topic, tuple(s for s in choices if asked[s] != choices[s][0]))
        if code == errors.TopicAuthorizationFailedError.errno:
            break
    raise _not_creatable(name, code, message)


def _not_creatable(name: str, code: int, message: str | None) -> UserError:
    cause = (message or errors.for_code(code).__name__).rstrip(".")
    return UserError(
        f"The topic {name} is missing and cannot be created: {cause}. Have it created with the "
        "settings in docs/clusters.md, or allow this user to."
    )


async def describe(admin: AIOKafkaAdminClient, topics: Iterable[str]) -> dict[str, Found]:
    """Waits a little for topics that were only just created."""
    if not (names := sorted(topics)):
        return {}
    for _ in range(100):
        layouts = {
            topic["topic"]: topic["partitions"] for topic in await admin.describe_topics(names)
        }
        resources = [ConfigResource(ConfigResourceType.TOPIC, name) for name in names]
        (response,) = await admin.describe_configs(resources)
        found = {}
        for code, _, _, name, entries in response.resources:
            if errors.for_code(code) is errors.TopicAuthorizationFailedError:
                raise errors.TopicAuthorizationFailedError(f"DescribeConfigs on {name}")
            if not code and (layout := layouts[name]):
                replication = min(len(partition["replicas"]) for partition in layout)
                configs = {setting: value for setting, value, *_ in entries if value}
                found[name] = Found(len(layout), replication, configs)
        if len(found) == len(names):
            return found
        await asyncio.sleep(0.1)
    raise UserError(f"The broker does not describe {', '.join(sorted(set(names) - set(found)))}.")


def faults(name: str, need: Need, found: Found) -> Iterator[str]:
    """Each way in which an internal topic would lose or misplace what it holds, with the remedy."""
    if need.cleanup is None:
        return

    def mend(config: str, why: str) -> str:
        value = need.settings[config][0]
        return (
            f"{name} has {config}={found.configs[config]}, but {why}. Set it with: kafka-configs "
            f"--alter --entity-type topics --entity-name {name} --add-config {config}={value}"
        )

    if need.exact_partitions and found.partitions != need.partitions:
        yield (
            f"{name} has {found.partitions} partitions, but this app needs {need.partitions}, and "
            "Kafka cannot take partitions away. Start afresh under a new --app."
        )
    if found.configs.get("cleanup.policy", need.cleanup) != need.cleanup:
        yield mend("cleanup.policy", "records would be lost")
    if found.size_limit < MAX_BATCH_BYTES:
        yield mend("max.message.bytes", "its records can be larger")
    if found.keeps_less_than(need.least_retention_ms):
        yield mend("retention.ms", "its records are needed for longer")
    if need.least_retention_ms == FOREVER and found.number("retention.bytes", FOREVER) >= 0:
        yield mend("retention.bytes", "records that are still needed would be deleted")
