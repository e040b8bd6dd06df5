"""Steering where outcomes mislead, where errors are very few or very many, and in a collapse.

From the checkout: python -m benchmarks.steering.hard_cases [SEEDS]
"""

import sys
from dataclasses import replace

import numpy as np

from benchmarks.monitor.table import header, row
from grounded_decision.loop.records.control import Alarm
from tests.support.drawn_counts import steer_counts
from tests.support.drift import DOUBLING, DRIFTS, Drift, collapse

STEPS = 300
COLLAPSE_ENDS = 25


def measure(seed):
    """By row: the act rate, errors over the target, and the act rate of the worst fortnight."""
    doubles = DRIFTS["doubles"].draw(seed)
    thin, rare = Drift(720, 100, DOUBLING, 1, 30), Drift(120, 4000, DOUBLING, 1, 10, 0.001)
    heavy = replace(DRIFTS["doubles"], per_day=10**7)
    counted = steer_counts(heavy, heavy.policy(seed), seed, STEPS)
    return {
        "Reviewers miss half": _figures(doubles, doubles.replay_with_lax_reviewers(STEPS, seed)),
        "A feed of errors alone": _replayed(doubles.with_errors_alone()),
        "100 cases a day": _replayed(thin.draw(seed)),
        "A 10 bp target": _replayed(rare.draw(seed)),
        "10^7 cases a day": (
            counted.act_rate(),
            counted.error_rate / heavy.target,
            min(counted.act_rate(day, day + 14) for day in range(0, heavy.days, 14)),
        ),
    }


def _replayed(stream):
    return _figures(stream, stream.replay(False, STEPS))


def _figures(stream, result):
    fortnight = (stream.days // 14).astype(int)
    worst = (np.bincount(fortnight, result.acted) / np.bincount(fortnight)).min()
    return *stream.rates(result.acted), worst


def measure_collapse(seed):
    """Hours from the hold under `--steer off` to steering's; the probe rates; days to reopen."""
    stream = Drift(55, 1000, collapse(10.3, COLLAPSE_ENDS), 1, 30).draw(seed)
    log = stream.replay(False, 600, steer="off", relearn=False).log
    alarm_ms = next(record.at_ms for record in log if isinstance(record, Alarm))
    result = stream.replay(False, 600)
    times, days, acted = stream.history.timestamp_ms, stream.days, result.acted
    # It has closed where the next 200 cases have no more acts than probes could explain.
    ahead = np.convolve(acted, np.ones(200))[199:]
    closed = np.argmax((ahead <= 10) & (days > 10.3))
    closed += np.argmax(np.convolve(acted[closed:], np.ones(8))[7:] == 0)
    early, _, late = np.array_split(acted[closed : np.searchsorted(days, COLLAPSE_ENDS)], 3)
    daily = np.bincount(days.astype(int), acted) / np.bincount(days.astype(int))
    reopened = np.argmax(np.append(daily[COLLAPSE_ENDS:], 1) > 0.5)
    return (times[closed] - alarm_ms) / 3.6e6, early.mean(), late.mean(), reopened


def print_tables(runs, collapses):
    columns = "Act rate", "Errors / target", "Worst seed's", "Worst fortnight's act rate"
    header(f"Errors double. Means of {len(runs)} seeds", "Case", *columns)
    for name in runs[0]:
        acts, errors, worst = np.transpose([run[name] for run in runs])
        row(
            name,
            f"{acts.mean():.1%}",
            f"{errors.mean():.2f}",
            f"{errors.max():.2f}",
            f"{worst.min():.0%}",
        )
    hours, early, late, days = np.transpose(collapses)
    columns = (
        "Hours after `--steer off` holds",
        "Probes, first third",
        "Last third",
        "Days to reopen",
    )
    header("A collapse of two weeks, where only acts get outcomes", *columns)
    row(
        f"{hours.min():.1f} to {hours.max():.1f}",
        f"{early.mean():.1%}",
        f"{late.mean():.1%}",
        f"{np.median(days):.0f} ({days.min():.0f} to {days.max():.0f})",
    )


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if len(sys.argv) > 1 else 10)
    print_tables(list(map(measure, seeds)), list(map(measure_collapse, seeds)))
