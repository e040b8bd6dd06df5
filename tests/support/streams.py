"""Simulated streams of outcomes, played into the real monitor. Tests and benchmarks share them."""

import math
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from grounded_decision.explain.status import explained
from grounded_decision.loop.monitor.monitor import Monitor
from grounded_decision.loop.records.counts import COUNTS, Kind, Label, Progress
from grounded_decision.loop.records.settings import DAY_MS, HOUR_MS, YEAR_MS
from tests.support.control_log import START_MS, ControlLog, policy

TARGET = 0.05
_PARAMS = policy(max_risk=TARGET)


def counts(cohort, activation, segment=0, kind=Kind.ACTED, right=0, wrong=0, missing=0):
    rows = np.zeros(np.size(cohort), COUNTS)
    rows["cohort"], rows["activation"], rows["segment"] = cohort, activation, segment
    for label, cases in ((Label.RIGHT, right), (Label.WRONG, wrong), (Label.MISSING, missing)):
        rows["cases"][:, kind, label] = rows["weights"][:, kind, label] = cases
    return rows


def add_counts(rows, others):
    for column in ("cases", "weights"):
        rows[column] += others[column]


class Watched:
    """A monitor of one partition, with its control log."""

    def __init__(self, params=_PARAMS, **settings):
        self.log, self.monitor = ControlLog(params, **settings), Monitor(1)
        self.control = self.log.state
        self.settings = self.control.settings
        self._next = 1
        self.sources = {}

    def cohorts(self, count):
        """The next cohorts in a row."""
        size = self.settings.cohort_ms
        self._next += count
        return (START_MS // size + np.arange(self._next - count, self._next)) * size

    def report(self, cohort, settled_through=None, **cases):
        """Give the monitor these counts, and return the records that it proposes."""
        progress = None
        if settled_through is not None:
            now_ms = self.log.now_ms = int(settled_through) + self.settings.outcome_window_ms
            progress = Progress(int(settled_through), now_ms, now_ms, sources=self.sources)
        cases.setdefault("activation", self.control.activation)
        self.monitor.update(0, counts(cohort, **cases), progress)
        return self.monitor.step(self.control, self.log.now_ms)

    def settle(self, count=1, **cases):
        """Report the next cohorts as settled, and log what the monitor proposes."""
        cohort = self.cohorts(count)
        for record in self.report(cohort, cohort[-1], **cases):
            self.log.append(record)

    @property
    def status(self):
        return explained(self.monitor.status(self.control, self.log.now_ms), self.control)

    @property
    def segment(self):
        return self.status.segments[0]


def year_alarms(rng, per_day, rate=TARGET, window_ms=60 * DAY_MS, ring=(1,), **settings):
    """Whether a year of outcomes alarms.

    They come in rings that share one outcome: `ring` is its cases in each cohort in a row.
    """
    watched = Watched(outcome_window_ms=window_ms, **settings)
    cohort_ms = watched.settings.cohort_ms
    rings = rng.poisson(per_day / sum(ring) * cohort_ms / DAY_MS, YEAR_MS // cohort_ms)
    wrong = rng.binomial(rings, rate)
    right, wrong = np.convolve(rings - wrong, ring), np.convolve(wrong, ring)
    # With every outcome in, open cohorts get the same test as settled ones, and cost far less.
    return bool(watched.report(watched.cohorts(len(wrong)), right=right, wrong=wrong))


@dataclass
class Jump:
    """Healthy outcomes, then worse ones, as true for an error."""

    before: np.ndarray
    after: np.ndarray

    @classmethod
    def draw(cls, rng, rate, healthy=50_000, after=100_000):
        return cls(rng.random(healthy) < 0.036, rng.random(after) < rate)

    def outcomes_to_alarm(self, rng, per_day, most=8192):
        """With prompt outcomes and a one-day window.

        Bisection finds a moment at which the monitor alarms, which is at or after the first.
        """
        watched = Watched()
        wrong = np.concatenate((self.before, self.after[:most]))
        times = START_MS + rng.exponential(DAY_MS / per_day, len(wrong)).cumsum().astype(np.int64)
        size = watched.settings.cohort_ms
        cohort, index = np.unique((times // size + 1) * size, return_inverse=True)

        def alarms(seen, first, settled_through=None):
            trials = np.bincount(index[:seen], minlength=len(cohort))[first:]
            errors = np.bincount(index[:seen], wrong[:seen], len(cohort))[first:]
            cases = {"right": trials - errors, "wrong": errors}
            return bool(watched.report(cohort[first:], settled_through, **cases))

        healthy = len(self.before)
        alarms(healthy, 0, times[healthy] - DAY_MS - size)
        return bisect_left(range(most), True, key=lambda n: alarms(healthy + n, index[healthy]))

    def outcomes_to_cusum_alarm(self, rate, threshold):
        sums = np.where(np.concatenate((self.before, self.after)), *_log_ratios(rate)).cumsum()
        statistic = sums - np.minimum(np.minimum.accumulate(sums), 0)
        return int(np.argmax(statistic[len(self.before) :] >= threshold)) + 1


def _log_ratios(rate):
    return math.log(rate / TARGET), math.log((1 - rate) / (1 - TARGET))


def cusum_threshold(rng, rate, outcomes_between_false_alarms, walks=20_000):
    """The threshold at which a CUSUM told the new rate has this mean run length at the target.

    That length is the mean length of an excursion from zero over the chance that one reaches the
    threshold. The chance is tiny, so it is estimated from walks at the new rate, reweighted.
    """

    def excursions(true_rate, threshold):
        position, steps, ends = np.zeros(walks), 0, []
        while len(position):
            position += np.where(rng.random(len(position)) < true_rate, *_log_ratios(rate))
            steps += len(position)
            ends.append(position[position >= threshold])
            position = position[(position > 0) & (position < threshold)]
        return steps / walks, np.exp(-np.concatenate(ends)).sum() / walks

    trial = 10.0
    run_length = excursions(TARGET, trial)[0] / excursions(rate, trial)[1]
    return trial + math.log(outcomes_between_false_alarms / run_length)


def delayed_stream(rng, rates, error_delay_days, right_delay_days, per_day=1000, window_days=30):
    """Yields the segment's status at the end of each day, whose true error rate is in `rates`.

    A delay is the median of a log-normal, cut off at the window. Zero means prompt.
    """
    watched = Watched(outcome_window_ms=window_days * DAY_MS, on_alarm="continue", relearn=False)
    size, days = watched.settings.cohort_ms, len(rates)
    times = np.sort(rng.integers(0, days * DAY_MS, days * per_day))
    wrong = rng.random(len(times)) < np.asarray(rates)[times // DAY_MS]
    delay = np.where(wrong, error_delay_days, right_delay_days) * rng.lognormal(0, 0.8, len(times))
    arrival = times + np.minimum(delay * DAY_MS, window_days * DAY_MS - HOUR_MS)
    cohort, index = np.unique(((START_MS + times) // size + 1) * size, return_inverse=True)
    for now in range(DAY_MS, (days + 1) * DAY_MS, DAY_MS):
        arrived = arrival < now
        cases = {
            name: np.bincount(index[rows], minlength=len(cohort))
            for name, rows in (
                ("right", arrived & ~wrong),
                ("wrong", arrived & wrong),
                ("missing", (times < now) & ~arrived),
            )
        }
        settled_through = START_MS + now - window_days * DAY_MS
        for record in watched.report(cohort, settled_through, activation=1, **cases):
            watched.log.append(record)
        yield watched.segment


def days_to_alarm(rng):
    """After a jump from 3.6% to 10%, with errors a median 6 days late. 99 stands for never."""
    stream = delayed_stream(rng, [0.036] * 35 + [0.1] * 45, error_delay_days=6, right_delay_days=0)
    return next((day - 34 for day, segment in enumerate(stream) if segment.alarms), 99)
