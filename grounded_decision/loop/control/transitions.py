"""What each control record does to the state. `RULES`, at the end, is the table.

A rule first checks its record and raises if it cannot take effect. It then returns the change,
unapplied, so that the command line can ask the same question before it writes.
"""

from collections.abc import Callable
from typing import Any

from grounded_decision.errors import UserError
from grounded_decision.loop.control.changes import options_of
from grounded_decision.loop.control.lifecycle import Cause, Episode, Segment
from grounded_decision.loop.control.options import unfit
from grounded_decision.loop.control.replacing import (
    after_publishing,
    cold_params,
    put_in_force,
    replace_params,
)
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.control.versions import Origin, full_fingerprint
from grounded_decision.loop.records import control as records
from grounded_decision.policy.models import Models, describe_model
from grounded_decision.policy.params import LearnedParameters
from grounded_decision.policy.policy import Policy
from grounded_decision.wording import listed

Change = Callable[[], None]


class NoEffect(UserError):
    """A repeat, or the loser of a race: harmless, so not reported as refused."""


def _configure(state: ControlState, record: records.Configure) -> Change:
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
        _open_repairs(state, record)

    return change


def _publish(state: ControlState, record: records.Publish) -> Change:
    policy = Policy.from_json(bytes(record.params))
    if record.only_if_new and policy.fingerprint in state.history:
        raise NoEffect(f"{policy.fingerprint} has been in the control log before")
    if _is_in_force(state, policy):
        raise NoEffect(f"{policy.fingerprint} is already in force")
    return _replace_policy(state, record, policy, "published")


def _rollback(state: ControlState, record: records.Rollback) -> Change:
    models = list(state.in_force) if record.model is None else [state.model_in_force(record.model)]
    if record.to is None and len(models) > 1:
        raise UserError(f"the models {listed(models)} are in force: name one with --model")
    policy = state.history.earlier(record.to, *models[:1])
    if record.model is not None and [policy.model or ""] != models:
        raise UserError(f"{policy.fingerprint} is for {describe_model(policy.model or '')}")
    if _is_in_force(state, policy):
        raise UserError(f"{policy.fingerprint} is already in force")
    return _replace_policy(state, record, policy, "rolled_back")


def _retire(state: ControlState, record: records.Retire) -> Change:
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
        _open_repairs(state, record)

    return change


def _is_in_force(state: ControlState, policy: Policy) -> bool:
    return any(each.fingerprint == policy.fingerprint for each in state.in_force.values())


def _approve(state: ControlState, record: records.Approve) -> Change:
    waiting = [
        (segment, segment.episode, *segment.episode.candidate)
        for segment in _named(state, record.segment)
        if segment.episode and segment.episode.candidate
    ]
    if not waiting:
        raise UserError("no candidate awaits approval")
    if record.fingerprint is not None:
        wanted = full_fingerprint(record.fingerprint)
        waiting = [entry for entry in waiting if entry[3].fingerprint == wanted]
        if not waiting:
            raise UserError(f"{wanted} does not await approval: see `params list`")

    def change() -> None:
        for segment, episode, candidate, learned in waiting:
            _promote(state, segment, episode, candidate, learned, record)

    return change


def _hold(state: ControlState, record: records.Hold) -> Change:
    _named(state, record.segment)
    if held := state.operator_holds.get(record.segment):
        raise NoEffect(f"already held by {held.by}")

    def change() -> None:
        state.operator_holds[record.segment] = record
        state.activation = state.offset

    return change


def _resume(state: ControlState, record: records.Resume) -> Change:
    alarmed = [segment for segment in _named(state, record.segment) if segment.alarm]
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


def _skip(state: ControlState, record: records.Skip) -> Change:
    raise NoEffect(f"record {record.offset} holds nothing")


def _relearn(state: ControlState, record: records.Relearn) -> Change:
    segments = _named(state, record.segment)
    if state.target is None:
        raise UserError("there is no target to learn for: run with --max-risk, or publish params")

    def change() -> None:
        for segment in segments:
            _open(state, segment, record, "operator")

    return change


def _retire_source(state: ControlState, record: records.RetireSource) -> Change:
    return lambda: state.retired_sources.update({record.source: record.at_ms})


def _alarm(state: ControlState, record: records.Alarm) -> Change:
    segment = _current(state, record)
    if segment.alarm or record.based_on < segment.restart:
        raise NoEffect("the alarm is a repeat")

    def change() -> None:
        segment.alarm, segment.episode = record, None
        segment.alarm_holds = state.settings is None or state.settings.alarm_holds()
        in_force = state.params_of(segment.name)
        segment.refuted = {m: each.fingerprint for m, each in in_force.items() if each.certified}
        segment.barrier = state.activation = state.offset
        segment.alarms += 1
        state.alarms += 1
        _open_repairs(state, record)

    return change


def _repaid(state: ControlState, record: records.Repaid) -> Change:
    segment = _current(state, record)
    if segment.alarm is None or segment.alarm_holds:
        raise NoEffect("there is no alarm that steering can clear")

    def change() -> None:
        state.activation = state.offset
        segment.start_afresh(state.offset, record.at_ms)

    return change


def _episode_opened(state: ControlState, record: records.EpisodeOpened) -> Change:
    segment, settings = _current(state, record), state.settings
    episode = segment.episode
    if settings is None:
        cause = None
    elif record.why == "stale_sample":
        cause = episode.cause if episode and episode.offset <= record.based_on else None
    elif record.why == "spare_budget":
        cause = record.why if settings.relearn and episode is None else None
    else:
        is_due = segment.due_for_schedule(settings.relearn_every_ms, record.at_ms)
        cause = record.why if is_due else None
    if cause is None:
        raise NoEffect("no episode is due")
    return lambda: _open(state, segment, record, cause)


