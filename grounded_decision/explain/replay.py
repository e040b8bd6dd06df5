"""A replay's finding in words, for the terminal and the report alike."""

from typing import Literal

from msgspec.structs import replace

from grounded_decision.explain.status import explained
from grounded_decision.loop.control.options import mismatches
from grounded_decision.reasons import Reason
from grounded_decision.replay.result import Replay, Score, Summary
from grounded_decision.wording import exact_percent, percent

_MOST_NAMED = 4


def rate(share: float | None) -> str:
    return "n/a" if share is None else percent(share)


def error_rate(score: Score | None, target: float | None = None) -> str:
    """A range, where acts without an outcome leave it open."""
    if score is None or score.error_rate_range is None:
        return "n/a"
    return " to ".join(dict.fromkeys(percent(end, target) for end in score.error_rate_range))


def side_of_target(score: Score, max_risk: float) -> Literal["within", "above", "open"]:
    lowest, highest = score.error_rate_range or (0, 0)
    return "within" if highest <= max_risk else "above" if lowest > max_risk else "open"


def has_one_target(summary: Summary) -> bool:
    return all(segment.max_risk == summary.max_risk for segment in summary.segments)


def verdict(summary: Summary) -> str:
    by = f" by {summary.weight_by!r}" if summary.weight_by else ""
    if has_one_target(summary):
        return f"The closed loop {_finding(summary, summary.max_risk, by)}"
    # No one rate can be held against targets that differ.
    sides = {side_of_target(segment, segment.max_risk) for segment in summary.segments}
    if len(summary.segments) > _MOST_NAMED:
        kept = "each segment within" if sides == {"within"} else "some segments not within"
        return f"The closed loop acted on {rate(summary.act_rate)} of cases, {kept} its target{by}."
    findings = (f"For {s.name!r} it {_finding(s, s.max_risk, by)}" for s in summary.segments)
    return " ".join([f"The closed loop acted on {rate(summary.act_rate)} of cases.", *findings])


def _finding(score: Score, max_risk: float, by: str) -> str:
    if not score.acts:
        return "acted on no case."
    acted, target = f"acted on {rate(score.act_rate)} of cases", exact_percent(max_risk)
    if score.error_rate is None:
        return f"{acted}, and none of those has an outcome."
    acted = f"{acted} at an error rate of {error_rate(score, max_risk)}{by}"
    if (side := side_of_target(score, max_risk)) != "open":
        return f"{acted}, {side} the target of {target}."
    by_chance = percent(score.error_rate, max_risk)
    return (
        f"{acted}. Too many acts have no outcome to tell whether it kept the target of {target}. "
        f"If chance alone decides which have one, the rate is {by_chance}."
    )


def comparison(summary: Summary) -> list[str]:
    sentences = []
    if (frozen := summary.frozen) and frozen.error_rate is not None:
        at = f" at an error rate of {error_rate(frozen, summary.max_risk)}"
        sentences.append(
            f"Left frozen, the first params would have acted on {rate(frozen.act_rate)}"
            f"{at * has_one_target(summary)}: {frozen.errors:,} wrong acts, "
            f"against the closed loop's {summary.errors:,}."
        )
    # Where outcomes are missing, it may have been chosen by the gaps in them.
    if summary.best_fixed.acts and all(
        side_of_target(s.best_fixed, s.max_risk) == "within" for s in summary.segments
    ):
        each = " for each segment" if len(summary.segments) > 1 else ""
        sentences.append(
            f"The best fixed cut-off on the score{each}, chosen in hindsight, would have acted on "
            f"{rate(summary.best_fixed.act_rate)} within the target."
        )
    if summary.held_by_steering:
        sentences.append(
            f"Steering held {percent(summary.held_by_steering / summary.cases)} of cases that the "
            "params would have acted on. Its result is measured, not proved."
        )
    sides = [side_of_target(segment, segment.max_risk) for segment in summary.segments]
    for side, words in (("above", "ended above"), ("open", "may have ended above")):
        if side in sides and len(sides) > 1:
            sentences.append(f"{sides.count(side)} of {len(sides)} segments {words} the target.")
    return sentences


def summarize(replay: Replay) -> Summary:
    """The summary with its notes."""
    return replace(replay.summary, notes=_notes(replay))


def _notes(replay: Replay) -> list[str]:
    notes, times = mismatches(replay.settings, replay.control.models), replay.history.timestamp_ms
    if replay.late_outcomes:
        notes.append(
            f"{replay.late_outcomes:,} outcomes came after the outcome window, so the monitor "
            "and re-learning treated them as missing. Lengthen --outcome-window."
        )
    if times[-1] - times[0] < replay.settings.outcome_window_ms:
        notes.append(
            "The history is shorter than the outcome window, so no case settled in time for "
            "re-learning. Replay a longer history."
        )
    if replay.settings.promote == "manual":
        notes.append("Each candidate was approved at once. A real operator takes longer.")
    if unseen := int((replay.segment < 0).sum()):
        notes.append(f"{unseen:,} cases were held because the params have no segment for them.")
    if too_heavy := replay.held_for(Reason.OVER_WEIGHT_CAP):
        notes.append(f"{too_heavy:,} cases were held because they weigh more than the cap.")
    if no_params := replay.held_for(Reason.UNKNOWN_MODEL):
        notes.append(f"{no_params:,} cases were held because no params are for their model.")
    return notes + _notes_on_the_end(replay)


def _notes_on_the_end(replay: Replay) -> list[str]:
    notes, segments = [], explained(replay.status, replay.control).segments
    for segment in segments:
        which = f"Segment {segment.name!r}" if replay.status.segment_by else "The loop"
        if segment.holding and (episode := segment.episode):
            notes.append(
                f"{which} was still holding when the history ended. Re-learning had "
                f"collected {episode.cases:,} cases and certified nothing."
            )
        elif segment.holding:
            notes.append(f"{which} was still holding when the history ended.")
    # One trouble with the labels is often that of many segments.
    remedies: dict[tuple[str, tuple[str, ...]], str] = {}
    for segment in segments:
        where = f"Segment {segment.name!r}: " if replay.status.segment_by else ""
        for fault, remedy in zip(segment.label_faults, segment.remedies, strict=True):
            remedies.setdefault((fault.cause, fault.actions), where + remedy)
    return [*notes, *remedies.values()]
