"""What to change in the labels or the options, when they keep the loop from working."""

from grounded_decision.cases.table import Ints
from grounded_decision.explain.status import percent
from grounded_decision.loop.control.lifecycle import LARGEST_SAMPLE, Segment
from grounded_decision.loop.control.options import unknown_clusters
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.monitor.tally import (
    HELD_LABELLED,
    HELD_MISSING,
    HELD_RIGHT,
    MISSING,
    RIGHT,
    WRONG,
    acted,
    counted,
    unlabelled,
)
from grounded_decision.loop.records.settings import Settings

# Below this many cases a share says too little to advise on.
_ENOUGH_CASES = 50
_LABEL_HELD_CASES = "Report outcomes for held cases too, or label a sample of all (--audit-rate)."


def obstacle(control: ControlState, segment: Segment, recent: Ints, acts: Ints) -> str | None:
    """Why an episode that is needed cannot succeed as things stand, and the way out."""
    settings, target, episode = control.settings, control.target, segment.episode
    if not (settings and target and episode and control.needs_params(segment)) or episode.candidate:
        return None
    if unknown := unknown_clusters(settings, control.policy.cluster_by if control.policy else None):
        return f"Re-learning cannot succeed: {unknown}"
    if episode.exhausted:
        return (
            f"Re-learning has stopped: its last attempt, at {LARGEST_SAMPLE:,} cases, is used up. "
            "Once the model or the labels are mended, run `relearn`; or publish params."
        )
    held = int(recent[HELD_LABELLED] + recent[HELD_MISSING])
    missing = recent[HELD_MISSING] / max(held, 1)
    by_chance = missing < 1 and _may_be_chance(settings, recent, acts)
    # Leaving the missing ones out is no help if none of the rest was right.
    excused = settings.missing_at_random and recent[HELD_RIGHT]
    if held >= _ENOUGH_CASES and missing >= target.max_risk and not excused:
        return (
            f"Re-learning is unlikely to succeed: {percent(missing)} of held cases get no outcome"
            + (", and silence says nothing of those. " if settings.silence_means_correct else ". ")
            + _LABEL_HELD_CASES
            + (" If chance decides which get one, use --missing-at-random." if by_chance else "")
            + " Failing that, `learn` from a labelled history and publish the result."
        )
    refused = episode.last_failure and episode.last_failure.result == "refused"
    if refused and settings.missing_at_random:
        return "Label a random sample of all cases (--audit-rate) in place of --missing-at-random."
    return None


def on_labels(control: ControlState, recent: Ints, acts: Ints, blocked: str | None) -> list[str]:
    """`recent` tallies the newest settled cases, and `acts` the newest cohorts that have acts."""
    settings, target, cases = control.settings, control.target, int(counted(recent))
    notes = [blocked] if blocked else []
    if settings is None or target is None or cases < _ENOUGH_CASES:
        return notes
    tolerated = target.max_risk / 5
    if acts[WRONG] and not acts[RIGHT] and acts[MISSING] > tolerated * acted(acts):
        return [_only_errors(settings), *notes]
    missing = int(unlabelled(recent)) / cases
    if notes or settings.missing_at_random or missing <= tolerated:
        return notes
    if settings.audit_rate is not None:
        remedy = 'Label every decision marked "audit": true, or lower --audit-rate until you can.'
    elif _may_be_chance(settings, recent, acts):
        remedy = (
            "If chance alone decides which get one, use --missing-at-random. Otherwise label a "
            "random sample, with --audit-rate."
        )
    else:
        remedy = f"--silence-means-correct covers only acts that it names. {_LABEL_HELD_CASES}"
    return [
        f"{percent(missing)} of settled cases have no outcome. The upper bound and re-learning "
        f"count them as wrong, so fewer cases are acted on. {remedy}"
    ]


def _only_errors(settings: Settings) -> str:
    if settings.silence_means_correct:
        return (
            "Only errors are reported for acted cases, and --silence-means-correct did not cover "
            "all of them when they were decided, which overstates the error rate. Once it names "
            "each action for which no news is good news, `resume` ends an alarm that this raised."
        )
    return (
        "Only errors are reported for acted cases, which reads as a 100% error rate. If no "
        "news means the action was right, name it in --silence-means-correct."
    )


def _may_be_chance(settings: Settings, recent: Ints, acts: Ints) -> bool:
    """Outcomes are not missing at random from a feed that reports errors alone."""
    seen = recent + acts
    only_errors = (seen[WRONG] or seen[HELD_LABELLED]) and not (seen[RIGHT] or seen[HELD_RIGHT])
    return not (settings.silence_means_correct or only_errors)
