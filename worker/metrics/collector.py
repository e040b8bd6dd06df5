"""Turns the roles' latest reports into metrics at each scrape."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, Protocol, get_args

from prometheus_client.metrics_core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from grounded_decision.loop.control.lifecycle import Phase
from grounded_decision.loop.decide.early_sign import CHECKED, EXPECTED_HOLDS, QUARTILES
from grounded_decision.loop.monitor.status import RiskStatus, SegmentStatus, Status
from grounded_decision.loop.records.control import Failure
from grounded_decision.reasons import Reason, Verdict
from worker.metrics.catalogue import CATALOGUE, PREFIX
from worker.topics.names import Names
from worker.topics.status import LATENCY_BUCKETS_S, RoleReport

# A metric's name, its label values, and its value or None for no data.
Sample = tuple[str, tuple[str, ...], float | None]

_FAMILIES = {"counter": CounterMetricFamily, "gauge": GaugeMetricFamily}
_OUTCOME_RESULTS = ("correct", "wrong", "revised", "repeated", "late", "unmatched")
_ATTEMPT_RESULTS = ("promoted", "candidate", *get_args(Failure))
# A role's counters have one label each. For these it is the last, and their name has the other.
_TWO_LABELS = {
    "segment_acts": ("segment_decisions", Verdict.ACT.value),
    "segment_holds": ("segment_decisions", Verdict.HOLD.value),
    "model_acts": ("model_decisions", Verdict.ACT.value),
    "model_holds": ("model_decisions", Verdict.HOLD.value),
    **{f"compared_{result}": ("checked", result) for result in CHECKED},
    **{f"compared_{quartile}": ("scores", quartile) for quartile in QUARTILES},
}


class Child(Protocol):
    """A role's process, as its supervisor knows it."""

    role: str
    names: Names
    restarts: int

    @property
    def report(self) -> RoleReport: ...

    @property
    def counters(self) -> Counter[tuple[str, str]]: ...


class WorkerCollector(Collector):
    def __init__(self, children: Sequence[Child]) -> None:
        self._children = children

    def collect(self) -> Iterable[Metric]:
        if not self._children:
            return []
        names = self._children[0].names
        families: dict[str, Any] = {}
        for name, labels, value in self._samples(names):
            if value is not None:
                if name not in families:
                    metric = CATALOGUE[name]
                    families[name] = _FAMILIES[metric.kind](
                        PREFIX + name, metric.help, labels=("app", *metric.labels)
                    )
                families[name].add_metric((names.app, *labels), value)
        deciders = [child for child in self._children if child.role == "decide"]
        return [*families.values(), *(_latency(names.app, child.counters) for child in deciders)]

    def _samples(self, names: Names) -> Iterator[Sample]:
        for child in self._children:
            yield from _of_counters(dict.fromkeys(_at_zero(child.role, names), 0) | child.counters)
            report, role = child.report, (child.role,)
            yield "role_ready", role, report.not_ready is None
            yield "role_stalled", role, report.stalled
            yield "role_restarts", role, child.restarts
            if report.control_offset >= 0:
                yield "control_offset", role, report.control_offset
            for topic, lag in report.lag.items():
                yield "consumer_lag", (child.role, topic), lag
            if report.status is not None:
                yield from _of_monitor(report.status)
        in_force = {pair for child in self._children for pair in child.report.versions.items()}
        for model, fingerprint in in_force:
            yield "params_info", (fingerprint, model), 1


def _at_zero(role: str, names: Names) -> Iterator[tuple[str, str]]:
    """Counters exist from the start, or `increase` would miss their first event."""
    if role == "decide":
        yield from (("decisions", verdict.value) for verdict in Verdict)
        yield from (("holds", reason.value) for reason in Reason)
        yield "dead_letters", names.evidence
    elif role == "join":
        yield from (("outcomes", result) for result in _OUTCOME_RESULTS)
        yield "dead_letters", names.outcomes
        yield "junk_records", names.ledger
    else:
        yield "junk_records", names.counts


def _of_counters(counters: dict[tuple[str, str], int]) -> Iterator[Sample]:
    for (name, label), count in counters.items():
        if name in _TWO_LABELS:
            metric, other_label = _TWO_LABELS[name]
            yield metric, (other_label, label), count
        elif name == f"compared_{EXPECTED_HOLDS}":
            yield "expected_holds", (label,), count
        elif name in CATALOGUE:
            yield name, (label,), count


