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
    # Besides `app`, which every series has.
    labels: tuple[str, ...]
    help: str

    @property
    def full_name(self) -> str:
        return PREFIX + self.name + ("_total" if self.kind == "counter" else "")


# Without segments the `segment` label is empty, which Prometheus treats as absent.
_SEGMENT = ("segment",)
_ROLE = ("role",)

CATALOGUE = {
    metric.name: metric
    for metric in (
        Metric("decisions", "counter", "decide", ("verdict",), "Committed decisions."),
        Metric(
            "segment_decisions",
            "counter",
            "decide",
            ("verdict", "segment"),
            "The same decisions by segment, each series from its first decision on.",
        ),
        Metric(
            "model_decisions",
            "counter",
            "decide",
            ("verdict", "model"),
            "The same decisions by the model whose params made them.",
        ),
        Metric("holds", "counter", "decide", ("reason",), "Holds; one can have several reasons."),
        Metric(
            "checked",
            "counter",
            "decide",
            ("result", "segment"),
            "Cases that the params' own checks passed or held, estimated from a sample.",
        ),
        Metric(
            "expected_holds",
            "counter",
            "decide",
            _SEGMENT,
            "How many of those the checks would have held, were cases like the history's.",
        ),
        Metric(
            "scores",
            "counter",
            "decide",
            ("quartile", "segment"),
            "Scores up to the params' cut-off, by their quartile (1 to 4) among the history's, "
            "estimated from a sample.",
        ),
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
        Metric(
            "junk_records",
            "counter",
            "all",
            ("topic",),
            "Records on an internal topic that no worker wrote, and that were skipped.",
        ),
        Metric("consumer_lag", "gauge", "all", ("role", "topic"), "Offsets not yet processed."),
        Metric("role_ready", "gauge", "all", _ROLE, "1 while the role can work."),
        Metric(
            "role_stalled", "gauge", "all", _ROLE, "1 while restarts do not get the role working."
        ),
        Metric("role_restarts", "counter", "all", _ROLE, "Restarts of the role's process."),
        Metric("control_offset", "gauge", "all", _ROLE, "The last control record applied."),
        Metric(
            "params_info",
            "gauge",
            "all",
            ("fingerprint", "model"),
            "1 for each model's params in force here.",
        ),
        Metric(
            "control_refused_offset",
            "gauge",
            "monitor",
            (),
            "The last control record that was refused, or -1.",
        ),
        Metric(
            "counted",
            "gauge",
            "monitor",
            ("total",),
            "Cases, acts, errors and outcomes since the app began, each case once.",
        ),
        Metric(
            "counted_weight",
            "gauge",
            "monitor",
            ("total", "field"),
            "The weight of those acts and errors. Absent unless the params weigh by a field.",
        ),
        Metric("pending_cases", "gauge", "monitor", (), "Cases whose cohort has not settled."),
        Metric(
            "outcome_silence_seconds",
            "gauge",
            "monitor",
            (),
            "Time since the outcome feed last showed life.",
        ),
        Metric(
            "heartbeat_source_silent",
            "gauge",
            "monitor",
            ("source",),
            "1 while this source of heartbeats is overdue, which stops all settling.",
        ),
        Metric("settling_overdue", "gauge", "monitor", (), "1 while the bounds are out of date."),
        Metric(
            "label_coverage_ratio",
            "gauge",
            "monitor",
            _SEGMENT,
            "Share of the newest settled cases that have an outcome.",
        ),
        Metric(
            "outcomes_missing",
            "gauge",
            "monitor",
            _SEGMENT,
            "1 while more outcomes are missing than the options in force allow for.",
        ),
        Metric("act_ratio", "gauge", "monitor", _SEGMENT, "Share of the newest cases acted on."),
        Metric(
            "history_hold_ratio",
            "gauge",
            "monitor",
            _SEGMENT,
            "Share of their history that the params' own checks hold.",
        ),
        Metric("holding", "gauge", "monitor", _SEGMENT, "1 while every case is held."),
        Metric(
            "phase",
            "gauge",
            "monitor",
            ("phase", "segment"),
            "1 for the current one of operator_hold, alarm_hold, no_certificate, "
            "acting_in_alarm and acting.",
        ),
        Metric(
            "risk_target",
            "gauge",
            "monitor",
            _SEGMENT,
            "The highest error rate allowed in this segment.",
        ),
        Metric(
            "risk_observed",
            "gauge",
            "monitor",
            _SEGMENT,
            "Error rate over the newest settled trials.",
        ),
        Metric(
            "risk_unsettled",
            "gauge",
            "monitor",
            _SEGMENT,
            "Errors reported so far, over all unsettled trials. Errors yet to come are not in it.",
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
            "Upper bound over the newest settled trials, and 1 with none.",
        ),
        Metric(
            "risk_uncounted",
            "gauge",
            "monitor",
            _SEGMENT,
            "Errors that came late or found no case, over recent acts. Part of the upper bound.",
        ),
        Metric(
            "risk_status",
            "gauge",
            "monitor",
            ("status", "segment"),
            "1 for the current one of above_target, insufficient_data, uncertain and "
            "within_target.",
        ),
        Metric(
            "error_budget",
            "gauge",
            "monitor",
            _SEGMENT,
            "Errors, or their weight, that steering may still spend; below 0 a debt. "
            "Absent if nothing is steered.",
        ),
        Metric(
            "steering_cutoff",
            "gauge",
            "monitor",
            ("model", "segment"),
            "The highest score acted on. Absent while that is the params' own cut-off.",
        ),
        Metric(
            "steering_hold_ratio",
            "gauge",
            "monitor",
            _SEGMENT,
            "Share of cases that only steering holds.",
        ),
        Metric(
            "risk_forecast",
            "gauge",
            "monitor",
            _SEGMENT,
            "Error rate that steering expects of today's acts.",
        ),
        Metric(
            "debt_unrepayable", "gauge", "monitor", _SEGMENT, "1 if no cut-off can repay the debt."
        ),
        Metric(
            "holds_over_capacity",
            "gauge",
            "monitor",
            _SEGMENT,
            "1 while --max-hold-rate keeps steering from repaying a debt.",
        ),
        Metric("max_hold_ratio", "gauge", "monitor", (), "--max-hold-rate, where it is set."),
        Metric("alarms", "counter", "monitor", _SEGMENT, "Alarms since the app began."),
        Metric("promotions", "counter", "monitor", _SEGMENT, "Re-learned params put in force."),
        Metric(
            "relearn_attempts",
            "counter",
            "monitor",
            ("result", "segment"),
            "Finished attempts: promoted, candidate, uncertified, no_gain, refused, abandoned "
            "or failed.",
        ),
        Metric(
            "relearn_progress_ratio",
            "gauge",
            "monitor",
            _SEGMENT,
            "Share that has settled of the cases the next attempt needs, and 0 with none due.",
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
