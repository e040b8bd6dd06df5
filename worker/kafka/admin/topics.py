"""What each topic must be like, creating those that are missing, and checking those that exist."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from grounded_decision.errors import UserError
from grounded_decision.loop.records.settings import DAY_MS, HOUR_MS
from worker.kafka.client.outbox import MAX_BATCH_BYTES
from worker.topics.names import Names

DEFAULT_PARTITIONS = 6
FOREVER = -1
_MINUTE_MS = 60_000


@dataclass(frozen=True)
class Need:
    """How a topic is created, and what an existing one must meet."""

    partitions: int
    # None leaves a user's topic to the cluster's defaults, unchecked.
    cleanup: str | None = None
    retention_ms: int = FOREVER
    least_retention_ms: int = FOREVER
    exact_partitions: bool = False
    extra: Mapping[str, int] = field(default_factory=dict)

    def configs(self, replication: int) -> dict[str, str]:
        configs: dict[str, object] = {"min.insync.replicas": min(2, max(replication - 1, 1))}
        if self.cleanup is not None:
            configs |= {
                "cleanup.policy": self.cleanup,
                "retention.ms": self.retention_ms,
                "retention.bytes": FOREVER,
                "max.message.bytes": 1_048_588,
                "unclean.leader.election.enable": "false",
                **self.extra,
            }
        return {name: str(value) for name, value in configs.items()}


@dataclass(frozen=True)
class Found:
    partitions: int
    replication: int
    configs: Mapping[str, str]

    def number(self, config: str) -> int:
        return int(self.configs[config])


def needs(
    names: Names, outcome_window_ms: int, partitions: int, ledger_partitions: int
) -> dict[str, Need]:
    window = outcome_window_ms
    # Compaction and deletion leave the newest segment alone, so segments are kept short.
    short = {"segment.ms": 10 * _MINUTE_MS, "segment.bytes": 32 * 2**20}
    compacted = short | {"delete.retention.ms": 10 * _MINUTE_MS}
    trimmed = {"segment.ms": min(max(window // 4, _MINUTE_MS), 7 * DAY_MS), "segment.bytes": 2**27}
    return {
        **dict.fromkeys(names.user_topics.values(), Need(partitions)),
        names.control: Need(1, "delete", exact_partitions=True),
        # The join trims the ledger itself, as cohorts settle.
        names.ledger: Need(ledger_partitions, "delete", exact_partitions=True, extra=trimmed),
        names.counts: Need(1, "compact", exact_partitions=True, extra=compacted),
        names.settled: Need(
            ledger_partitions, "delete", max(90 * DAY_MS, 4 * window), window + HOUR_MS, True
        ),
        names.status: Need(
            1, "delete", DAY_MS, _MINUTE_MS, extra=short | {"retention.bytes": 2**26}
        ),
        names.dead_letters: Need(1, "delete", 30 * DAY_MS, _MINUTE_MS),
    }


async def wanted_replication(admin: AIOKafkaAdminClient) -> int:
    return min(3, len((await admin.describe_cluster())["brokers"]))


async def create_missing(admin: AIOKafkaAdminClient, wanted: Mapping[str, Need]) -> None:
    missing = wanted.keys() - set(await admin.list_topics())
    if not missing:
        return
    replication = await wanted_replication(admin)
    response = await admin.create_topics(
        [
            NewTopic(
                name,
                wanted[name].partitions,
                replication,
                topic_configs=wanted[name].configs(replication),
            )
            for name in sorted(missing)
        ]
    )
    for name, code, message in response.topic_errors:
        error = errors.for_code(code)
        if code and error is not errors.TopicAlreadyExistsError:
            raise UserError(
                f"The topic {name} is missing and cannot be created: {message or error.__name__} "
                "Create it by hand, or allow this user to."
            )


async def describe(admin: AIOKafkaAdminClient, topics: Iterable[str]) -> dict[str, Found]:
    """Waits a little for topics that were only just created."""
    names = sorted(topics)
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
                found[name] = Found(len(layout), replication, {e[0]: e[1] for e in entries})
        if len(found) == len(names):
            return found
        await asyncio.sleep(0.1)
    raise UserError(f"The broker does not describe {', '.join(sorted(set(names) - set(found)))}.")


def faults(name: str, need: Need, found: Found) -> Iterator[str]:
    """Each way in which an internal topic would lose or misplace what it holds, with the remedy."""
    if need.cleanup is None:
        return

    def mend(config: str, value: object, why: str) -> str:
        return (
            f"{name} has {config}={found.configs[config]}, but {why}. Set it with: kafka-configs "
            f"--alter --entity-type topics --entity-name {name} --add-config {config}={value}"
        )

    if need.exact_partitions and found.partitions != need.partitions:
        yield (
            f"{name} has {found.partitions} partitions, but this app needs {need.partitions}, and "
            "Kafka cannot take partitions away. Start afresh under a new --app."
        )
    if found.configs["cleanup.policy"] != need.cleanup:
        yield mend("cleanup.policy", need.cleanup, "records would be lost")
    if found.number("max.message.bytes") < MAX_BATCH_BYTES:
        yield mend("max.message.bytes", 1_048_588, "its records can be larger")
    if need.cleanup == "compact":
        return
    kept, least = found.number("retention.ms"), need.least_retention_ms
    if kept != FOREVER and (least == FOREVER or kept < least):
        yield mend("retention.ms", need.retention_ms, "its records are needed for longer")
    if need.retention_ms == FOREVER and found.number("retention.bytes") != FOREVER:
        yield mend("retention.bytes", FOREVER, "records that are still needed would be deleted")
