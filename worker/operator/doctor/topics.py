"""`doctor`'s verdicts on the topics' partitions, retention and replication."""

from collections.abc import Iterator, Mapping
from datetime import timedelta

from grounded_decision.durations import format_duration
from grounded_decision.loop.records.settings import DAY_MS
from worker.kafka.admin import topics
from worker.kafka.admin.permissions import TopicView
from worker.operator.doctor.findings import Finding

_VITAL = ("cleanup.policy", "retention.ms", "retention.bytes", "max.message.bytes")


def check_settings(
    needs: Mapping[str, topics.Need], found: Mapping[str, topics.Found]
) -> Iterator[Finding]:
    for name, topic in found.items():
        for fault in topics.faults(name, needs[name], topic):
            yield Finding("topics", "failure", fault)
        if needs[name].cleanup is None:
            yield from _check_users_topic(name, needs[name], topic)
        elif unreported := [s for s in _VITAL if s in needs[name].settings.keys() - topic.configs]:
            problem = f"The broker does not report {', '.join(unreported)} for {name}."
            yield Finding("topics", "warning", f"{problem} Compare it with docs/clusters.md.")


def _check_users_topic(name: str, need: topics.Need, topic: topics.Found) -> Iterator[Finding]:
    if "compact" in topic.configs.get("cleanup.policy", ""):
        yield Finding(
            "topics",
            "warning",
            f"{name} is compacted, so a record can vanish unread when a later one has its key. "
            "Set cleanup.policy=delete.",
        )
    if topic.keeps_less_than(max(need.least_retention_ms, DAY_MS)):
        kept = format_duration(timedelta(milliseconds=int(topic.configs["retention.ms"])))
        loss = (
            "a decision can be gone before its outcome comes"
            if topic.keeps_less_than(need.least_retention_ms)
            else "a longer outage of its reader loses some"
        )
        problem = f"{name} keeps records for {kept}, so {loss}."
        yield Finding("topics", "warning", f"{problem} Raise retention.ms.")


def check_replication(
    found: Mapping[str, topics.Found], views: Mapping[str, TopicView], brokers: int
) -> Iterator[Finding]:
    wanted = min(3, brokers)
    if brokers == 1:
        yield Finding(
            "replication", "warning", "The cluster has one broker, so nothing has a copy."
        )
    for name, topic in found.items():
        view, least = views[name], topic.number("min.insync.replicas", 0)
        if view.leaderless:
            problem = f"{view.leaderless} partitions with no leader. Bring their brokers back"
            yield Finding("replication", "failure", f"{name} has {problem}.")
        elif view.in_sync < min(least, topic.replication):
            problem = f"{view.in_sync} replicas in sync, and takes writes only with {least}"
            yield Finding("replication", "failure", f"{name} has {problem}. Check the brokers.")
        elif problem := _weakness(topic, view, wanted):
            yield Finding("replication", "warning", f"{name} has {problem}.")


def _weakness(topic: topics.Found, view: TopicView, wanted: int) -> str:
    least = topic.number("min.insync.replicas", 0)
    if least > topic.replication:
        return f"min.insync.replicas={least} but {topic.replication} replicas. Make them agree"
    if topic.replication < wanted:
        return (
            f"{topic.replication} replicas. Raise that to {wanted} with kafka-reassign-partitions"
        )
    if view.in_sync < topic.replication:
        return f"only {view.in_sync} of {topic.replication} replicas in sync. Check the brokers"
    if topic.replication >= 3 and least == 1:
        return "min.insync.replicas=1, so one broker's loss can lose confirmed records. Set it to 2"
    if topic.configs.get("unclean.leader.election.enable") == "true":
        return "unclean.leader.election.enable=true, which can lose records. Set it to false"
    return ""
