"""Steers traffic too heavy to replay case by case, by drawing the join's counts directly."""

import math
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from grounded_decision.loop.monitor.monitor import Monitor
from grounded_decision.loop.records import counts as layout
from grounded_decision.loop.records.counts import Kind, Label, Progress, SliceCounts
from grounded_decision.loop.records.cutoffs import Cutoff
from grounded_decision.loop.records.settings import DAY_MS
from grounded_decision.loop.steer.rungs import RUNGS, ladders_of
from tests.support.control_log import START_MS, ControlLog, policy

NO_COUNTS = np.zeros(0, layout.COUNTS)
SILENT = Kind.ACTED_SILENCE_IS_CORRECT


@dataclass(frozen=True)
class Steered:
    """By cohort. The errors are those to be expected of its acts."""

    days: np.ndarray
    cases: np.ndarray
    acts: np.ndarray
    errors: np.ndarray
    monitor: Monitor
    log: ControlLog
    # As they were last reported.
    slices: list[SliceCounts]

    def act_rate(self, first=0, last=math.inf):
        rows = (self.days >= first) & (self.days < last)
        return self.acts[rows].sum() / self.cases[rows].sum()

    @property
    def error_rate(self):
        return self.errors.sum() / self.acts.sum()


def slice_counts(end, activation, dense, segment=0):
    cells = np.zeros(np.count_nonzero(dense), layout.CELL)
    cells["cell"], cells["count"] = dense.nonzero()[0], dense[dense != 0]
    return SliceCounts(int(end), activation, segment, cells.tobytes())


def steer_counts(drift, params, seed=0, looks=400, **options):
    """Only errors of acts are reported, and each day's peak has three times its trough's cases."""
    rng, window_ms = np.random.default_rng(seed), drift.window * DAY_MS
    log = ControlLog(
        params, window_ms, steer="tighten", silence_means_correct=("allow",), **options
    )
    control, monitor = log.state, Monitor(1)
    cohort_ms, slice_ms = control.settings.cohort_ms, control.settings.slice_ms
    starts = (START_MS // cohort_ms + np.arange(drift.days * DAY_MS // cohort_ms)) * cohort_ms
    days, slice_of = (starts - starts[0]) / DAY_MS, starts // slice_ms - starts[0] // slice_ms
    ends = (starts[0] // slice_ms + 1 + np.arange(slice_of[-1] + 1)) * slice_ms
    cases = rng.poisson(drift.per_day * cohort_ms / DAY_MS * (1 + np.sin(2 * np.pi * days) / 2))

    ladder = ladders_of(control)[""][""]
    edges = np.concatenate(([0], ladder.edges, [1])).clip(max=ladder.certified)
    shares = np.append(np.diff(edges), 1 - ladder.certified)
    chance = drift.chance((edges[1:] + edges[:-1]) / 2, days[:, None]) * drift.target / 0.05
    chance = np.broadcast_to(chance, (len(starts), RUNGS))
    reported = _reported_by_age(drift, cohort_ms, len(starts))
    dense = np.zeros((len(ends), layout.CELLS), np.int64)
    by_rung = dense[:, : layout.HEADS_AT].reshape(len(ends), RUNGS + 1, -1, len(Label))
    acts, errors = np.zeros((2, len(starts), RUNGS))

    cutoff, before = Cutoff(), 0
    for now in np.unique(np.linspace(0, len(starts), looks + 1).astype(int))[1:]:
        new = slice(before, now)
        drawn = rng.multinomial(cases[new], shares)
        acted = rng.binomial(
            drawn[:, :-1], np.where(np.arange(RUNGS) < cutoff.rungs, 1, cutoff.probe_rate)
        )
        acts[new], errors[new] = acted, acted * chance[new]
        np.add.at(dense[:, layout.HEADS_AT : layout.DELAYS_AT], slice_of[new], drawn)
        drawn[:, :-1] -= acted
        np.add.at(by_rung[:, :, Kind.HELD, Label.MISSING], slice_of[new], drawn)
        np.add.at(by_rung[:, :-1, SILENT, Label.MISSING], slice_of[new], acted)

        # Errors that arrive in each of the new cohorts, by the cohort that they are about.
        rows = np.arange(max(before - window_ms // cohort_ms, 0), now)
        ages = np.arange(before, now)[:, None] - rows
        came = rng.poisson(errors[rows].sum(axis=1) * reported[ages.clip(0)] * (ages >= 0))
        bins = layout.DELAYS_AT + layout.delay_bins(ages * cohort_ms, window_ms)
        np.add.at(dense, (slice_of[rows], bins), came)
        rows, came = rows[came.any(axis=0)], came.sum(axis=0)[came.any(axis=0)]
        wrong = rng.multinomial(came, errors[rows] / errors[rows].sum(axis=1, keepdims=True))
        np.add.at(by_rung[:, :-1, SILENT, Label.WRONG], slice_of[rows], wrong)
        np.add.at(by_rung[:, :-1, SILENT, Label.MISSING], slice_of[rows], -wrong)

        log.now_ms = now_ms = int(starts[now - 1]) + cohort_ms
        changed = np.union1d(slice_of[rows], slice_of[new])
        slices = [slice_counts(ends[row], control.activation, dense[row]) for row in changed]
        progress = Progress(now_ms - window_ms - cohort_ms, now_ms, now_ms, heartbeats=True)
        monitor.update(0, NO_COUNTS, progress, slices)
        monitor.step(control, now_ms)
        cutoff, before = monitor.cutoffs(now_ms).segments[""], now
    slices = [
        slice_counts(end, control.activation, row) for end, row in zip(ends, dense, strict=True)
    ]
    return Steered(days, cases, acts.sum(axis=1), errors.sum(axis=1), monitor, log, slices)


def _reported_by_age(drift, cohort_ms, ages):
    """The share of a cohort's errors that arrives so many cohorts later."""
    rng, count = np.random.default_rng(0), 10**6
    delays = drift.delays(rng, count) * DAY_MS / cohort_ms + rng.random(count)
    return np.bincount(delays.astype(int), minlength=ages) / count


def busy_segments(count):
    """A monitor and its log after two outcome windows, with no cell of any slice left empty."""
    log = ControlLog(policy(*(f"segment-{n}" for n in range(count))), steer="tighten")
    rng, monitor, settings = np.random.default_rng(0), Monitor(1), log.state.settings
    ends = (
        START_MS // settings.slice_ms + np.arange(1, 2 * DAY_MS // settings.slice_ms)
    ) * settings.slice_ms
    for segment in range(count):
        cells = rng.integers(1, 10**4, (len(ends), layout.CELLS))
        slices = map(slice_counts, ends, repeat(log.state.activation), cells, repeat(segment))
        monitor.update(0, NO_COUNTS, slices=list(slices))
    log.now_ms = int(ends[-1])
    monitor.update(0, NO_COUNTS, Progress(log.now_ms - DAY_MS, log.now_ms, log.now_ms))
    monitor.step(log.state, log.now_ms)
    return monitor, log
