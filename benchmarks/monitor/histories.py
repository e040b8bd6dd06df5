"""The closed loop on real histories: params from the first 3,000 cases, outcomes 23 hours late.

From the checkout: python -m benchmarks.monitor.histories
"""

import numpy as np

from benchmarks.monitor.table import header, row
from tests.support.episodes import SHARED_HISTORIES, replay_after_learning

SEEDS = 10


def spread(values, form):
    low, high = format(min(values), form), format(max(values), form)
    return low if low == high else f"{np.mean(values):{form}} ({low} to {high})"


def main():
    if not SHARED_HISTORIES.is_dir():
        raise SystemExit(f"The histories are not in {SHARED_HISTORIES}.")
    header(
        f"Mean and range over {SEEDS} seeds",
        *("History, target", "Frozen: error rate", "Frozen: act rate"),
        *("Closed loop: error rate", "Closed loop: act rate", "Alarms"),
    )
    for name, target in (("bitcoin_alpha", 0.05), ("tolokers", 0.1)):
        runs = [replay_after_learning(name, target, seed).summary for seed in range(SEEDS)]
        row(
            f"`{name}`, {target:.0%}",
            spread([run.frozen.error_rate for run in runs], ".1%"),
            spread([run.frozen.act_rate for run in runs], ".1%"),
            spread([run.error_rate for run in runs], ".1%"),
            spread([run.act_rate for run in runs], ".1%"),
            spread([run.alarms for run in runs], ".2g"),
        )


if __name__ == "__main__":
    main()
