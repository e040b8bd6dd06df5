"""A lower bound on the error rate that may be read at any time, however often.

For a rate p, R sums the likelihood ratios of "the odds of an error have been rho times those of p
since cohort i" over all i, each weighted by the time that it stands for (Shiryaev 1963, Roberts
1966). While the true rate is at most p, R less the sum of the weights is a supermartingale, so by
Ville's inequality the mean of R over rho reaches 1 within time t with a chance of at most t/T.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from grounded_decision.cases.table import Floats, Ints

RHO = np.array([1.1, 1.25, 1.5, 2, 3, 5])

# The rates tested, as multiples of the target's odds. Snapshots rely on these.
_BELOW = (0.25, 0.35, 0.45, 0.55, 0.65, 0.75, 0.85, 0.92)
_ABOVE = (1.1, 1.2, 1.35, 1.5, 1.7, 2, 2.3, 2.7, 3.2, 4, 5, 6.5, 8, 11, 15)
AT_TARGET = len(_BELOW)
RATES = len(_BELOW) + 1 + len(_ABOVE)
NONE_REJECTED = -1

# Small enough that the working arrays stay in the processor's cache.
_CHUNK = 512


@dataclass(frozen=True)
class CohortTrials:
    """Cohorts that have trials, in order."""

    log_weight: Floats
    errors: Floats
    trials: Floats
    last_ms: int

    @cached_property
    def running_totals(self) -> Floats:
        """Of errors and of trials, before the first cohort and after each."""
        totals = np.zeros((2, len(self.trials) + 1))
        self.errors.cumsum(out=totals[0, 1:])
        self.trials.cumsum(out=totals[1, 1:])
        return totals

    @classmethod
    def of(
        cls, cohort: Ints, errors: Floats, trials: Floats, after_ms: int, every_ms: int, shares: int
    ) -> "CohortTrials":
        """`shares` statistics divide one budget of a false alarm each `every_ms` among them."""
        used = trials > 0
        times = np.concatenate(((after_ms,), cohort[used]))
        # The cap keeps a long pause from making the next few errors count for much.
        elapsed = np.minimum(np.maximum(times[1:] - times[:-1], 1), every_ms / 100)
        log_weight = np.log(elapsed / (float(every_ms) * shares))
        return cls(log_weight, errors[used], trials[used], int(times[-1]))


class SequentialTest:
    """The statistic for a grid of rates around one target. Its state, log R, is passed in."""

    def __init__(self, max_risk: float) -> None:
        odds = max_risk / (1 - max_risk) * np.array([*_BELOW, 1, *_ABOVE])
        self.rates: Floats = odds / (1 + odds)
        self.rates[AT_TARGET] = max_risk
        # The log likelihood ratio of one error and of one trial, by rate and rho.
        per_trial = -np.log1p(np.outer(self.rates, RHO - 1))
        self._gain = np.stack((np.broadcast_to(np.log(RHO), per_trial.shape), per_trial), axis=-1)

    @staticmethod
    def start() -> Floats:
        return np.full((RATES, len(RHO)), -np.inf)

    def advance(self, log_r: Floats, steps: CohortTrials) -> Floats:
        """log R after the last step, for every rate."""
        gain, counts = self._gain.reshape(-1, 2), np.stack((steps.errors, steps.trials))
        state = log_r.ravel()
        for start in range(0, len(steps.trials), _CHUNK):
            rows = slice(start, start + _CHUNK)
            # Newest first: column i is the log likelihood ratio of the last i + 1 cohorts.
            terms = gain @ counts[:, rows][:, ::-1].cumsum(axis=1)
            carried = state + terms[:, -1]
            terms += steps.log_weight[rows][::-1]
            top = terms.max(axis=1, keepdims=True)
            terms -= top
            np.exp(np.maximum(terms, -60, out=terms), out=terms)
            state = np.logaddexp(carried, top[:, 0] + np.log(terms.sum(axis=1)))
        return state.reshape(log_r.shape)

    def rejects(self, log_r: Floats, steps: CohortTrials, rate: int) -> bool:
        """Whether this rate is rejected now or after any of the steps."""
        count = len(steps.trials)
        sums = self._gain[rate] @ steps.running_totals
        terms = np.empty_like(sums)
        terms[:, 0] = log_r[rate]
        np.subtract(steps.log_weight, sums[:, :-1], out=terms[:, 1:])
        # R lies between its largest term and that times their number, which mostly decides.
        largest = (sums + np.fmax.accumulate(terms, axis=1)).max()
        if largest >= np.log(len(RHO)) or largest + np.log(count + 1) < 0:
            return bool(largest > 0)
        path = sums + np.logaddexp.accumulate(terms, axis=1)
        return bool(np.exp(path).mean(axis=0).max() >= 1)

    def highest_rejected(self, log_r: Floats, steps: CohortTrials, guess: int) -> int:
        """R falls as the rate rises, so walk from the last answer, which is seldom far off."""
        rate = guess
        while rate + 1 < RATES and self.rejects(log_r, steps, rate + 1):
            rate += 1
        if rate == guess:
            while rate > NONE_REJECTED and not self.rejects(log_r, steps, rate):
                rate -= 1
        return rate

    def bound(self, rate: int) -> float:
        return 0.0 if rate == NONE_REJECTED else float(self.rates[rate])


sequential_test = lru_cache(maxsize=8)(SequentialTest)