def _latency(app: str, counters: Counter[tuple[str, str]]) -> HistogramMetricFamily:
    bounds = [*map(str, map(float, LATENCY_BUCKETS_S)), "+Inf"]
    counts = accumulate(counters["latency_bucket", str(bucket)] for bucket in range(len(bounds)))
    metric = CATALOGUE["decision_latency_seconds"]
    family = HistogramMetricFamily(metric.full_name, metric.help, labels=["app"])
    buckets = list(zip(bounds, counts, strict=True))
    family.add_metric([app], buckets, sum_value=counters["latency_ms", ""] / 1000)
    return family


def _of_monitor(status: Status) -> Iterator[Sample]:
    for total in ("cases", "acts", "errors", "outcomes"):
        yield "counted", (total,), getattr(status, total)
    yield "counted_weight", ("acts", status.weight_by or ""), status.acts_weight
    yield "counted_weight", ("errors", status.weight_by or ""), status.errors_weight
    yield "pending_cases", (), status.pending_cases
    yield "control_refused_offset", (), status.refused[-1].offset if status.refused else -1
    silence_ms = status.feed_silence_ms
    yield "outcome_silence_seconds", (), None if silence_ms is None else silence_ms / 1000
    yield "max_hold_ratio", (), status.max_hold_rate
    yield "settling_overdue", (), status.stale
    for source in status.sources:
        yield "heartbeat_source_silent", (source.name,), source.silent
    for segment in status.segments:
        yield from _of_segment(segment)
        for model, cutoff in _cutoffs(segment, status).items():
            yield "steering_cutoff", (model, segment.name), cutoff


def _cutoffs(segment: SegmentStatus, status: Status) -> dict[str, float | None]:
    """By model, since each has its own scale of scores."""
    if not (steering := segment.steering):
        return {}
    return steering.cutoff_by_model or {next(reversed(status.models), ""): steering.cutoff}


def _outcomes_are_missing(segment: SegmentStatus) -> bool:
    causes = {fault.cause for fault in segment.label_faults}
    # Steering does without outcomes for held cases, as it must with chargebacks.
    return bool(causes & {"only_errors", "unlabelled", "no_outcomes", "only_silence"}) or (
        "only_holds_unlabelled" in causes and segment.steering is None
    )


def _of_segment(segment: SegmentStatus) -> Iterator[Sample]:
    episode = segment.episode
    stuck = episode is not None and episode.stuck
    progress = 0.0
    if episode is not None and episode.next_attempt_cases:
        progress = min(episode.cases / episode.next_attempt_cases, 1)
    values = {
        "label_coverage_ratio": segment.label_coverage,
        "outcomes_missing": not stuck and _outcomes_are_missing(segment),
        "act_ratio": segment.act_rate,
        "history_hold_ratio": segment.history_hold_rate,
        "holding": segment.holding,
        "risk_target": segment.target,
        "risk_observed": segment.observed,
        "risk_unsettled": segment.unsettled_error_rate,
        "risk_lower_bound": segment.lower_bound,
        "risk_upper_bound": segment.upper_bound,
        "risk_uncounted": segment.uncounted_error_rate,
        "alarms": segment.alarms,
        "promotions": segment.promotions,
        "relearn_progress_ratio": progress,
        "relearn_stuck": stuck,
        "candidate_waiting": segment.candidate is not None,
    }
    if steering := segment.steering:
        values |= {
            "error_budget": steering.budget,
            "steering_hold_ratio": steering.share_held,
            "risk_forecast": steering.forecast_error_rate,
            "debt_unrepayable": steering.debt_unrepayable,
            "holds_over_capacity": steering.over_capacity,
        }
    for name, value in values.items():
        yield name, (segment.name,), value
    for phase in Phase:
        yield "phase", (phase.value, segment.name), phase == segment.phase
    for status in get_args(RiskStatus):
        yield "risk_status", (status, segment.name), status == segment.risk_status
    for result in _ATTEMPT_RESULTS:
        yield "relearn_attempts", (result, segment.name), segment.attempts.get(result, 0)
