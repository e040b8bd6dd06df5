"""Drives the worker's own decider, join, monitor and re-learning job, one batch at a time.

Before each batch the loop learns all that had arrived by the batch's first case, and nothing more.
"""

from collections.abc import Callable
from itertools import pairwise

import msgspec
import numpy as np

from grounded_decision.cases.spelling import spell_name
from grounded_decision.cases.table import History
from grounded_decision.errors import UserError
from grounded_decision.loop.control import fold
from grounded_decision.loop.control.options import check_silent_actions, unknown_silent_actions
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.decide.decider import Decider
from grounded_decision.loop.join import Join, MemoryStore
from grounded_decision.loop.join.store import SLICE_PREFIX, Changes
from grounded_decision.loop.monitor.monitor import Monitor
from grounded_decision.loop.records.control import (
    AnyRecord,
    Approve,
    Candidate,
    Configure,
    Publish,
    encode_record,
)
from grounded_decision.loop.records.ledger import Entry, Life, Outcomes, Watermark, cohort_of
from grounded_decision.loop.records.settings import Settings
from grounded_decision.loop.relearn import steps
from grounded_decision.policy.models import Models, Params
from grounded_decision.replay.result import Bounds, Replay
from grounded_decision.replay.schedule import Schedule
from grounded_decision.replay.settled import SettledCases
from grounded_decision.wording import listed

MOST_STEPS = 2000
# How many times the bounds are noted for a report.
CHART_POINTS = 300


def check_start(settings: Settings, policy: Params | None) -> None:
    if policy is None and settings.max_risk is None:
        raise UserError("Give --params, or --max-risk to start without any.")
    check_silent_actions(settings, policy)


