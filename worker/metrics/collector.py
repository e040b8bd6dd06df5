"""Turns the roles' latest reports into metrics at each scrape."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, get_args

from prometheus_client.metrics_core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from grounded_decision.loop.records import Failure
from grounded_decision.loop.status import RiskStatus, SegmentStatus, Status
from grounded_decision.reasons import Reason, Verdict
from worker.metrics.catalogue import CATALOGUE, PREFIX
from worker.reports import LATENCY_BUCKETS_S
from worker.supervisor.children import Child

# A metric's name, its label values, and its value or None for no data.
Sample = tuple[str, tuple[str, ...], float | None]

_FAMILIES = {"counter": CounterMetricFamily, "gauge": GaugeMetricFamily}
# Series exist from the start at 0, or `increase` would miss the first event.
_STARTING_AT_ZERO: dict[str, list[tuple[str, str]]] = {
    "decide": [("decisions", verdict) for verdict in Verdict] + [("holds", why) for why in Reason],
    "join": [
        ("outcomes", result)
        for result in ("correct", "wrong", "revised", "repeated", "late", "unmatched")
    ],
}
_ATTEMPT_RESULTS = ("promoted", "candidate", *get_args(Failure))


class WorkerCollector(Collector):
    def __init__(self, children: Sequence[Child]) -> None:
        self._children = children

    def collect(self) -> Iterable[Metric]:
        families: dict[str, Any] = {}
        for name, labels, value in self._samples():
            if value is not None:
                if name not in families:
                    metric = CATALOGUE[name]
                    family = _FAMILIES[metric.kind]
                    families[name] = family(PREFIX + name, metric.help, labels=metric.labels)
                families[name].add_metric(labels, value)
        deciders = [child for child in self._children if child.role == "decide"]
        return [*families.values(), *(_latency(child.counters) for child in deciders)]

    def _samples(self) -> Iterator[Sample]:
        for child in self._children:
            report, role = child.report, (child.role,)
            counters = dict.fromkeys(_STARTING_AT_ZERO.get(child.role, []), 0) | child.counters
            for (name, label), count in counters.items():
                if name in CATALOGUE:
                    yield name, (str(label),), count
            yield "role_ready", role, report.not_ready is None
            yield "role_restarts", role, child.restarts
            yield (
                "control_offset",
                role,
                report.control_offset if report.control_offset >= 0 else None,
            )
            for topic, lag in report.lag.items():
                yield "consumer_lag", (topic,), lag
            if report.status is not None:
                yield from _of_monitor(report.status)
        for fingerprint in {child.report.params for child in self._children}:
            if fingerprint is not None:
                yield "params_info", (fingerprint,), 1


def _latency(counters: Counter[tuple[str, str]]) -> HistogramMetricFamily:
    bounds = [*map(str, map(float, LATENCY_BUCKETS_S)), "+Inf"]
    counts = accumulate(counters["latency_bucket", str(bucket)] for bucket in range(len(bounds)))
    metric = CATALOGUE["decision_latency_seconds"]
    return HistogramMetricFamily(
        metric.full_name,
        metric.help,
        buckets=list(zip(bounds, counts, strict=True)),
        sum_value=counters["latency_ms", ""] / 1000,
    )


def _of_monitor(status: Status) -> Iterator[Sample]:
    for total in ("cases", "acts", "errors", "outcomes"):
        yield "counted", (total,), getattr(status, total)
    yield "pending_cases", (), status.pending_cases
    silence_ms = status.feed_silence_ms
    yield "outcome_silence_seconds", (), None if silence_ms is None else silence_ms / 1000
    yield "settling_overdue", (), status.stale
    for segment in status.segments:
        yield from _of_segment(segment)


def _of_segment(segment: SegmentStatus) -> Iterator[Sample]:
    values = {
        "label_coverage_ratio": segment.label_coverage,
        "act_ratio": segment.act_rate,
        "holding": segment.holding,
        "risk_target": segment.target,
        "risk_observed": segment.observed,
        "risk_lower_bound": segment.lower_bound,
        "risk_upper_bound": segment.upper_bound,
        "alarms": segment.alarms,
        "promotions": segment.promotions,
        "relearn_stuck": segment.episode is not None and segment.episode.stuck,
        "candidate_waiting": segment.candidate is not None,
    }
    for name, value in values.items():
        yield name, (segment.name,), value
    for status in get_args(RiskStatus):
        yield "risk_status", (status, segment.name), status == segment.risk_status
    for result in _ATTEMPT_RESULTS:
        yield "relearn_attempts", (result, segment.name), segment.attempts.get(result, 0)
