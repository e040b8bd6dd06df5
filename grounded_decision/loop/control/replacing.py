"""What a change of the params in force does to the segments, their alarms and their scales."""

from grounded_decision.errors import UserError
from grounded_decision.loop.control.layouts import Layouts
from grounded_decision.loop.control.lifecycle import Segment
from grounded_decision.loop.control.options import unfit
from grounded_decision.loop.control.scale import NOT_YET_WEIGHED
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.records.control import Record
from grounded_decision.loop.records.settings import DEFAULT_CONFIDENCE, Settings
from grounded_decision.policy.blank import blank_policy
from grounded_decision.policy.models import Models
from grounded_decision.policy.policy import Policy
from grounded_decision.policy.target import RiskTarget
from grounded_decision.wording import exact_percent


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


def after_publishing(in_force: Models | None, policy: Policy, settings: Settings | None) -> Models:
    """Raises unless the evidence gathered against other models' params would stay valid."""
    if in_force is None or in_force.policies.keys() == {policy.model or ""}:
        return Models.of(policy)
    models = in_force.with_policy(policy)
    for name in policy.segments.keys() & in_force.segments.keys():
        learned, promised = policy.segments[name], in_force.targets[name].max_risk
        where = f" in segment {name!r}" if name else ""
        is_stated = settings and settings.target_for(learned.action, bool(learned.action))
        if learned.target.max_risk > promised and not is_stated:
            raise UserError(
                f"{policy.fingerprint} has a target of {exact_percent(learned.target.max_risk)}"
                f"{where}, and the models in force promise {exact_percent(promised)}. Learn it for "
                "that, or loosen the promise while only one model is in force"
            )
        if not NOT_YET_WEIGHED.following(0, [*in_force.segments[name].values()]).suits(learned):
            raise UserError(
                f"the weights that {policy.fingerprint} was learned from{where} are so unlike "
                "those of the models in force that they seem to be in another unit, such as cents"
            )
    # Params that name no model apply to every case, also of one that was retired.
    return models if policy.model else Models(models.policies)


def replace_params(state: ControlState, record: Record, models: Models | None, model: str) -> None:
    """`model` is the one whose params come, change or go."""
    old = {name: (state.params_of(name), state.target_of(name)) for name in state.segments}
    # Beside other models the target can only tighten, and evidence against it stays evidence.
    is_alone = not state.in_force.keys() - {model}
    # In format 1, any change of params excused the errors of earlier decisions.
    excuses = record.format == 1
    incoming = models.policies[model].segments if models and is_alone else {}
    rescaled = {
        name
        for name, learned in incoming.items()
        if not state.scales.get(name, NOT_YET_WEIGHED).suits(learned)
    }
    kept = _follow_layout(state, record, models, rescaled, excuses)
    put_in_force(state, models)
    for name, segment in state.segments.items():
        (before, target), now = old[name] if name in kept else ({}, None), state.params_of(name)
        segment.episode = None
        segment.ranked_by = {
            each: learned if each == model else segment.ranked_by.get(each, learned)
            for each, learned in now.items()
        }
        is_same_promise = _promise(state.target_of(name), excuses) == _promise(target, excuses)
        if not before or (is_alone and not is_same_promise):
            segment.start_afresh(state.offset, record.at_ms)
        # Changing one segment's params is no reason to clear another's alarm.
        elif model in before.keys() & now and before[model].fingerprint != now[model].fingerprint:
            segment.note_repair(now, state.offset, record.at_ms)
            if excuses:
                segment.start_afresh(state.offset, record.at_ms)
        elif model not in now and now.keys() & segment.refuted:
            # The others may have been repaired before this one was retired.
            segment.note_repair(now, state.offset, record.at_ms)


def put_in_force(state: ControlState, models: Models | None) -> None:
    """Params with the segments that the state has."""
    state.models, state.activation = models, state.offset
    state.unfit = unfit(models, state.settings)
    for name, by_model in models.segments.items() if models and models.weight_by else ():
        scale = state.scales.get(name, NOT_YET_WEIGHED)
        state.scales[name] = scale.following(state.offset, list(by_model.values()))


def _follow_layout(
    state: ControlState, record: Record, models: Models | None, rescaled: set[str], excuses: bool
) -> set[str]:
    """Gives the state the segments of these params. Returns those whose earlier counts apply."""
    names = list(models.segments) if models else [""]
    goes_on = _counted_by(state.models) == _counted_by(models)
    if goes_on and names == list(state.segments) and not rescaled:
        return set(names)
    if goes_on and not excuses:
        state.layouts.add(state.offset, names, anew=rescaled)
        state.scales = {name: each for name, each in state.scales.items() if name not in rescaled}
        kept = state.segments.keys() - rescaled
    else:
        kept, state.scales, state.layouts = set(), {}, Layouts(state.offset, names)
    state.segments = {
        name: state.segments[name] if name in kept else Segment(name, state.offset, record.at_ms)
        for name in names
    }
    state.segmented_since = state.offset
    # Those cases can no longer be told from the rest, so their hold now covers all.
    for name, hold in list(state.operator_holds.items()):
        if name is not None:
            state.operator_holds.setdefault(None, hold)
            del state.operator_holds[name]
    return kept


def _counted_by(models: Models | None) -> tuple[tuple[str, ...], str | None]:
    return (models.newest.divided_by, models.weight_by) if models else ((), None)


def _promise(target: RiskTarget | None, with_confidence: bool) -> object:
    """What the alarm's evidence was gathered against."""
    return target and (target.max_risk, target.measure, with_confidence and target.confidence)
