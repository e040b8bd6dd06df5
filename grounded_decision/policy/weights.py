"""What params record when errors are weighed, as by each payment's amount."""

from dataclasses import dataclass

from grounded_decision.cases.schema import WEIGHT_RANGE
from grounded_decision.errors import UserError

_LIGHTEST_CAP = 1e-100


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

    def __post_init__(self) -> None:
        if not self.by:
            raise UserError("weights.by must name a field")
        for name, value in (("the weight cap", self.cap), ("the typical weight", self.typical)):
            if value is not None and not _LIGHTEST_CAP <= value <= WEIGHT_RANGE[1]:
                raise UserError(f"{name} must be a finite number above 0, not {value}")
        if not all(0 <= errors <= acts < 1e300 for acts, errors in (self.risk_split, self.holdout)):
            raise UserError("weights must list the weight of acts, and then that of their errors")
