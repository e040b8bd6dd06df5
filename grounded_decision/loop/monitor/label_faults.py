"""What in the labels or the options keeps the loop from working."""

from grounded_decision.cases.table import Ints
from grounded_decision.loop.control.lifecycle import Segment
from grounded_decision.loop.control.options import unknown_clusters
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.monitor.segment_risk import Measured
from grounded_decision.loop.monitor.status import LabelFault
from grounded_decision.loop.monitor.tally import (
    HELD_LABELLED,
    HELD_MISSING,
    HELD_RIGHT,
    MISSING,
    RIGHT,
    SILENT,
    WRONG,
    acted,
    counted,
    unlabelled,
)
from grounded_decision.loop.records.settings import Settings

# Below these a share says too little to advise on.
_ENOUGH_CASES, _ENOUGH_ERRORS, _ERRORS_MISSED = 50, 10, 5


def obstacle(control: ControlState, segment: Segment, measured: Measured) -> LabelFault | None:
    """Why an episode that is needed cannot succeed as things stand."""
    settings, target, episode = control.settings, control.target_of(segment.name), segment.episode
    if not (settings and target and episode and control.needs_params(segment)) or episode.candidate:
        return None
    if unknown_clusters(settings, control.policy.cluster_by if control.policy else None):
        return LabelFault("unknown_clusters")
    if episode.exhausted:
        return LabelFault("attempts_used_up")
    recent = measured.recent
    held = int(recent[HELD_LABELLED] + recent[HELD_MISSING])
    missing = int(recent[HELD_MISSING]) / max(held, 1)
    # Leaving the missing ones out is no help if none of the rest was right.
    excused = settings.missing_at_random and recent[HELD_RIGHT]
    if held >= _ENOUGH_CASES and missing >= target.max_risk and not excused:
        by_chance = missing < 1 and _may_be_chance(settings, measured)
        return LabelFault("unlabelled_holds", missing, by_chance)
    refused = episode.last_failure and episode.last_failure.result == "refused"
    return LabelFault("uneven_labels") if refused and settings.missing_at_random else None


def label_faults(
    control: ControlState, segment: Segment, measured: Measured, blocked: LabelFault | None
) -> list[LabelFault]:
    settings, target = control.settings, control.target_of(segment.name)
    cases = int(counted(measured.recent))
    faults = [blocked] if blocked else []
    if settings is None or target is None:
        return faults
    tolerated = target.max_risk / 5
    if cases < _ENOUGH_CASES:
        acts = measured.recent + measured.unsettled
        early = acts[WRONG] >= _ENOUGH_ERRORS and _none_right(acts, tolerated)
        return [LabelFault("only_errors_so_far"), *faults] if early else faults
    silent, others = control.silent_actions(segment.name)
    # In fewer acts, a feed of rare errors may have had nothing to report.
    enough = max(_ENOUGH_CASES, _ERRORS_MISSED / target.max_risk)
    if measured.unheard_acts >= enough and others:
        return [LabelFault("no_outcomes", actions=tuple(sorted(others))), *faults]
    acts = measured.recent_acts
    if acts[SILENT] * target.max_risk >= 2 * _ENOUGH_ERRORS and not measured.ever_heard:
        faults.append(LabelFault("only_silence", actions=tuple(sorted(silent))))
    if _errors_seen(measured) and _none_right(measured.recent_acts, tolerated):
        return [LabelFault("only_errors"), *faults]
    missing = int(unlabelled(measured.recent)) / cases
    if faults or settings.missing_at_random or missing <= tolerated:
        return faults
    by_chance = _may_be_chance(settings, measured)
    if measured.recent[MISSING] / cases <= tolerated:
        return [LabelFault("only_holds_unlabelled", missing, by_chance)]
    return [LabelFault("unlabelled", missing, by_chance)]


def _errors_seen(measured: Measured) -> bool:
    """Rare errors may all be older than the newest acts."""
    return bool(measured.recent_acts[WRONG] or measured.errors_came_last)


def _none_right(acts: Ints, tolerated: float) -> bool:
    return bool(not acts[RIGHT] and acts[MISSING] > tolerated * acted(acts))


def _may_be_chance(settings: Settings, measured: Measured) -> bool:
    """Outcomes are not missing at random from a feed that reports errors alone."""
    seen = measured.recent + measured.recent_acts
    only_errors = (_errors_seen(measured) or seen[HELD_LABELLED]) and not (
        seen[RIGHT] or seen[HELD_RIGHT]
    )
    return not (settings.silence_means_correct or only_errors)
