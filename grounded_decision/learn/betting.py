"""Testing a weighted error rate by betting (Waudby-Smith and Ramdas, arXiv:2010.09686).

A trial's size x is its weight as a share of the cap. A bet b turns each unit of wealth into
1 + b·x·(rate - wrong), which is positive. If the true rate is `rate` or more, its mean is at most
1, and so is that of the product over independent trials. By Markov's inequality, 1 / wealth is then
a p-value, for any bet that was fixed without seeing those trials.
"""

from dataclasses import dataclass

import numpy as np

from grounded_decision.cases.table import Floats

BETS = np.array([0.95, 0.85, *(round(0.7**power, 5) for power in range(1, 19))])
# Far more than the rounding error in a sum of 10^8 of these logarithms.
TOLERANCE = 1e-4


def log_gains(sizes: Floats, bet: float | Floats, rate: float, *, wrong: bool) -> Floats:
    gains: Floats = np.log1p(sizes * (bet * (rate - wrong)))
    return gains


@dataclass(frozen=True, slots=True)
class Prospects:
    """What each of BETS is expected to win and to lose, for a unit of size. It only picks bets."""

    gain: Floats
    loss: Floats

    @classmethod
    def of(cls, sizes: Floats, chances: Floats, rate: float) -> "Prospects":
        """From trials of these sizes, whose chances of error are in these proportions."""
        gain = log_gains(sizes, BETS[:, None], rate, wrong=False).sum(axis=1)
        loss = -(chances * log_gains(sizes, BETS[:, None], rate, wrong=True)).sum(axis=1)
        return cls(gain / sizes.sum(), loss / (chances * sizes).sum())

    def bearable(self, totals: Floats, log_wealth: float) -> Floats:
        """By total size and bet, the highest error rate at which that wealth is still reached."""
        return (self.gain - log_wealth / totals[:, None]) / (self.gain + self.loss)

    def best_bets(self, totals: Floats, log_wealth: float) -> Floats:
        """For each total size, the bet that bears most errors."""
        steps, back = np.unique(np.rint(4 * np.log2(np.maximum(totals, 1))), return_inverse=True)
        bets: Floats = BETS[self.bearable(2 ** (steps / 4), log_wealth).argmax(axis=1)][back]
        return bets
