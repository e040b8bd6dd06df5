"""Each candidate's test of "the true rate is above the target", on one part of a history."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from grounded_decision.cases.table import Bools, Floats, Ints
from grounded_decision.learn import betting, statistics, tails

_HALVINGS = 24


@dataclass(frozen=True, slots=True)
class BinomialTest:
    """The exact test, for trials that all weigh the same."""

    max_risk: float
    errors: Ints
    trials: Ints

    def log_p_values(self, rows: Ints | slice) -> Floats:
        return tails.log_tails(self.errors[rows], self.trials[rows], self.max_risk)

    def passes(self, rows: Ints, level: Fraction, logs: Floats | None = None) -> Bools:
        """`logs` are those rows' `log_p_values`, if they are at hand."""
        return tails.at_most(self.errors[rows], self.trials[rows], self.max_risk, level, logs)

    def p_value(self, row: int) -> float:
        errors, trials = int(self.errors[row]), int(self.trials[row])
        return statistics.p_value_risk_below(errors, trials, self.max_risk)

    def upper_bound(self, row: int, confidence: float) -> float:
        errors, trials = int(self.errors[row]), int(self.trials[row])
        return statistics.upper_confidence_bound(errors, trials, confidence)

    def fewest_trials(self, level: Fraction) -> int:
        return statistics.minimum_trials_to_certify(self.max_risk, level)

    def odds_needed(self, level: Fraction) -> float:
        """Roughly how many standard errors below the target a rate must lie."""
        return tails.normal_quantile(level)


@dataclass(frozen=True, slots=True)
class BettingTest:
    """The same for trials of different weights. See betting.py."""

    max_risk: float
    # For advice alone: the weights as numbers of cases of an error's typical size.
    errors: Floats
    trials: Floats
    # What a right trial adds to the logarithm of the wealth, on average, at the highest bet.
    mean_gain: float
    bets: Floats
    log_wealth: Floats
    # The logarithm of every candidate's wealth, for any bet and rate.
    replay: Callable[[float, float], Floats]

    def log_p_values(self, rows: Ints | slice) -> Floats:
        return np.minimum(betting.TOLERANCE - self.log_wealth[rows], 0)

    def passes(self, rows: Ints, level: Fraction, logs: Floats | None = None) -> Bools:
        return self.log_p_values(rows) <= statistics.log_of(level)

    def p_value(self, row: int) -> float:
        return max(math.exp(self.log_p_values(np.array([row]))[0]), math.ulp(0))

    def upper_bound(self, row: int, confidence: float) -> float:
        """The lowest rate that is rejected. With the bet fixed, so is every higher one."""
        goal, low, high = betting.TOLERANCE - math.log1p(-confidence), 1e-12, 1.0
        for _ in range(_HALVINGS):
            rate = math.sqrt(low * high)
            rejected = self.replay(self.bets[row], rate)[row] >= goal
            low, high = (low, rate) if rejected else (rate, high)
        return high

    def fewest_trials(self, level: Fraction) -> int:
        return math.ceil(min(-statistics.log_of(level) / max(self.mean_gain, 1e-300), 1e18))

    def odds_needed(self, level: Fraction) -> float:
        return math.sqrt(-2 * statistics.log_of(level))


RateTest = BinomialTest | BettingTest
