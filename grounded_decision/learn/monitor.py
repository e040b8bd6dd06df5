"""Bounds on the error rate of the newest outcomes."""

import math
from collections import deque
from collections.abc import Callable
from enum import StrEnum
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from grounded_decision.cases.table import Floats, Ints
from grounded_decision.errors import UserError
from grounded_decision.learn.statistics import (
    lower_confidence_bound,
    minimum_trials_to_certify,
    upper_confidence_bound,
)
from grounded_decision.learn.window import Window
from grounded_decision.policy.target import RiskTarget


class MonitorStatus(StrEnum):
    ABOVE_TARGET = "above_target"
    WITHIN_TARGET = "within_target"
    INSUFFICIENT_DATA = "insufficient_data"
    UNCERTAIN = "uncertain"


# Rows of counts, as errors and trials.
Count = Callable[[Ints], tuple[Ints | Floats, Ints | Floats]]
_MOST_ROWS = 500
_upper_bound = lru_cache(maxsize=256)(upper_confidence_bound)
_lower_bound = lru_cache(maxsize=256)(lower_confidence_bound)


class RiskMonitor:
    """Clopper-Pearson bounds on the error rate of the last `window` trials.

    Each look is valid by itself. Looking after every outcome raises false alarms sooner or later,
    which is why the worker's alarm uses a sequential test instead.
    """

    def __init__(
        self,
        target: RiskTarget,
        window: int = 500,
        *,
        counts: Window | None = None,
        count: Count = lambda rows: (rows[..., 0], rows[..., 1]),
        most_rows: int = _MOST_ROWS,
    ) -> None:
        """The worker passes the `counts` that it stores, and how to `count` their columns."""
        if window < 1:
            raise UserError(f"window must be at least 1, not {window}")
        self.target, self.window = target, window
        self._counts, self._count = counts or Window.of(2), count
        self._most_rows = min(most_rows, _MOST_ROWS)
        self._wrong: deque[bool] = deque(maxlen=window)

    def record(self, *, acted: bool, action_was_correct: bool) -> None:
        for name, value in (("acted", acted), ("action_was_correct", action_was_correct)):
            if value not in (True, False):
                raise UserError(f"{name} must be true or false, not {value!r}")
        if acted or self.target.counts_holds:
            self._wrong.append(bool(acted and not action_was_correct))

    def record_cohorts(self, cohorts: ArrayLike) -> None:
        """Rows of (errors, trials), oldest first. A cohort leaves the window only as a whole."""
        rows = np.asarray(cohorts)
        if rows.dtype.kind not in "iu" or rows.shape[1:] != self._counts.dropped.shape:
            raise UserError("each cohort must be two whole numbers: its errors and its trials")
        errors, trials = self._count(rows)
        if ((errors < 0) | (errors > trials)).any():
            raise UserError("a cohort's errors must lie between 0 and its trials")
        self._totals()
        self._extend(rows.astype(np.int64), self._most_rows)

    def _extend(self, rows: Ints, most_rows: int) -> None:
        self._counts.extend(rows, lambda some: self._count(some)[1], self.window, most_rows)

    def _totals(self) -> tuple[float, float]:
        if self._wrong:
            self._extend(np.column_stack((self._wrong, [1] * len(self._wrong))), self.window)
            self._wrong.clear()
        errors, trials = self._count(self._counts.total)
        return float(errors), float(trials)

    # Clusters count as fractions, which are rounded against the claim being made.
    @property
    def errors(self) -> int:
        return min(math.ceil(self._totals()[0] - 1e-9), self.trials)

    @property
    def trials(self) -> int:
        return math.floor(self._totals()[1] + 1e-9)

    @property
    def lower_bound(self) -> float:
        return lower_bound_of(*self._totals(), self.target.confidence)

    @property
    def upper_bound(self) -> float:
        return _upper_bound(self.errors, self.trials, self.target.confidence)

    def status(self) -> MonitorStatus:
        target = self.target
        if self.lower_bound > target.max_risk:
            return MonitorStatus.ABOVE_TARGET
        if self.upper_bound <= target.max_risk:
            return MonitorStatus.WITHIN_TARGET
        if self.trials < minimum_trials_to_certify(target.max_risk, target.significance):
            return MonitorStatus.INSUFFICIENT_DATA
        return MonitorStatus.UNCERTAIN


def lower_bound_of(errors: float, trials: float, confidence: float) -> float:
    return _lower_bound(math.floor(errors + 1e-9), math.ceil(trials - 1e-9), confidence)
