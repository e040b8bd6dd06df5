"""A replay as one page: what the closed loop would have done, beside the first params frozen."""

from datetime import timedelta
from functools import partial

from grounded_decision.durations import format_duration
from grounded_decision.explain.replay import (
    comparison,
    error_rate,
    has_one_target,
    rate,
    side_of_target,
    summarize,
    verdict,
)
from grounded_decision.explain.reports.charts import FULL_WIDTH, MOST_CHARTED_SEGMENTS, chart
from grounded_decision.explain.reports.page import (
    Html,
    Tone,
    banner,
    bullets,
    page,
    paragraph,
    section,
    side_by_side,
    table,
    tiles,
)
from grounded_decision.explain.reports.replay_charts import Timeline
from grounded_decision.explain.reports.steering import steering_section
from grounded_decision.policy.models import Models
from grounded_decision.replay import Replay
from grounded_decision.replay.result import Score, Summary
from grounded_decision.wording import exact_percent, moment

MOST_LISTED_EVENTS = 200

_BOUNDS = (
    "The bounds are what the monitor showed at the time. A lower bound at the target is an alarm."
)


def replay_report(replay: Replay, source: str) -> str:
    summary, times = summarize(replay), replay.history.timestamp_ms
    first = Models.of(replay.initial).policies.values() if replay.initial else ()
    start = " and ".join(policy.fingerprint for policy in first) or "no params"
    by = f" by {summary.weight_by}" if summary.weight_by else ""
    target = f"the target is {exact_percent(summary.max_risk)}"
    target = target if has_one_target(summary) else "each action has its own target"
    frozen = summary.frozen
    return page(
        f"Replay of {source}",
        f"{summary.cases:,} cases from {moment(int(times[0]))} to {moment(int(times[-1]))}, "
        f"starting from {start}.",
        banner(_tone(summary), verdict(summary), *comparison(summary)),
        tiles(
            (error_rate(summary, summary.max_risk), f"error rate{by}; {target}"),
            *([(error_rate(frozen), "error rate if frozen")] if frozen else []),
            (rate(summary.act_rate), "of cases acted on"),
            (f"{summary.cases - summary.acts:,}", "cases held for review"),
            (f"{summary.alarms:,}", "alarm" if summary.alarms == 1 else "alarms"),
            (f"{summary.promotions:,}", "promotion" if summary.promotions == 1 else "promotions"),
        ),
        _overall(replay),
        *([banner("caution", "Worth knowing", *summary.notes)] if summary.notes else []),
        *steering_section(replay),
        *_segments(replay),
        _events(replay),
        section("What this replay assumes", bullets(_assumptions(replay))),
    )


def _tone(summary: Summary) -> Tone:
    sides = {side_of_target(segment, segment.max_risk) for segment in summary.segments}
    overall = {side_of_target(summary, summary.max_risk)} if has_one_target(summary) else sides
    if "above" in overall:
        return "bad"
    return "good" if summary.acts and summary.outcomes and sides == {"within"} else "caution"


def _overall(replay: Replay) -> Html:
    segmented = replay.status.segment_by is not None
    timeline = Timeline(replay, None if segmented else 0)
    among = "all cases" if replay.target.counts_holds else "acts"
    among += f", by {replay.control.weight_by}" if replay.control.weight_by else ""
    errors = f"Wrong acts as a share of {among}, in hindsight. {'' if segmented else _BOUNDS}"
    acts = "On each time axis, every case has the same width."
    if replay.initial is None:
        return section(
            "Over time",
            chart("Error rate", errors, timeline.errors, width=FULL_WIDTH),
            chart("Act rate", acts, timeline.acts, width=FULL_WIDTH, height=2.4),
        )
    untouched = "The same cases under the first params, with no steering, alarm or re-learning."
    return section(
        "Over time",
        side_by_side(
            chart("Closed loop: error rate", errors, partial(timeline.errors, frozen=False)),
            chart("Frozen params: error rate", untouched, partial(timeline.errors, closed=False)),
            chart("Closed loop: act rate", acts, partial(timeline.acts, frozen=False), height=2.4),
            chart("Frozen params: act rate", "", partial(timeline.acts, closed=False), height=2.4),
        ),
    )


