"""What the topics say should have happened, worked out with none of the worker's logic."""

import gc
import json
import time
from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal

import confluent_kafka
import msgspec

from grounded_decision.loop.records.settled import SETTLED

_PATIENCE_S = 120


@dataclass
class Audit:
    # By kind of record: how many are due, how many of those are missing, and how many are extra.
    records: dict[str, tuple[int, int, int]] = field(default_factory=dict)
    # By total: from the topics, and from the monitor.
    totals: dict[str, tuple[int | Decimal, int | Decimal]] = field(default_factory=dict)
    models_acted_for: set[str] = field(default_factory=set)

    @property
    def faults(self):
        return [
            f"{name}: {lost:,} lost, {extra:,} duplicated or unexpected"
            for name, (_, lost, extra) in self.records.items()
            if lost or extra
        ] + [
            f"{name}: the topics give {due:,} and the monitor {found:,}"
            for name, (due, found) in self.totals.items()
            if due != found
        ]

    def compare(self, name, due, found):
        # Counter's own comparisons are Python loops.
        lost = 0 if dict.__eq__(due, found) else (due - found).total()
        self.records[name] = due.total(), lost, found.total() - due.total() + lost


class _Decision(msgspec.Struct, gc=False):
    case_id: str
    verdict: str
    decided_at_ms: int


def wait_until_drained(deployment):
    """Returns the status once the monitor has counted all that is on the input topics now.

    It goes by offsets and never by the expected totals, so a wrong count cannot be waited out.
    """
    names, deadline = deployment.names, time.monotonic() + _PATIENCE_S
    for role, topics in (("decide", [names.evidence]), ("join", [names.outcomes])):
        _wait_for_group(deployment, names.group(role), topics, deadline)
    _wait_for_group(deployment, names.group("join"), [names.ledger], deadline)
    joined_at_ms = time.time() * 1000
    while time.monotonic() < deadline:
        status = deployment.status()
        # The monitor reads the counts four times a second.
        if status["monitor_is_up"] and status["at_ms"] > joined_at_ms + 3000:
            return status
        time.sleep(1)
    raise TimeoutError(f"No monitor reported within {_PATIENCE_S} s.")


def _wait_for_group(deployment, group, topics, deadline):
    consumer = confluent_kafka.Consumer(
        {
            "bootstrap.servers": deployment.broker,
            "group.id": group,
            "enable.auto.commit": False,
            "isolation.level": "read_uncommitted",
            "log_level": 0,
        }
    )
    try:
        partitions = [
            confluent_kafka.TopicPartition(topic, number)
            for topic in topics
            for number in consumer.list_topics(topic, timeout=30).topics[topic].partitions
        ]
        ends = [consumer.get_watermark_offsets(partition, 30)[1] for partition in partitions]
        while any(
            max(at.offset, 0) < end
            for at, end in zip(consumer.committed(partitions, 30), ends, strict=True)
        ):
            if time.monotonic() > deadline:
                raise TimeoutError(f"{group} did not finish {topics} within {_PATIENCE_S} s.")
            time.sleep(0.3)
    finally:
        consumer.close()


def audit(deployment, status):
    # Millions of tuples and no cycles.
    gc.disable()
    try:
        return _audit(deployment, status)
    finally:
        gc.enable()


def _audit(deployment, status):
    names, result = deployment.names, Audit()
    bad, due, found = Counter(), Counter(), Counter()
    weighed, payments = status.get("weight_by") is not None, {}

    for message in deployment.stream(names.evidence):
        event = _object(message)
        if "case_id" in event:
            due[message.partition(), event["case_id"]] += 1
        if not _is_good(event, weighed):
            bad[names.evidence, message.partition(), message.offset()] += 1
        elif weighed:
            payments[event["case_id"]] = round(event["amount"] * 100), event["model"]

    # A case counts once: under its first act if it has one, else under its first hold.
    counted, decode = {}, msgspec.json.Decoder(_Decision).decode
    for message in deployment.stream(names.decisions):
        decision = decode(message.value())
        found[message.partition(), decision.case_id] += 1
        rank = decision.verdict != "act", decision.decided_at_ms
        counted[decision.case_id] = min(rank, counted.get(decision.case_id, rank))
    result.compare("Decisions", due, found)

    # The greatest timestamp wins, and on a tie "wrong" does.
    newest = {}
    for message in deployment.stream(names.outcomes):
        event = _object(message)
        if isinstance(event.get("action_was_correct"), bool):
            rank = event["timestamp"], not event["action_was_correct"]
            newest[event["case_id"]] = max(rank, newest.get(event["case_id"], rank))
        elif not event.get("heartbeat"):
            bad[names.outcomes, message.partition(), message.offset()] += 1
    wrong = {case_id: is_wrong for case_id, (_, is_wrong) in newest.items()}

    headers = (dict(message.headers()) for message in deployment.stream(names.dead_letters))
    places = ((h["topic"].decode(), int(h["partition"]), int(h["offset"])) for h in headers)
    result.compare("Dead letters", bad, Counter(places))
    _compare_settled(deployment, result, counted, wrong, status["settled_through"])

    acts = [case_id for case_id, (held, _) in counted.items() if not held]
    totals = {
        "cases": len(counted),
        "acts": len(acts),
        "errors": sum(wrong.get(case_id, False) for case_id in acts),
        "outcomes": len(wrong.keys() & counted.keys()),
        # The feed sends each outcome in time and for a case that exists.
        "late_outcomes": 0,
        "unmatched_outcomes": 0,
    }
    result.totals = {name: (total, status[name]) for name, total in totals.items()}
    if weighed:
        result.models_acted_for = {payments[case_id][1] for case_id in acts}
        for name, cases in (("acts_weight", acts), ("errors_weight", filter(wrong.get, acts))):
            cents = sum(payments[case_id][0] for case_id in cases)
            result.totals[name] = Decimal(cents).scaleb(-2), Decimal(repr(status[name]))
    return result


def _is_good(event, weighed):
    amount = event.get("amount") if weighed else 1
    has_amount = isinstance(amount, int | float) and amount >= 0
    return "case_id" in event and has_amount and 0 <= event["evidence"].get("label_score", -1) <= 1


def _compare_settled(deployment, result, counted, wrong, through_ms):
    """Re-learning reads these, so each must be there once and with its newest outcome."""
    found = Counter()
    for message in deployment.stream(deployment.names.settled):
        settled = SETTLED.decode(message.value())
        history = settled.history().take(settled.rows["cohort"] <= through_ms)
        found.update(zip(history.cases.case_ids, history.action_was_correct.tolist(), strict=True))
    # Copies of a case that two workers decide at once reach the ledger in either order, so the
    # cases of the last seconds may or may not have settled.
    sure_ms, labels = through_ms - 30_000, {None: -1, True: 0, False: 1}
    cases = {case_id for case_id, _ in found} | {
        case_id for case_id, (_, at_ms) in counted.items() if at_ms < sure_ms
    }
    result.compare("Settled cases", Counter((c, labels[wrong.get(c)]) for c in cases), found)


def _object(message):
    value = message.value() or b""
    try:
        # Python's parser takes NaN, and is only needed for that.
        event = json.loads(value) if b"NaN" in value else msgspec.json.decode(value)
    except (msgspec.DecodeError, ValueError):
        return {}
    return event if isinstance(event, dict) else {}
