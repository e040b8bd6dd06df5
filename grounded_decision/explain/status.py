"""The status in plain sentences: why cases are held, what is awaited, and what to do."""

from datetime import timedelta

from msgspec.structs import replace

from grounded_decision.durations import format_duration
from grounded_decision.explain.remedies import remedy
from grounded_decision.explain.steering import on_steering
from grounded_decision.loop.control.lifecycle import Segment
from grounded_decision.loop.control.options import mismatches
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.monitor.status import EpisodeStatus, SegmentStatus, Status
from grounded_decision.loop.records.counts import MAX_SOURCES, OTHER_SOURCES
from grounded_decision.wording import exact_percent, listed, moment, percent

_COMMON = 0.01


def explained(status: Status, control: ControlState) -> Status:
    """The status with its notes. `control` is the state that it was made from."""
    segments = [_explained(segment, control) for segment in status.segments]
    return replace(status, segments=segments, notes=_on_app(status, control))


def _explained(status: SegmentStatus, control: ControlState) -> SegmentStatus:
    segment, settings = control.segments[status.name], control.settings
    remedies = [remedy(fault, settings) for fault in status.label_faults] if settings else []
    notes = _on_holding(control, segment) + _on_relearning(control, segment, status.episode)
    if status.steering and settings and not status.holding:
        notes = on_steering(status.steering, settings, control.weight_by) + notes
    return replace(status, notes=notes + _on_range(status) + remedies, remedies=remedies)


def _on_range(status: SegmentStatus) -> list[str]:
    if not (status.error_rate_range and status.target):
        return []
    lowest, highest = status.error_rate_range
    if not lowest <= status.target < highest:
        return []
    note = (
        f"Missing or late outcomes leave the error rate of the last {status.trials:,} trials "
        f"anywhere from {percent(lowest, status.target)} to {percent(highest, status.target)}."
    )
    if status.risk_status == "within_target":
        note += " It is within the target only if --missing-at-random is true of them."
    if status.uncounted_error_rate:
        note += (
            f" Errors that came late or found no case are {percent(status.uncounted_error_rate)} "
            "of recent acts."
        )
    return [note]


def _on_app(status: Status, control: ControlState) -> list[str]:
    notes = []
    settings = control.settings
    if control.newer_format:
        notes.append(
            f"Everything is held: control record {control.newer_format.offset} cannot be read, "
            f"because {control.newer_format.why}."
        )
    elif control.refused and control.refused[-1].offset > control.activation:
        last = control.refused[-1]
        notes.append(f"Control record {last.offset} was refused: {last.why.rstrip('.')}.")
    if control.unfit:
        notes.append(f"Everything is held: {control.unfit}.")
    if "" in control.in_force and len(control.in_force) > 1:
        notes.append(
            "Params that name no model decide the cases of every model that has none of its own. "
            'To hold those instead, run `params retire ""`.'
        )
    if settings:
        notes += mismatches(settings, control.models)
    if status.stale:
        notes.append(f"The bounds are out of date and nothing is settling: {_stale_cause(status)}")
    if settings and settings.silence_means_correct and status.cases and not status.heartbeats:
        notes.append(
            "--silence-means-correct needs heartbeats on the outcomes topic, and none has come. "
            'Send {"heartbeat": true, "complete_through": TIME} regularly.'
        )
    if any(source.name == OTHER_SOURCES for source in status.sources):
        notes.append(
            f"Heartbeats name more than {MAX_SOURCES} sources, and the rest vouch for each other. "
            "Name a source for each feed, not each process, and retire those that are gone."
        )
    received = status.outcomes + status.late_outcomes + status.unmatched_outcomes
    if status.late_outcomes > _COMMON * received:
        notes.append(
            f"{status.late_outcomes:,} outcomes came after their cohort had settled and were not "
            "counted. Lengthen --outcome-window."
        )
    if status.unmatched_outcomes > _COMMON * received:
        notes.append(
            f"{status.unmatched_outcomes:,} outcomes matched no decision. Check that both topics "
            "spell case_id alike, and that --outcome-window is long enough."
        )
    return notes