def _segments(replay: Replay) -> list[Html]:
    field, segments = replay.status.segment_by, replay.summary.segments
    if field is None:
        return []
    header = [field, "Cases", "Target", "Error rate", "Act rate"]
    header += ["Frozen: error rate", "Frozen: act rate"]
    rows = [
        [
            _name(s.name),
            f"{s.cases:,}",
            exact_percent(s.max_risk),
            *_rates(s, s.max_risk),
            *_rates(s.frozen, s.max_risk),
            f"{s.alarms}",
            f"{s.promotions}",
        ]
        for s in segments
    ]
    present = [index for index, segment in enumerate(segments) if segment.cases]
    present.sort(key=lambda index: (-segments[index].alarms, -segments[index].cases))
    charts = []
    for index in present[:MOST_CHARTED_SEGMENTS]:
        timeline, name = Timeline(replay, index), _name(segments[index].name)
        charts.append(chart(f"{name}: error rate", "", timeline.errors, height=2.7))
        charts.append(chart(f"{name}: act rate", "", timeline.acts, height=2.7))
    cut = len(present) > MOST_CHARTED_SEGMENTS
    shown = f" The {MOST_CHARTED_SEGMENTS} with the most alarms, then cases, are drawn." * cut
    return [
        section(
            "By segment",
            table([*header, "Alarms", "Promotions"], rows),
            paragraph(f"Each segment has its own budget and alarm. {_BOUNDS}{shown}"),
            side_by_side(*charts),
        )
    ]


def _name(segment: str) -> str:
    return segment or "(absent)"


def _rates(score: Score | None, target: float) -> list[str]:
    return [error_rate(score, target), rate(score.act_rate if score else None)]


def _events(replay: Replay) -> Html:
    events, field = replay.summary.events, replay.status.segment_by
    if not events:
        return section("Alarms and promotions", paragraph("There were none."))
    header = ["When", *([field] if field else []), "What", "Why"]
    rows = [
        [moment(e.at_ms), *([_name(e.segment)] if field else []), e.kind.title(), e.detail]
        for e in events[:MOST_LISTED_EVENTS]
    ]
    more = len(events) - len(rows)
    return section(
        "Alarms and promotions",
        table(header, rows, text_columns=len(header)),
        *([paragraph(f"{more:,} more follow. --json lists them all.")] if more else []),
    )


def _assumptions(replay: Replay) -> list[str]:
    settings = replay.settings
    window, budget = (
        format_duration(timedelta(milliseconds=length))
        for length in (settings.outcome_window_ms, settings.false_alarm_every_ms)
    )
    alarm = (
        f"a budget of one false alarm in {budget}"
        if settings.alarm == "sequential"
        else "the plain window rule, which keeps no false-alarm budget"
    )
    return [
        f"The outcome window is {window}, and the alarm has {alarm}.",
        "Held cases got their outcomes from the file too, and re-learning needs them. If yours "
        "would not, replay with --no-held-outcomes."
        if replay.held_outcomes
        else "Held cases got no outcomes, unless they were in the audit sample.",
        "The first params were learned from other cases than these. If they were not, both "
        "columns look better than they should."
        if replay.initial
        else "It began with no params, and held everything until it had certified its own.",
        f"Cases were decided in {replay.steps:,} batches, each knowing only the outcomes that had "
        "arrived before it. Re-learning took no time, and a hold changed no outcome.",
        "A certificate assumes independent cases from an unchanged process. It bounds an average, "
        "not any one case. After a change, errors run above the target until outcomes show it.",
    ]
