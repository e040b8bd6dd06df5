"""What is to be certified."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from fractions import Fraction
from typing import Literal, get_args

from grounded_decision.errors import UserError

Procedure = Literal["bonferroni", "holm", "fixed_sequence"]

# No history that fits in memory could certify a lower risk.
SMALLEST_SHARE = 1e-9


def open_unit(name: str, value: float | Fraction) -> Fraction:
    """The exact value of a number that must lie strictly between 0 and 1."""
    if not 0 < value < 1:
        hint = f" (for {value}%, give {value / 100})" if 1 <= value < 100 else ""
        raise UserError(f"{name} must lie strictly between 0 and 1, not {value}{hint}")
    return Fraction(*value.as_integer_ratio())


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise UserError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def check_procedure(procedure: str) -> None:
    check_choice("procedure", procedure, get_args(Procedure))


class RiskMeasure(StrEnum):
    # Wrong acts over acts.
    ERROR_RATE_AMONG_ACTS = "error_rate_among_acts"
    # Wrong acts over all cases, held ones included.
    FALSE_ACT_RATE = "false_act_rate"


@dataclass(frozen=True, slots=True)
class RiskTarget:
    """With probability `confidence`, the `measure` is at most `max_risk`."""

    max_risk: float
    confidence: float = 0.95
    measure: RiskMeasure = RiskMeasure.ERROR_RATE_AMONG_ACTS

    def __post_init__(self) -> None:
        for name in ("max_risk", "confidence"):
            object.__setattr__(self, name, float(open_unit(name, getattr(self, name))))
            if (share := getattr(self, name)) < SMALLEST_SHARE:
                raise UserError(f"{name} must be at least {SMALLEST_SHARE:g}, not {share}")
        check_choice("measure", self.measure, tuple(RiskMeasure))
        object.__setattr__(self, "measure", RiskMeasure(self.measure))

    @property
    def significance(self) -> Fraction:
        """1 - confidence, exactly."""
        return 1 - Fraction(self.confidence)

    @property
    def counts_holds(self) -> bool:
        """Whether a held case is a trial."""
        return self.measure is RiskMeasure.FALSE_ACT_RATE


def loosest(targets: Iterable[RiskTarget]) -> RiskTarget:
    """What holds wherever one of these does. They have one measure."""
    distinct = set(targets)
    if len(distinct) == 1:
        return distinct.pop()
    max_risk, confidence = max(t.max_risk for t in distinct), min(t.confidence for t in distinct)
    return RiskTarget(max_risk, confidence, distinct.pop().measure)
