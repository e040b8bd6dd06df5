"""The plain window rule for watching an error rate."""

from collections import deque
from enum import StrEnum

from grounded_decision.errors import UserError
from grounded_decision.learn.statistics import (
    lower_confidence_bound,
    minimum_trials_to_certify,
    upper_confidence_bound,
)
from grounded_decision.policy.target import RiskTarget


class MonitorStatus(StrEnum):
    ABOVE_TARGET = "above_target"
    WITHIN_TARGET = "within_target"
    INSUFFICIENT_DATA = "insufficient_data"
    UNCERTAIN = "uncertain"


def window_status(errors: int, trials: int, target: RiskTarget) -> MonitorStatus:
    """Where the Clopper-Pearson bounds of these counts lie against the target."""
    if lower_confidence_bound(errors, trials, target.confidence) > target.max_risk:
        return MonitorStatus.ABOVE_TARGET
    if upper_confidence_bound(errors, trials, target.confidence) <= target.max_risk:
        return MonitorStatus.WITHIN_TARGET
    if trials < minimum_trials_to_certify(target.max_risk, target.significance):
        return MonitorStatus.INSUFFICIENT_DATA
    return MonitorStatus.UNCERTAIN


class RiskMonitor:
    """Bounds on the error rate of the last `window` trials.

    Each look is valid by itself. Looking after every outcome raises false alarms sooner or later,
    which is why the worker's alarm uses a sequential test instead.
    """

    def __init__(self, target: RiskTarget, window: int = 500) -> None:
        if window < 1:
            raise UserError(f"window must be at least 1, not {window}")
        self.target = target
        self.window = window
        self.errors = 0
        self._wrong: deque[bool] = deque()

    def record(self, *, acted: bool, action_was_correct: bool) -> None:
        for name, value in (("acted", acted), ("action_was_correct", action_was_correct)):
            if value not in (True, False):
                raise UserError(f"{name} must be true or false, not {value!r}")
        if not (acted or self.target.counts_holds):
            return
        wrong = bool(acted and not action_was_correct)
        self._wrong.append(wrong)
        self.errors += wrong
        if len(self._wrong) > self.window:
            self.errors -= self._wrong.popleft()

    @property
    def trials(self) -> int:
        return len(self._wrong)

    @property
    def lower_bound(self) -> float:
        return lower_confidence_bound(self.errors, self.trials, self.target.confidence)

    @property
    def upper_bound(self) -> float:
        return upper_confidence_bound(self.errors, self.trials, self.target.confidence)

    def status(self) -> MonitorStatus:
        return window_status(self.errors, self.trials, self.target)
