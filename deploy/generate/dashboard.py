"""The dashboard: six questions, top to bottom."""

from grafana_foundation_sdk.builders import dashboard, stat, table, timeseries
from grafana_foundation_sdk.models import dashboard as models

from deploy.generate.panels import DATASOURCE, SHARE, chart, grid, in_words, tile
from deploy.generate.promql import score_distance, series
from deploy.generate.queries import (
    NAMESPACE,
    chosen,
    highest,
    latency,
    moments,
    per_second,
    per_segment,
    rank,
)

Panels = list[stat.Panel | table.Panel | timeseries.Panel]

# Best first.
RISKS = {
    "within_target": ("Within target", "green"),
    "uncertain": ("Uncertain", "yellow"),
    "insufficient_data": ("Too little data", "blue"),
    "above_target": ("Above target", "red"),
}
PHASES = {
    "acting": ("Acting", "green"),
    "no_certificate": ("No certificate", "yellow"),
    "operator_hold": ("Held by an operator", "orange"),
    "alarm_hold": ("Held by the alarm", "red"),
    "acting_in_alarm": ("Acting in alarm", "red"),
}
_RISK = rank("risk_status", "status", RISKS)
_PHASE = rank("phase", "phase", PHASES)
# A bound of 1 means no trials, and would flatten the other lines.
_UPPER_BOUND = f"{chosen('risk_upper_bound')} < 1"


def build_dashboard() -> models.Dashboard:
    board = (
        dashboard.Dashboard("Grounded decision")
        .uid("grounded-decision")
        .tags(["grounded-decision"])
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
        )
        .with_variable(_any_of(_variable("namespace", series("role_ready"))))
        .with_variable(_variable("app", series("role_ready", NAMESPACE)))
        .with_variable(
            _any_of(_variable("segment", series("holding", NAMESPACE, 'app="$app"'))).multi(True)
        )
        .annotation(_marks("Alarm", "alarms", "red"))
        .annotation(_marks("Promotion", "promotions", "green"))
    )
    rows = {
        "Is the promise holding?": _promise(),
        "What is steering doing?": _steering(),
        "What is held, and why?": _holds(),
        "Are cases like the history's?": _early_signs(),
        "Are outcomes arriving?": _outcomes(),
        "Is the worker keeping up?": _worker(),
    }
    for title, panels in rows.items():
        board.with_row(dashboard.Row(title))
        for panel in panels:
            board.with_panel(panel)
    built = board.build()
    for number, part in enumerate(built.panels or [], start=1):
        part.id_val = number
    return built


