"""What params record when errors are weighed, as by each payment's amount."""

from dataclasses import dataclass

from grounded_decision.cases.schema import WEIGHT_RANGE
from grounded_decision.errors import UserError

LIGHTEST_CAP = 1e-100


@dataclass(frozen=True, slots=True)
class Weights:
    """The error rate is the weight of wrong acts over the weight of acts."""

    by: str
    # A heavier case is held. None only in params that certify nothing.
    cap: float | None = None
    # Re-learning keeps a cap that the user chose.
    cap_was_given: bool = False
    # Over the tested cases within the cap, the sum of squared weights over the sum of weights.
    # Sums of weights vary by chance as much as counts of cases of this one weight would.
    typical: float | None = None
    # The weight of the chosen settings' acts and of their errors, on each part of the history.
    risk_split: tuple[float, float] = (0.0, 0.0)
    holdout: tuple[float, float] = (0.0, 0.0)
    # The weight of their trials on those two parts. A held case counts for at most the cap.
    trials: tuple[float, float] = (0.0, 0.0)
    # As `by_action` of the params, in weight.
    by_action: tuple[tuple[str, float, float], ...] = ()
    # How many cases of the history were heavier than the cap, and their share of its weight.
    over_cap: tuple[int, float] = (0, 0.0)

    def __post_init__(self) -> None:
        if not self.by:
            raise UserError("weights.by must name a field")
        for name, value in (("the weight cap", self.cap), ("the typical weight", self.typical)):
            if value is not None and not LIGHTEST_CAP <= value <= WEIGHT_RANGE[1]:
                raise UserError(f"{name} must be a finite number above 0, not {value}")
        if not (0 <= self.over_cap[0] < 2**63 and 0 <= self.over_cap[1] <= 1):
            raise UserError("weights.over_cap must list a number of cases, and then a share")
        if not all(0 <= weight < 1e300 for weight in self.trials):
            raise UserError("weights.trials must list two weights")
        sums = (self.risk_split, self.holdout, *(each[1:] for each in self.by_action))
        if not all(0 <= errors <= acts < 1e300 for acts, errors in sums):
            raise UserError("weights must list the weight of acts, and then that of their errors")
