"""The rules for options, for published params and for holds."""

from grounded_decision.errors import UserError
from grounded_decision.loop.control.changes import options_of
from grounded_decision.loop.control.options import unfit
from grounded_decision.loop.control.relearning_rules import open_repairs
from grounded_decision.loop.control.replacing import (
    after_publishing,
    cold_params,
    replace_params,
)
from grounded_decision.loop.control.rule import Change, NoEffect, named_segments
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.control.versions import Origin
from grounded_decision.loop.records import control as records
from grounded_decision.policy.models import Models, describe_model
from grounded_decision.policy.policy import Policy
from grounded_decision.wording import listed


def configure(state: ControlState, record: records.Configure) -> Change:
    if (state.settings, state.topics) == (record.settings, record.topics):
        raise NoEffect("these settings are already in force")
    if record.only_if_first and state.settings is not None:
        raise NoEffect("another worker's settings came first")

    def change() -> None:
        first = state.settings is None
        before = {name: state.target_of(name) for name in state.segments}
        state.settings, state.topics = record.settings, record.topics
        if not state.in_force and (blank := cold_params(record.settings)) != state.models:
            replace_params(state, record, blank, "")
        state.unfit = unfit(state.models, state.settings)
        state.options = options_of(record.settings, record.topics)
        state.topics_ever.update(record.topics.items())
        state.audit_key = state.audit_key or record.audit_key
        state.activation = state.offset
        for name, segment in state.segments.items():
            if first or state.target_of(name) != before.get(name):
                # What was gathered against another target says nothing of this one.
                segment.restart, segment.restart_at_ms = state.offset, record.at_ms
                segment.episode = None
            if segment.alarm:
                segment.alarm_holds = record.settings.alarm_holds(segment.alarm_holds)
            if not record.settings.relearn and segment.episode:
                segment.episode = segment.episode if segment.episode.cause == "operator" else None
        open_repairs(state, record)

    return change


def publish(state: ControlState, record: records.Publish) -> Change:
    policy = records.params_in(record)
    if record.only_if_new and policy.fingerprint in state.history:
        raise NoEffect(f"{policy.fingerprint} has been in the control log before")
    if _is_in_force(state, policy):
        raise NoEffect(f"{policy.fingerprint} is already in force")
    return _replace_policy(state, record, policy, "published")


def rollback(state: ControlState, record: records.Rollback) -> Change:
    models = list(state.in_force) if record.model is None else [state.model_in_force(record.model)]
    if record.to is None and len(models) > 1:
        raise UserError(f"the models {listed(models)} are in force: name one with --model")
    policy = state.history.earlier(record.to, *models[:1])
    if record.model is not None and [policy.model or ""] != models:
        raise UserError(f"{policy.fingerprint} is for {describe_model(policy.model or '')}")
    if _is_in_force(state, policy):
        raise UserError(f"{policy.fingerprint} is already in force")
    return _replace_policy(state, record, policy, "rolled_back")


def retire(state: ControlState, record: records.Retire) -> Change:
    model = state.model_in_force(record.model)
    if state.models is None or len(state.in_force) == 1:
        raise UserError("these are the only params in force. To hold every case, use `hold`")
    policy, models = state.in_force[model], state.models.without(model)
    return _replacing(state, record, models, policy, "retired")


def _replace_policy(
    state: ControlState, record: records.Record, policy: Policy, origin: Origin
) -> Change:
    if fault := unfit(policy, state.settings):
        raise UserError(fault)
    models = after_publishing(state.models if state.in_force else None, policy, state.settings)
    return _replacing(state, record, models, policy, origin)


def _replacing(
    state: ControlState, record: records.Record, models: Models, policy: Policy, origin: Origin
) -> Change:
    def change() -> None:
        replace_params(state, record, models, policy.model or "")
        state.history.add(policy, state.offset, record, origin)
        open_repairs(state, record)

    return change


def _is_in_force(state: ControlState, policy: Policy) -> bool:
    return any(each.fingerprint == policy.fingerprint for each in state.in_force.values())


def hold(state: ControlState, record: records.Hold) -> Change:
    named_segments(state, record.segment)
    if held := state.operator_holds.get(record.segment):
        raise NoEffect(f"already held by {held.by}")

    def change() -> None:
        state.operator_holds[record.segment] = record
        state.activation = state.offset

    return change


def resume(state: ControlState, record: records.Resume) -> Change:
    alarmed = [segment for segment in named_segments(state, record.segment) if segment.alarm]
    if record.segment is not None and None in state.operator_holds:
        raise UserError("the hold covers every segment: resume without naming one")
    lifted = [name for name in state.operator_holds if record.segment in (None, name)]
    if not lifted and not alarmed:
        raise NoEffect("there is no hold to lift and no alarm to clear")

    def change() -> None:
        state.activation = state.offset
        for name in lifted:
            del state.operator_holds[name]
        # Whoever ends a maintenance hold may not know of an alarm, so that takes its own resume.
        if not lifted:
            for segment in alarmed:
                segment.start_afresh(state.offset, record.at_ms)

    return change


def skip(state: ControlState, record: records.Skip) -> Change:
    raise NoEffect(f"record {record.offset} holds nothing")


def retire_source(state: ControlState, record: records.RetireSource) -> Change:
    return lambda: state.retired_sources.update({record.source: record.at_ms})