def _stale_cause(status: Status) -> str:
    if status.stale_cause == "clock":
        ahead = format_duration(timedelta(seconds=status.clock_ahead_ms // 1000))
        return (
            f"a worker's clock is, or was, at least {ahead} ahead of the monitor's. Set the "
            "clocks right. Settling resumes by itself once the true time has caught up."
        )
    if status.stale_cause == "join":
        return "the join, or a worker that writes to it, is down or lagging, or its clock is slow."
    silent = [source.name for source in status.sources if source.silent]
    if silent and [source.name for source in status.sources] != [""]:
        unnamed = " ('' is the one that gives no name)" if "" in silent else ""
        return (
            f"every source of heartbeats must vouch, and {listed(silent)} went silent{unnamed}. "
            "Bring it back or, if it is gone for good, run `retire-source NAME`."
        )
    if status.feed_silence_ms is None:
        return "no outcome has ever arrived. Check the outcomes topic and what writes to it."
    sign = "a heartbeat" if status.heartbeats else "an outcome"
    return f"the outcome feed has gone too long without {sign}. Check what writes to it."


def _on_holding(control: ControlState, segment: Segment) -> list[str]:
    notes = []
    settings, target = control.settings, control.target_of(segment.name)
    if hold := control.operator_hold(segment.name):
        note = f" ({hold.note})" if hold.note else ""
        notes.append(
            f"Held by {hold.by} since {moment(hold.at_ms)}{note}. `resume` lifts the hold."
        )
    if segment.alarm and settings and target:
        shown = (
            f"at {moment(segment.alarm.at_ms)} the error rate was shown to be at least "
            f"{percent(segment.alarm.lower_bound, target.max_risk)}, "
            f"against a target of {exact_percent(target.max_risk)}"
        )
        if segment.alarm_holds or settings.steer == "off":
            effect = "Holding" if segment.alarm_holds else "Alarm, with --on-alarm continue"
            notes.append(
                f"{effect}: {shown}. New params end the alarm; so does "
                f"{'a second ' if hold else ''}`resume`, which keeps the params that raised it."
            )
        else:
            notes.append(
                f"Alarm: {shown}. It clears once steering has repaid those errors, or with new "
                "params."
            )
    elif target is None:
        notes.append(
            "Holding: there are no params and no target. Publish params, or run with --max-risk."
        )
    elif not control.certified(segment.name):
        notes.append("Holding: there are no certified params yet.")
    in_force = control.params_of(segment.name)
    if len(in_force) > 1 and (refuted := segment.refuted_among(in_force)):
        notes.append(f"For new params to end the alarm, replace or retire {listed(refuted)}.")
    lacking = [m for m in control.in_force if m not in in_force or not in_force[m].certified]
    if lacking and control.certified(segment.name):
        notes.append(f"Cases of {listed(lacking)} are held: it has no certified params for them.")
    return notes


def _on_relearning(
    control: ControlState, segment: Segment, status: EpisodeStatus | None
) -> list[str]:
    episode, settings = segment.episode, control.settings
    needed = control.needs_params(segment)
    if settings is None or control.target is None:
        return []
    if episode is None or status is None:
        return ["Re-learning is off. Run `relearn`, or publish params."] if needed else []
    notes = []
    if candidate := control.candidate(segment.name):
        notes.append(
            f"{candidate.fingerprint} is certified and awaits `params approve`. It acts on "
            f"{percent(candidate.act_rate or 0)} of its sample; the params in force act on "
            f"{percent(candidate.incumbent_act_rate or 0)}."
        )
        needed = False
    if status.running:
        notes.append(f"Re-learning attempt {status.attempt} is running.")
    elif status.next_attempt_cases is not None and status.cases >= status.next_attempt_cases:
        notes.append("Re-learning has enough cases, and its next attempt is starting.")
    elif status.next_attempt_cases is not None:
        window = format_duration(timedelta(milliseconds=settings.outcome_window_ms))
        aim = "Re-learning" if needed else "To see whether more can be acted on, re-learning"
        kind = "settled cases with an outcome" if settings.missing_at_random else "settled cases"
        notes.append(
            f"{aim} waits for {status.next_attempt_cases:,} {kind} decided since "
            f"{moment(episode.opened_at_ms)}. It has {status.cases:,}, and "
            f"{status.pending_cases:,} more are inside their {window} outcome window."
            + (" Held cases need outcomes too." if needed else "")
        )
    if needed and (failure := episode.last_failure):
        notes.append(f"Attempt {failure.number} did not succeed: {failure.detail}")
    return notes