def replay(
    history: History,
    settings: Settings,
    policy: Params | None = None,
    *,
    outcome_delay_ms: int | None = None,
    held_outcomes: bool = True,
    with_bounds: bool = False,
    steps: int | None = None,
    progress: Callable[[int], None] = lambda _cases: None,
) -> Replay:
    """Without a `policy` it is a cold start. Without a delay, outcomes come at `outcome_at`.

    With `held_outcomes` off, the loop never hears what became of a held case, unless it is audited.
    """
    check_start(settings, policy)
    proposed = history.cases.actions.names
    if policy is None and (fault := unknown_silent_actions(settings, proposed, "the history")):
        raise UserError(fault)
    by_action = settings.max_risk if isinstance(settings.max_risk, dict) else {}
    if unknown := [a for a in by_action if not policy and spell_name(a, proposed) not in proposed]:
        raise UserError(
            f"--max-risk names {listed(unknown)}, but the history's actions are {listed(proposed)}."
        )
    steps = steps or _steps(len(history), len(policy.segments if policy else by_action) or 1)
    schedule = Schedule.of(history, settings, outcome_delay_ms, steps)
    times = schedule.history.timestamp_ms
    loop = _Loop(schedule, settings, held_outcomes)
    loop.start(policy, int(times[0]))
    bounds = []
    every = -(-len(schedule.edges) // CHART_POINTS)
    for step, (start, end) in enumerate(pairwise(schedule.edges.tolist())):
        now_ms = int(times[start])
        records = len(loop.log)
        loop.catch_up(now_ms)
        if with_bounds and (step % every == 0 or len(loop.log) > records or end == len(times)):
            bounds.append(Bounds.of(loop.monitor.status(loop.control, now_ms)))
        loop.relearn(now_ms)
        loop.decide(start, end)
        progress(end)
    # The last outcomes may still raise an alarm. New params would have nothing left to decide.
    end_ms = int(times[-1]) + settings.outcome_window_ms + 2 * settings.cohort_ms
    loop.catch_up(end_ms)
    return Replay(
        history=schedule.history,
        settings=settings,
        initial=policy,
        control=loop.control,
        status=loop.monitor.status(loop.control, end_ms),
        log=loop.log,
        segment=loop.segment,
        reasons=loop.reasons,
        late_outcomes=int(schedule.late.sum()),
        held_outcomes=held_outcomes,
        steps=len(schedule.edges) - 1,
        bounds=bounds,
    )


def _steps(cases: int, segments: int) -> int:
    """A step costs time in each segment. At the fewest, an alarm waits for about 1% of cases."""
    steps = min(MOST_STEPS, max(10**8 // max(cases, 1), 300))
    return max(steps // segments, min(steps, 120))


class _NeverReopened(MemoryStore):
    """Keeps no slices, which a join reads back only as it starts."""

    def write(self, changes: Changes) -> None:
        for key in [key for key in changes.blocks if key.startswith(SLICE_PREFIX)]:
            del changes.blocks[key]
        super().write(changes)


class _Loop:
    def __init__(self, schedule: Schedule, settings: Settings, held_outcomes: bool) -> None:
        self._schedule, self._settings, self._held_outcomes = schedule, settings, held_outcomes
        self.control = ControlState()
        self.log: list[AnyRecord] = []
        self.monitor = Monitor(partitions=1)
        self._decider = Decider(self.control)
        self._join = Join(_NeverReopened())
        self._ledger: list[Entry] = []
        self._arrived = 0
        count = len(schedule.history)
        self._ids = np.empty(count, object)
        self._reported = np.ones(count, bool)
        self.segment, self.reasons = np.zeros(count, np.int16), np.zeros(count, np.uint16)
        self._settled = SettledCases()

    def start(self, params: Params | None, now_ms: int) -> None:
        self._append(
            Configure(
                at_ms=now_ms, by="replay", settings=self._settings, audit_key="replay", topics={}
            )
        )
        for policy in Models.of(params).policies.values() if params else ():
            publish = Publish(at_ms=now_ms, by="replay", params=msgspec.Raw(policy.to_json()))
            if refusal := fold.refusal_of(self.control, publish):
                raise UserError(refusal)
            self._append(publish)

    def decide(self, start: int, end: int) -> None:
        history, rows = self._schedule.history, slice(start, end)
        times = history.timestamp_ms[rows]
        cutoffs = self.monitor.cutoffs(int(times[0]))
        decided = self._decider.decide(history.cases.take(rows), times, cutoffs=cutoffs)
        entries = decided.entries
        self._ledger.append(entries)
        self._ids[rows] = entries.case_ids
        self.segment[rows], self.reasons[rows] = entries.rows["segment"], decided.reasons
        if not self._held_outcomes:
            audited = False if decided.audit is None else decided.audit
            self._reported[rows] = (decided.reasons == 0) | audited

    def catch_up(self, now_ms: int) -> None:
        """Deliver the outcomes from before this time, settle, and let the monitor look."""
        settings, join = self._settings, self._join
        due = slice(self._arrived, int(np.searchsorted(self._schedule.arrival_ms, now_ms)))
        self._arrived = due.stop
        self._deliver_outcomes(due, late=False)
        rule = (now_ms, settings.outcome_window_ms, settings.cohort_ms)
        self._ledger += [
            Life(now_ms, now_ms, heartbeat=True),
            Watermark("evidence", [0], 1, *rule),
            Watermark("outcomes", [0], 1, *rule),
        ]
        # After the watermarks, which have settled their cohorts.
        self._deliver_outcomes(due, late=True)
        join.apply(enumerate(self._ledger, join.offset), join.offset + len(self._ledger))
        self._ledger = []
        while True:
            report = join.report()
            join.published(report)
            if report.settled:
                self._settled.add(report.settled)
            self.monitor.update(0, report.counts, report.progress, report.slices)
            if report.checkpoint.archived_through == report.checkpoint.settled_through:
                break
        for record in self.monitor.step(self.control, now_ms):
            self._append(record)

    def _deliver_outcomes(self, due: slice, late: bool) -> None:
        schedule = self._schedule
        rows, times = schedule.arrivals[due], schedule.arrival_ms[due]
        wanted = self._reported[rows] & (schedule.late[rows] == late)
        if wanted.any():
            rows, times = rows[wanted], times[wanted]
            correct = schedule.history.action_was_correct[rows]
            cohort = cohort_of(times, self._settings.cohort_ms)
            ids = self._ids[rows].tolist()
            self._ledger.append(
                Outcomes.of(ids, {}, correct=correct == 1, timestamp=times, cohort=cohort)
            )

    def relearn(self, now_ms: int) -> None:
        for attempt in self.monitor.due_attempts(self.control):
            sample = self._settled.sample(attempt)
            self._append(steps.started_record(attempt, sample, self.control, now_ms))
            result = steps.run_attempt(attempt, sample)
            self._append(steps.finished_record(attempt, result, self.control, now_ms))
            if isinstance(self.log[-1], Candidate):
                self._append(Approve(at_ms=now_ms, by="replay"))

    def _append(self, record: AnyRecord) -> None:
        fold.apply(self.control, len(self.log), encode_record(record))
        self.log.append(record)
