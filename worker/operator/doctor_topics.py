"""`doctor`'s verdicts on the topics' partitions, retention and replication."""

from collections.abc import Iterator, Mapping
from datetime import timedelta

from grounded_decision.durations import format_duration
from grounded_decision.loop.records.settings import DAY_MS
from worker.kafka.admin import topics
from worker.kafka.admin.permissions import TopicView
from worker.operator.doctor_findings import Finding


def check_settings(
    needs: Mapping[str, topics.Need], found: Mapping[str, topics.Found]
) -> Iterator[Finding]:
    for name, topic in found.items():
        for fault in topics.faults(name, needs[name], topic):
            yield Finding("topics", "failure", fault)
        if needs[name].cleanup is None:
            yield from _check_users_topic(name, topic)


def _check_users_topic(name: str, topic: topics.Found) -> Iterator[Finding]:
    if "compact" in topic.configs["cleanup.policy"]:
        yield Finding(
            "topics",
            "warning",
            f"{name} is compacted, so a record can vanish unread when a later one has its key. "
            "Set cleanup.policy=delete.",
        )
    if 0 <= (kept_ms := topic.number("retention.ms")) < DAY_MS:
        kept = format_duration(timedelta(milliseconds=kept_ms))
        yield Finding(
            "topics",
            "warning",
            f"{name} keeps records for {kept}, so a longer outage of its reader loses some. "
            "Raise retention.ms.",
        )


def check_replication(
    found: Mapping[str, topics.Found], views: Mapping[str, TopicView], brokers: int
) -> Iterator[Finding]:
    wanted = min(3, brokers)
    if brokers == 1:
        yield Finding(
            "replication", "warning", "The cluster has one broker, so nothing has a copy."
        )
    for name, topic in found.items():
        view, least = views[name], topic.number("min.insync.replicas")
        if view.leaderless:
            problem = f"{view.leaderless} partitions with no leader. Bring their brokers back"
            yield Finding("replication", "failure", f"{name} has {problem}.")
        elif view.in_sync < min(least, topic.replication):
            problem = f"{view.in_sync} replicas in sync, and takes writes only with {least}"
            yield Finding("replication", "failure", f"{name} has {problem}. Check the brokers.")
        elif problem := _weakness(topic, view, wanted):
            yield Finding("replication", "warning", f"{name} has {problem}.")


def _weakness(topic: topics.Found, view: TopicView, wanted: int) -> str:
    least = topic.number("min.insync.replicas")
    if least > topic.replication:
        return f"min.insync.replicas={least} but {topic.replication} replicas. Make them agree"
    if topic.replication < wanted:
        return (
            f"{topic.replication} replicas. Raise that to {wanted} with kafka-reassign-partitions"
        )
    if view.in_sync < topic.replication:
        return f"only {view.in_sync} of {topic.replication} replicas in sync. Check the brokers"
    if topic.replication >= 3 and least < 2:
        return "min.insync.replicas=1, so one broker's loss can lose confirmed records. Set it to 2"
    if topic.configs.get("unclean.leader.election.enable") == "true":
        return "unclean.leader.election.enable=true, which can lose records. Set it to false"
    return ""
