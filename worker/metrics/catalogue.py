"""Every metric, once. The collector, the dashboard, the alerts and the docs' table use this."""

from dataclasses import dataclass
from typing import Literal

PREFIX = "grounded_decision_"


@dataclass(frozen=True)
class Metric:
    name: str
    kind: Literal["counter", "gauge", "histogram"]
    # The role that exports it: "monitor" means its current owner alone, and "all" every role.
    source: Literal["decide", "join", "monitor", "all"]
    labels: tuple[str, ...]
    help: str

    @property
    def full_name(self) -> str:
        return PREFIX + self.name + ("_total" if self.kind == "counter" else "")


# Without segments the `segment` label is empty, which Prometheus treats as absent.
_SEGMENT = ("segment",)

CATALOGUE = {
    metric.name: metric
    for metric in (
        Metric("decisions", "counter", "decide", ("verdict",), "Committed decisions."),
        Metric("holds", "counter", "decide", ("reason",), "Holds; one can have several reasons."),
        Metric(
            "decision_latency_seconds",
            "histogram",
            "decide",
            (),
            "From the evidence record's timestamp to the commit of its decision.",
        ),
        Metric(
            "outcomes",
            "counter",
            "join",
            ("result",),
            "Outcomes: a case's first (correct, wrong), revised, repeated, late or unmatched.",
        ),
        Metric("dead_letters", "counter", "all", ("topic",), "Bad records, by their source topic."),
        Metric("consumer_lag", "gauge", "all", ("topic",), "Offsets not yet processed."),
        Metric("role_ready", "gauge", "all", ("role",), "1 while the role can work."),
        Metric("role_restarts", "counter", "all", ("role",), "Restarts of the role's process."),
        Metric("control_offset", "gauge", "all", ("role",), "The last control record applied."),
        Metric("params_info", "gauge", "all", ("fingerprint",), "1 for the params in force here."),
        Metric(
            "counted",
            "gauge",
            "monitor",
            ("total",),
            "Cases, acts, errors and outcomes since the app began, each case once.",
        ),
        Metric("pending_cases", "gauge", "monitor", (), "Cases whose cohort has not settled."),
        Metric(
            "outcome_silence_seconds",
            "gauge",
            "monitor",
            (),
            "Time since the outcome feed last showed life.",
        ),
        Metric("settling_overdue", "gauge", "monitor", (), "1 while the bounds are out of date."),
        Metric(
            "label_coverage_ratio",
            "gauge",
            "monitor",
            _SEGMENT,
            "Share of the newest settled cases that have an outcome.",
        ),
        Metric("act_ratio", "gauge", "monitor", _SEGMENT, "Share of the newest cases acted on."),
        Metric("holding", "gauge", "monitor", _SEGMENT, "1 while every case is held."),
        Metric("risk_target", "gauge", "monitor", _SEGMENT, "The highest error rate allowed."),
        Metric(
            "risk_observed",
            "gauge",
            "monitor",
            _SEGMENT,
            "Error rate over the newest settled trials.",
        ),
        Metric(
            "risk_lower_bound",
            "gauge",
            "monitor",
            _SEGMENT,
            "Lower bound for the worst recent stretch. Reaching the target raises the alarm.",
        ),
        Metric(
            "risk_upper_bound",
            "gauge",
            "monitor",
            _SEGMENT,
            "Upper bound over the newest settled trials.",
        ),
        Metric("risk_status", "gauge", "monitor", ("status", "segment"), "1 for the current one."),
        Metric("alarms", "counter", "monitor", _SEGMENT, "Alarms since the app began."),
        Metric("promotions", "counter", "monitor", _SEGMENT, "Re-learned params put in force."),
        Metric(
            "relearn_attempts",
            "counter",
            "monitor",
            ("result", "segment"),
            "Finished re-learning attempts.",
        ),
        Metric("relearn_stuck", "gauge", "monitor", _SEGMENT, "1 if repair needs an operator."),
        Metric(
            "candidate_waiting",
            "gauge",
            "monitor",
            _SEGMENT,
            "1 while re-learned params await approval.",
        ),
    )
}
