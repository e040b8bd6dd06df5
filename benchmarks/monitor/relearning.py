"""How often an episode ever promotes params whose true error rate is above the target.

From the checkout: python -m benchmarks.monitor.relearning
"""

import numpy as np

from benchmarks.monitor.table import header, row
from tests.support.episodes import WORLDS

HISTORIES = 200
CASES = 16_000


def main():
    header(
        f"{HISTORIES} histories of {CASES:,} cases each, against a 5% target",
        *("Process", "Episodes", "Promoted something", "Promoted above the target"),
    )
    for name, world in WORLDS.items():
        episodes = [rates for seed in range(HISTORIES) for rates in world.episodes(seed, CASES)]
        promoted = np.mean([bool(rates) for rates in episodes])
        bad = np.mean([max(rates, default=0) > 0.05 for rates in episodes])
        row(name, len(episodes), f"{promoted:.1%}", f"{bad:.1%}")


if __name__ == "__main__":
    main()
