"""Act rate and error rate on streams that drift, through `replay` with default options.

From the checkout: python -m benchmarks.steering.drifts [SEEDS]
"""

import sys
from collections import defaultdict

import numpy as np

from benchmarks.monitor.table import header, row
from benchmarks.steering.rolling_risk import rolling_risk
from tests.support.drift import DRIFTS, real
from tests.support.episodes import SHARED_HISTORIES

# `replay` itself takes up to 2,000 steps. Fewer make every reaction a little later.
STEPS = 400
# Holding everything varies little with the seed, and its re-learning is slow.
SEEDS_FOR_OFF = 2
REAL = ("bitcoin_alpha", "bitcoin_alpha, graph evidence", "flights")


def measure(name, seed):
    """By column, the act rate and the error rate as a multiple of the target."""
    if name in DRIFTS:
        stream = DRIFTS[name].draw(seed)
    else:
        stream = real(name.split(",")[0], seed, graph_evidence="graph" in name)
    steered = stream.replay(True, STEPS)
    best = steered.summary.segments[0].best_fixed_cutoff
    acted = {
        "Best fixed": stream.scores <= best,
        "Frozen": steered.frozen_acted,
        "Rolling risk": rolling_risk(stream, steered.frozen_acted, STEPS),
        "Steering": steered.acted,
        "Steering, acts only": stream.replay(False, STEPS).acted,
    }
    if seed < SEEDS_FOR_OFF:
        acted["`--steer off`"] = stream.replay(True, STEPS, steer="off").acted
        acted["`--steer off`, acts only"] = stream.replay(False, STEPS, steer="off").acted
    return {column: stream.rates(each) for column, each in acted.items()}


def print_table(runs_by_name):
    for place, (name, runs) in enumerate(runs_by_name.items()):
        columns = defaultdict(list)
        for run in runs:
            for column, rates in run.items():
                columns[column].append(rates)
        if not place:
            title = f"Means of {len(runs)} seeds: act rate, errors / target (the worst seed's)"
            header(title, "Stream", *columns)
        row(f"`{name}`", *(_cell(*np.transpose(rates)) for rates in columns.values()))


def _cell(act_rates, errors):
    return f"{act_rates.mean():.1%}, {errors.mean():.2f} ({errors.max():.2f})"


def main():
    seeds = range(int(sys.argv[1]) if len(sys.argv) > 1 else 10)
    names = [*(REAL if SHARED_HISTORIES.is_dir() else ()), *DRIFTS]
    print_table({name: [measure(name, seed) for seed in seeds] for name in names})


if __name__ == "__main__":
    main()
