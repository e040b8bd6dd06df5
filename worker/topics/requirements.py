"""What an app asks of its cluster: each topic's settings, and each role's ACLs."""

from collections.abc import Collection, Iterable, Iterator

from grounded_decision.loop.records.settings import DAY_MS, HOUR_MS
from worker.kafka.admin.permissions import Grant
from worker.kafka.admin.topics import DEFAULT_MESSAGE_BYTES, FOREVER, Choices, Creation, Need
from worker.topics.names import Names

DEFAULT_PARTITIONS = 6
_MINUTE_MS = 60_000
_MIB = 2**20
_WITHOUT = {
    "min.insync.replicas": "the cluster's default says how many copies a confirmed record has",
    "unclean.leader.election.enable": "the cluster's default says if a stale replica may lead",
    "retention.ms": "records are kept for less long",
    "retention.bytes": "the cluster's limit on size applies",
    "segment.ms": "spent records leave the disk later",
    "segment.bytes": "spent records leave the disk later",
    "delete.retention.ms": "spent records leave the disk later",
}


def topics_needed(
    names: Names, outcome_window_ms: int, partitions: int, ledger_partitions: int
) -> dict[str, Need]:
    window = outcome_window_ms
    past_window, for_audits = window + HOUR_MS, max(90 * DAY_MS, 4 * window)
    forever: Choices = {"retention.ms": [FOREVER], "retention.bytes": [FOREVER]}
    # Compaction and deletion leave the newest segment alone, so segments are kept short.
    # The second choices are for managed services that set a floor.
    short: Choices = {
        "segment.ms": [10 * _MINUTE_MS, 4 * HOUR_MS, None],
        "segment.bytes": [32 * _MIB, 50 * _MIB, None],
    }
    trimmed: Choices = {
        "segment.ms": [min(max(window // 4, _MINUTE_MS), 7 * DAY_MS), 4 * HOUR_MS, None],
        "segment.bytes": [128 * _MIB, None],
    }
    counts = _internal("compact", short, {"delete.retention.ms": [10 * _MINUTE_MS, None]})
    status = _internal("delete", _kept(DAY_MS, None, size=64 * _MIB), short)
    return {
        names.evidence: Need(partitions),
        names.outcomes: Need(partitions),
        names.decisions: Need(partitions, _kept(for_audits, past_window, None), past_window),
        names.control: Need(1, _internal("delete", forever), FOREVER, True),
        # The join trims the ledger itself, as cohorts settle.
        names.ledger: Need(ledger_partitions, _internal("delete", forever, trimmed), FOREVER, True),
        names.counts: Need(1, counts, exact_partitions=True),
        names.cutoffs: Need(1, _internal("compact", short), exact_partitions=True),
        names.settled: Need(
            ledger_partitions,
            _internal("delete", _kept(for_audits, past_window)),
            past_window,
            True,
        ),
        names.status: Need(1, status, _MINUTE_MS),
        names.dead_letters: Need(1, _internal("delete", _kept(30 * DAY_MS, None)), _MINUTE_MS),
    }


def _internal(cleanup: str, *more: Choices) -> Choices:
    return {
        "cleanup.policy": [cleanup],
        "max.message.bytes": [DEFAULT_MESSAGE_BYTES],
        "unclean.leader.election.enable": ["false", None],
        **{setting: values for choices in more for setting, values in choices.items()},
    }


def _kept(*spans_ms: int | None, size: int = FOREVER) -> Choices:
    return {"retention.ms": spans_ms, "retention.bytes": [size, None]}


def concessions(plan: Iterable[Creation]) -> Iterator[str]:
    """What is lost by each helpful setting that the cluster declines."""
    topics_of: dict[str, list[str]] = {}
    for creation in plan:
        for setting in creation.declined:
            topics_of.setdefault(setting, []).append(creation.topic.name)
    for setting, topics in topics_of.items():
        yield f"The cluster declines our {setting} for {', '.join(topics)}, so {_WITHOUT[setting]}."


def grants_needed(names: Names, roles: Collection[str], exactly_once: bool = True) -> set[Grant]:
    """For an app that has been started once, by a worker with all of its roles."""
    reads = {role: names.inputs(role) for role in roles}
    writes = {
        "decide": [names.decisions, names.ledger, names.dead_letters],
        "join": [names.ledger, names.counts, names.settled, names.dead_letters],
        "monitor": [names.control, names.counts, names.cutoffs],
    }
    topics = [*names.all_topics]
    grants = {Grant("topic", topic, "DescribeConfigs") for topic in topics}
    grants |= {Grant("topic", names.control, "Read"), Grant("topic", names.status, "Write")}
    for role in roles:
        grants |= {Grant("topic", topic, "Read") for topic in reads[role]}
        grants |= {Grant("topic", topic, "Write") for topic in writes[role]}
        grants.add(Grant("group", names.group(role), "Read"))
        if exactly_once:
            grants.add(Grant("transactional-id", f"{names.group(role)}.", "Write"))
    if "decide" in roles:
        grants.add(Grant("topic", names.cutoffs, "Read"))
    if "join" in roles:
        grants.add(Grant("topic", names.ledger, "Delete"))
    if "monitor" in roles:
        grants.add(Grant("topic", names.settled, "Read"))
    # Every worker looks at all topics and at both inputs' offsets. Read or Write implies Describe.
    seen = {("topic", topic) for topic in topics}
    seen |= {("group", names.group(role)) for role in ("decide", "join")}
    implied = {(g.kind, g.name) for g in grants if g.operation in ("Read", "Write")}
    return grants | {Grant(kind, name, "Describe") for kind, name in seen - implied}
