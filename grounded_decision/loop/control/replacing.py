"""What a change of the params in force does to the segments, their alarms and their scales."""

from grounded_decision.loop.control.layouts import Layouts
from grounded_decision.loop.control.lifecycle import Segment
from grounded_decision.loop.control.options import unfit
from grounded_decision.loop.control.scale import NOT_YET_WEIGHED
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.records.control import Record
from grounded_decision.loop.records.settings import DEFAULT_CONFIDENCE, Settings
from grounded_decision.policy.blank import blank_policy
from grounded_decision.policy.models import Models
from grounded_decision.policy.target import RiskTarget


def cold_params(settings: Settings) -> Models | None:
    """Targets by action need their segments, and weights their field, before any params come."""
    risks = settings.max_risk
    if not isinstance(risks, dict):
        if risks is None or settings.weights is None:
            return None
        risks = {"": risks}
    confidence = settings.confidence or DEFAULT_CONFIDENCE
    targets = {action: RiskTarget(risk, confidence) for action, risk in risks.items()}
    return Models.of(blank_policy(targets, settings.weights, settings.events.actions))


def replace_params(state: ControlState, record: Record, models: Models | None, model: str) -> None:
    """`model` is the one whose params come, change or go."""
    old = {name: (state.params_of(name), state.target_of(name)) for name in state.segments}
    # In format 1, any change of params excused the errors of earlier decisions.
    excuses = record.format == 1
    if not _follow_layout(state, record, models, excuses):
        old = {}
    put_in_force(state, models)
    for name, segment in state.segments.items():
        (before, target), now = old.get(name, ({}, None)), state.params_of(name)
        segment.episode = None
        segment.ranked_by = {
            each: learned if each == model else segment.ranked_by.get(each, learned)
            for each, learned in now.items()
        }
        # An alarm ends only when all the params that raised it are replaced, so one segment's or
        # one model's change ends no other's. With no alarm, the evidence stays: errors may come
        # later than the next params do.
        is_replaced = (
            before.keys() == now.keys() == {model}
            and before[model].fingerprint != now[model].fingerprint
        )
        if (
            not before
            or _promise(state.target_of(name), excuses) != _promise(target, excuses)
            or (is_replaced and (excuses or segment.alarm))
        ):
            segment.start_afresh(state.offset, record.at_ms)


def put_in_force(state: ControlState, models: Models | None) -> None:
    """Params with the segments that the state has."""
    state.models, state.activation = models, state.offset
    state.unfit = unfit(models, state.settings)
    for name, by_model in models.segments.items() if models and models.weight_by else ():
        scale = state.scales.get(name, NOT_YET_WEIGHED)
        state.scales[name] = scale.following(state.offset, list(by_model.values()))


def _follow_layout(
    state: ControlState, record: Record, models: Models | None, excuses: bool
) -> bool:
    """Gives the state the segments of these params. False if no earlier counts apply to them."""
    names = list(models.segments) if models else [""]
    goes_on = _counted_by(state.models) == _counted_by(models) and all(
        state.scales.get(name, NOT_YET_WEIGHED).suits(by_model.values())
        for name, by_model in (models.segments.items() if models else ())
    )
    if goes_on and names == list(state.segments):
        return True
    if goes_on := goes_on and not excuses:
        state.layouts.add(state.offset, names)
    else:
        state.segments, state.scales, state.layouts = {}, {}, Layouts(state.offset, names)
    state.segments = {
        name: state.segments.get(name) or Segment(name, state.offset, record.at_ms)
        for name in names
    }
    state.segmented_since = state.offset
    # Those cases can no longer be told from the rest, so their hold now covers all.
    for name, hold in list(state.operator_holds.items()):
        if name is not None:
            state.operator_holds.setdefault(None, hold)
            del state.operator_holds[name]
    return goes_on


def _counted_by(models: Models | None) -> tuple[tuple[str, ...], str | None]:
    return (models.newest.divided_by, models.weight_by) if models else ((), None)


def _promise(target: RiskTarget | None, with_confidence: bool) -> object:
    """What the alarm's evidence was gathered against."""
    return target and (target.max_risk, target.measure, with_confidence and target.confidence)