def _variable(label: str, selector: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(DATASOURCE)
        .query(f"label_values({selector}, {label})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )


def _any_of(variable: dashboard.QueryVariable) -> dashboard.QueryVariable:
    # `.*` also matches series without the label, which a list of its values would not.
    everything = models.VariableOption(selected=True, text="All", value="$__all")
    return variable.include_all(True).all_value(".*").current(everything)


def _marks(title: str, counter: str, colour: str) -> dashboard.AnnotationQuery:
    return (
        dashboard.AnnotationQuery()
        .name(f"{title}s")
        .datasource(DATASOURCE)
        .enable(True)
        .icon_color(colour)
        .expr(moments(counter))
        .step("5s")
        .title_format(title)
        .tag_keys("segment")
    )


def _promise() -> Panels:
    uncertified = f"{chosen('phase', phase='no_certificate')} == 1"
    return [
        tile(
            "Risk",
            "The worst among the chosen segments that have a certificate. "
            "Unknown means that no monitor is running.",
            f"max({_RISK} unless on (segment) {uncertified}) or max({_RISK})",
        ).mappings([in_words([*RISKS.values()])]),
        tile("State", "The worst among the chosen segments.", f"max({_PHASE})").mappings(
            [in_words([*PHASES.values()])]
        ),
        tile(
            "Target",
            "The highest error rate allowed in any chosen segment.",
            highest("risk_target"),
        ).unit(SHARE),
        tile("Alarms", "Since the app began.", f"sum({per_segment(chosen('alarms'))})"),
        tile("Promotions", "Since the app began.", f"sum({per_segment(chosen('promotions'))})"),
        tile(
            "Params",
            "More than one for a model means that workers disagree.",
            f"group by (model, fingerprint) ({chosen('params_info')})",
            legend="{{model}} {{fingerprint}}",
        ),
        chart(
            "Error rate against the target",
            "Each line is the highest among the chosen segments. The alarm is the lower bound "
            "reaching the target. That bound covers the worst recent stretch, unsettled cases "
            "included, so it can pass the upper one, which covers settled cases only. The "
            "certificate assumes independent cases from an unchanged process, and is an average "
            "over them, not a promise about any one. Under --weight-by, every rate is by weight.",
            SHARE,
            {
                "Target": highest("risk_target"),
                "Upper bound": f"max({_UPPER_BOUND})",
                "Observed": highest("risk_observed"),
                "Unsettled so far": highest("risk_unsettled"),
                "Lower bound": highest("risk_lower_bound"),
            },
            {
                "Target": "red",
                "Upper bound": "light-blue",
                "Observed": "text",
                "Unsettled so far": "#8e8e8e",
                "Lower bound": "orange",
            },
            width=24,
        ).height(10),
        chart(
            "Error rate as a share of its target",
            "Each segment's observed rate over its own target, which may differ by action.",
            SHARE,
            {"{{segment}}": per_segment(f"{chosen('risk_observed')} / {chosen('risk_target')}")},
            width=12,
        ),
        chart(
            "Weight of acts",
            "Since the app began, over all segments, in the unit of the field to weigh by.",
            "short",
            {"{{field}}": f"max by (field) ({chosen('counted_weight', total='acts')})"},
            width=6,
        ).no_value("Not weighed"),
        chart(
            "Weight of errors",
            "Of those acts, the ones reported wrong so far.",
            "short",
            {"{{field}}": f"max by (field) ({chosen('counted_weight', total='errors')})"},
            width=6,
        ).no_value("Not weighed"),
        grid(
            "Segments now",
            "Worst first. Without segments there is one row, named (none).",
            {
                "Risk": per_segment(_RISK),
                "State": per_segment(_PHASE),
                "Target": per_segment(chosen("risk_target")),
                "Observed": per_segment(chosen("risk_observed")),
                "Lower bound": per_segment(chosen("risk_lower_bound")),
                "Upper bound": per_segment(chosen("risk_upper_bound")),
                "Acted on": per_segment(chosen("act_ratio")),
                "With an outcome": per_segment(chosen("label_coverage_ratio")),
            },
            {"Risk": [*RISKS.values()], "State": [*PHASES.values()]},
        ),
    ]


def _steering() -> Panels:
    return [
        chart(
            "Error budget",
            "Errors that may still be made, or their weight; below 0 a debt, which steering repays "
            "by holding more. It counts errors yet to be reported, so it is a forecast "
            "and no proof.",
            "short",
            {"{{segment}}": per_segment(chosen("error_budget"))},
            signed=True,
        ).no_value("Not steered"),
        chart(
            "Cut-off",
            "The highest score acted on. There is no line while it is the params' own.",
            "none",
            {"{{segment}} {{model}}": per_segment(chosen("steering_cutoff"), "segment, model")},
            signed=True,
        ).no_value("The params' own"),
        chart(
            "Share held by steering",
            "Of all cases, those that the params would have acted on.",
            SHARE,
            {"{{segment}}": per_segment(chosen("steering_hold_ratio"))},
        ).no_value("Not steered"),
    ]


def _holds() -> Panels:
    by_segment = per_second("segment_decisions", "segment", verdict="hold")
    return [
        chart(
            "Decisions a second",
            "Over all segments.",
            "short",
            {"{{verdict}}": per_second("decisions", "verdict")},
            {"act": "green", "hold": "orange"},
        ),
        chart(
            "Holds a second, by reason",
            "Over all segments. One hold can have several reasons.",
            "short",
            {"{{reason}}": f"{per_second('holds', 'reason')} > 0"},
            {"risk_above_target": "red"},
        ).no_value("Nothing held"),
        chart(
            "Holds a second, by segment",
            "Values that the params never saw share the line (unseen).",
            "short",
            {"{{segment}}": f"{per_segment(by_segment)} > 0"},
        ).no_value("Nothing held"),
        chart(
            "Decisions a second, by model",
            "Over all segments. Cases of all models that have none share the line (no params).",
            "short",
            {"{{model}} {{verdict}}": per_second("model_decisions", "model, verdict")},
        ),
        chart(
            "Share acted on",
            "Of each segment's newest cases.",
            SHARE,
            {"{{segment}}": per_segment(chosen("act_ratio"))},
        ).max(1),
        chart(
            "Cases gathered for re-learning",
            "The next attempt starts at 100%. Each that fails needs a quarter more cases.",
            SHARE,
            {"{{segment}}": per_segment(chosen("relearn_progress_ratio"))},
        ).max(1),
    ]


def _early_signs() -> Panels:
    held = per_second("checked", "segment", result="held")
    distance = score_distance(chosen("scores"), "$__rate_interval", "segment")
    return [
        chart(
            "Shift of the scores",
            "The share of scores under the cut-off that would have to move for them to be spread "
            "as the history's were. It needs no outcomes. Few cases give a high value by chance.",
            SHARE,
            {"{{segment}}": per_segment(distance)},
            width=12,
        ).max(0.75),
        chart(
            "Share held by the params' checks",
            "Steering, alarms and operators' holds aside. It needs no outcomes.",
            SHARE,
            {
                "{{segment}}": per_segment(f"{held} / {per_second('checked', 'segment')}"),
                "{{segment}}, history": per_segment(chosen("history_hold_ratio")),
            },
            width=12,
        ),
    ]


def _outcomes() -> Panels:
    return [
        chart(
            "Outcomes a second",
            "Over all segments, held cases included. Late and unmatched outcomes do not count.",
            "short",
            {"{{result}}": per_second("outcomes", "result")},
            {"correct": "green", "wrong": "red"},
            width=6,
        ),
        chart(
            "Share with an outcome",
            "Of each segment's newest settled cases.",
            SHARE,
            {"{{segment}}": per_segment(chosen("label_coverage_ratio"))},
            width=6,
        ).max(1),
        chart(
            "Silence of the outcome feed",
            "Time since the last outcome or, once there are heartbeats, since what they vouch for.",
            "s",
            {"Silence": highest("outcome_silence_seconds")},
            width=6,
        ),
        chart(
            "Cases waiting to settle",
            "This levels off after one outcome window, and climbs again if settling stops.",
            "short",
            {"Cases": highest("pending_cases")},
            width=6,
        ),
    ]


def _worker() -> Panels:
    return [
        chart(
            "Decision latency",
            "From the evidence record's timestamp to the commit of its decision.",
            "s",
            {"Median": latency(0.5), "99th percentile": latency(0.99)},
            width=6,
        ),
        chart(
            "Lag",
            "Offsets not yet processed, in the partitions that a running worker owns.",
            "short",
            {"{{topic}}": f"sum by (topic) ({chosen('consumer_lag')})"},
            width=6,
        ),
        chart(
            "Dead letters a second",
            "By the topic that they came from.",
            "short",
            {"{{topic}}": per_second("dead_letters", "topic")},
            width=6,
        ),
        chart(
            "Workers ready",
            "Standbys included.",
            "short",
            {"{{role}}": f"sum by (role) ({chosen('role_ready')})"},
            width=6,
        ).decimals(0),
    ]
