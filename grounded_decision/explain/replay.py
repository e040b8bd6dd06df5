"""A replay's finding in words, for the terminal and the report alike."""

from typing import Literal

from msgspec.structs import replace

from grounded_decision.explain.status import explained
from grounded_decision.loop.control.options import mismatches
from grounded_decision.replay.result import Replay, Score, Summary
from grounded_decision.wording import percent


def rate(share: float | None) -> str:
    return "n/a" if share is None else percent(share)


def error_rate(score: Score | None) -> str:
    """A range, where acts without an outcome leave it open."""
    if score is None or score.error_rate_range is None:
        return "n/a"
    return " to ".join(dict.fromkeys(map(percent, score.error_rate_range)))


def side_of_target(score: Score, max_risk: float) -> Literal["within", "above", "open"]:
    lowest, highest = score.error_rate_range or (0, 0)
    return "within" if highest <= max_risk else "above" if lowest > max_risk else "open"


def verdict(summary: Summary) -> str:
    if not summary.acts:
        return "The closed loop acted on no case."
    acted = f"The closed loop acted on {rate(summary.act_rate)} of cases"
    if summary.error_rate is None:
        return f"{acted}, and none of those has an outcome."
    acted, target = f"{acted} at an error rate of {error_rate(summary)}", percent(summary.max_risk)
    if (side := side_of_target(summary, summary.max_risk)) != "open":
        return f"{acted}, {side} the target of {target}."
    return (
        f"{acted}. Too many acts have no outcome to tell whether it kept the target of {target}. "
        f"If chance alone decides which have one, the rate is {percent(summary.error_rate)}."
    )


def comparison(summary: Summary) -> list[str]:
    sentences = []
    if (frozen := summary.frozen) and frozen.error_rate is not None:
        sentences.append(
            f"Left frozen, the first params would have acted on {rate(frozen.act_rate)} at an "
            f"error rate of {error_rate(frozen)}: {frozen.errors:,} wrong acts, against "
            f"the closed loop's {summary.errors:,}."
        )
    # Where outcomes are missing, it may have been chosen by the gaps in them.
    if summary.best_fixed.acts and side_of_target(summary.best_fixed, summary.max_risk) == "within":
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
    sides = [side_of_target(segment, summary.max_risk) for segment in summary.segments]
    for side, words in (("above", "ended above"), ("open", "may have ended above")):
        if side in sides and len(sides) > 1:
            sentences.append(f"{sides.count(side)} of {len(sides)} segments {words} the target.")
    return sentences


def summarize(replay: Replay) -> Summary:
    """The summary with its notes."""
    return replace(replay.summary, notes=_notes(replay))


def _notes(replay: Replay) -> list[str]:
    notes, times = mismatches(replay.settings, replay.control.policy), replay.history.timestamp_ms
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
    # Where labels are missing, it is the same trouble in each segment.
    remedies = next((segment.remedies for segment in segments if segment.remedies), [])
    return notes + remedies