def _attempt_started(state: ControlState, record: records.AttemptStarted) -> Change:
    episode = _episode(state, record)
    if episode.running or record.number <= episode.last_number:
        raise NoEffect("this attempt, or another, has already started")

    def change() -> None:
        episode.running, episode.last_number = record, record.number

    return change


def _attempt_finished(state: ControlState, record: records.AttemptFinished) -> Change:
    episode = _running(state, record)

    def change() -> None:
        episode.running, episode.last_failure = None, record
        state.segments[record.segment].attempts[record.result] += 1

    return change


def _attempt_certified(state: ControlState, record: records.Certified) -> Change:
    episode, segment = _running(state, record), state.segments[record.segment]
    if episode.running and episode.running.data_fingerprint != record.data_fingerprint:
        raise NoEffect("the result is of other data than the attempt that was logged")
    learned = Policy.from_json(bytes(record.params)).segments.get("")
    if learned is None or not learned.certified:
        raise UserError("re-learned params that are not certified cannot take effect")
    _with_segment(state, segment.name, learned)

    def change() -> None:
        episode.running = episode.last_failure = None
        if isinstance(record, records.Candidate):
            episode.candidate = (record, learned)
            segment.attempts["candidate"] += 1
        else:
            _promote(state, segment, episode, record, learned, record)
            segment.attempts["promoted"] += 1

    return change


def _with_segment(state: ControlState, name: str, learned: LearnedParameters) -> Policy:
    if state.models is None:
        return Policy.of(learned)
    if (policy := state.models.policies.get(learned.model or "")) is None:
        raise UserError(f"no params for {describe_model(learned.model or '')} are in force")
    if learned.weight_by != policy.weight_by:
        raise UserError("re-learned params must weigh cases as those that they replace do")
    policy = policy.with_segment(name, learned)
    # It would stop an app that is acting.
    if not state.unfit and (fault := unfit(policy, state.settings)):
        raise UserError(fault)
    return policy


def _promote(
    state: ControlState,
    segment: Segment,
    episode: Episode,
    result: records.Certified,
    learned: LearnedParameters,
    record: records.Record,
) -> None:
    """The episode stays open: its later, larger samples may widen what is acted on."""
    policy, model = _with_segment(state, segment.name, learned), learned.model or ""
    put_in_force(state, state.models.with_policy(policy) if state.models else Models.of(policy))
    episode.candidate = None
    # The model is the same, so what is known of each rung stays true of the same scores.
    if _ranks(learned) > 4 * _ranks(segment.ranked_by.get(model)):
        segment.ranked_by[model] = learned
    segment.note_repair(state.params_of(segment.name), state.offset, record.at_ms)
    segment.promotions += 1
    state.promotions += 1
    state.history.add(
        policy,
        state.offset,
        record,
        "promoted" if record is result else "approved",
        segment.name,
        (result.act_rate, result.incumbent_act_rate),
    )


def _ranks(learned: LearnedParameters | None) -> int:
    return max(map(len, learned.calibration_scores.values()), default=0) if learned else 0


def _open(state: ControlState, segment: Segment, record: records.Record, cause: Cause) -> None:
    segment.episode = Episode(state.offset, record.at_ms, cause)
    state.activation = state.offset


def _open_repairs(state: ControlState, record: records.Record) -> None:
    """Open an episode for each segment that has alarmed, or cannot act without one."""
    if state.settings and state.settings.relearn and state.target:
        for segment in state.segments.values():
            if segment.episode is None and (segment.alarm or state.needs_params(segment)):
                _open(state, segment, record, "alarm" if segment.alarm else "cold_start")


def _named(state: ControlState, name: str | None) -> list[Segment]:
    if name is None:
        return list(state.segments.values())
    if name not in state.segments:
        known = ", ".join(map(repr, state.segments))
        segmented = state.models and state.models.newest.segment_by
        raise UserError(
            f"there is no segment {name!r}: "
            + (f"the params have {known}" if segmented else "the params have no segments")
        )
    return [state.segments[name]]


def _current(state: ControlState, record: records.MonitorRecord) -> Segment:
    segment = state.segments.get(record.segment)
    if segment is None or record.based_on < segment.barrier:
        raise NoEffect("an operator's record or an alarm came first")
    return segment


def _episode(state: ControlState, record: records.AttemptRecord) -> Episode:
    episode = _current(state, record).episode
    if episode is None or episode.offset != record.episode:
        raise NoEffect("its episode has closed")
    return episode


def _running(state: ControlState, record: records.AttemptRecord) -> Episode:
    episode = _episode(state, record)
    if episode.running is None or episode.running.number != record.number:
        raise NoEffect("this attempt is not running")
    return episode


RULES: dict[type[records.Record], Callable[[ControlState, Any], Change]] = {
    records.Configure: _configure,
    records.Publish: _publish,
    records.Rollback: _rollback,
    records.Retire: _retire,
    records.Approve: _approve,
    records.Hold: _hold,
    records.Resume: _resume,
    records.Skip: _skip,
    records.Relearn: _relearn,
    records.RetireSource: _retire_source,
    records.Alarm: _alarm,
    records.Repaid: _repaid,
    records.EpisodeOpened: _episode_opened,
    records.AttemptStarted: _attempt_started,
    records.AttemptFinished: _attempt_finished,
    records.Promotion: _attempt_certified,
    records.Candidate: _attempt_certified,
}
