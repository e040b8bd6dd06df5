"""The part of a replay's page that shows steering: the budget, the cut-off and the share held."""

from functools import partial

from grounded_decision.explain.reports.charts import FULL_WIDTH, chart
from grounded_decision.explain.reports.page import Html, paragraph, section, side_by_side
from grounded_decision.explain.reports.replay_charts import Timeline
from grounded_decision.replay import Replay

_MOST_SEGMENTS = 4
_CAPTIONS = {
    "budget": ("Error budget", "In errors or their weight, reported or not. Below 0 it is a debt."),
    "cutoff": (
        "Cut-off",
        "The highest score acted on, where steering set it. In a gap the params' own applied.",
    ),
    "share_held": ("Share held by steering", "Of all cases, those held only for the budget."),
}


def steering_section(replay: Replay) -> list[Html]:
    segments = replay.summary.segments
    steered = [index for index, each in enumerate(segments) if each.cases and each.steering]
    steered.sort(key=lambda index: -segments[index].held_by_steering)
    parts = []
    for index in steered[:_MOST_SEGMENTS]:
        timeline = Timeline(replay, index)
        name = f"{segments[index].name or '(absent)'}: " if replay.status.segment_by else ""
        budget, *others = (
            partial(chart, name + title, caption, partial(timeline.steering, figure=figure))
            for figure, (title, caption) in _CAPTIONS.items()
        )
        parts.append(budget(width=FULL_WIDTH, height=2.4))
        parts.append(side_by_side(*(draw(height=2.4) for draw in others)))
    about = (
        "Steering moved the cut-off to keep an error budget. Its result is measured on this "
        "history, not proved: the certificate is the proof."
    )
    if len(steered) > _MOST_SEGMENTS:
        about += f" The {_MOST_SEGMENTS} segments in which it held most are drawn."
    return [section("Steering", paragraph(about), *parts)] if parts else []
