"""The rules for episodes, for their attempts, and for putting what those learn in force."""

from grounded_decision.errors import UserError
from grounded_decision.loop.control.lifecycle import Cause, Episode, Segment
from grounded_decision.loop.control.options import unfit
from grounded_decision.loop.control.replacing import (
    put_in_force,
)
from grounded_decision.loop.control.rule import Change, NoEffect, current_segment, named_segments
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.control.versions import full_fingerprint
from grounded_decision.loop.records import control as records
from grounded_decision.policy.models import Models, describe_model
from grounded_decision.policy.params import LearnedParameters
from grounded_decision.policy.policy import Policy


def relearn(state: ControlState, record: records.Relearn) -> Change:
    segments = named_segments(state, record.segment)
    if state.target is None:
        raise UserError("there is no target to learn for: run with --max-risk, or publish params")

    def change() -> None:
        for segment in segments:
            _open(state, segment, record, "operator")

    return change


def episode_opened(state: ControlState, record: records.EpisodeOpened) -> Change:
    segment, settings = current_segment(state, record), state.settings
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


def attempt_started(state: ControlState, record: records.AttemptStarted) -> Change:
    episode = _episode(state, record)
    if episode.running or record.number <= episode.last_number:
        raise NoEffect("this attempt, or another, has already started")

    def change() -> None:
        episode.running, episode.last_number = record, record.number

    return change


def attempt_finished(state: ControlState, record: records.AttemptFinished) -> Change:
    episode = _running(state, record)

    def change() -> None:
        episode.running, episode.last_failure = None, record
        state.segments[record.segment].attempts[record.result] += 1

    return change


def attempt_certified(state: ControlState, record: records.Certified) -> Change:
    episode, segment = _running(state, record), state.segments[record.segment]
    if episode.running and episode.running.data_fingerprint != record.data_fingerprint:
        raise NoEffect("the result is of other data than the attempt that was logged")
    learned = records.params_in(record).segments.get("")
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


def approve(state: ControlState, record: records.Approve) -> Change:
    waiting = [
        (segment, segment.episode, *segment.episode.candidate)
        for segment in named_segments(state, record.segment)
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


def open_repairs(state: ControlState, record: records.Record) -> None:
    """Open an episode for each segment that has alarmed, or cannot act without one."""
    if state.settings and state.settings.relearn and state.target:
        for segment in state.segments.values():
            if segment.episode is None and (segment.alarm or state.needs_params(segment)):
                _open(state, segment, record, "alarm" if segment.alarm else "cold_start")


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
    if learned.most_scores > 4 * (old.most_scores if (old := segment.ranked_by.get(model)) else 0):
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


def _open(state: ControlState, segment: Segment, record: records.Record, cause: Cause) -> None:
    segment.episode = Episode(state.offset, record.at_ms, cause)
    state.activation = state.offset


def _episode(state: ControlState, record: records.AttemptRecord) -> Episode:
    episode = current_segment(state, record).episode
    if episode is None or episode.offset != record.episode:
        raise NoEffect("its episode has closed")
    return episode


def _running(state: ControlState, record: records.AttemptRecord) -> Episode:
    episode = _episode(state, record)
    if episode.running is None or episode.running.number != record.number:
        raise NoEffect("this attempt is not running")
    return episode
