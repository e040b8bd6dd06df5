"""What steering reports of one segment, ready for JSON."""

from typing import Self

import msgspec

from grounded_decision.loop.steer.law import Course
from grounded_decision.loop.steer.rungs import Ladder

# A debt is beyond steering if the best cut-off would take this many periods to repay it.
_PERIODS_TO_REPAY = 4


class SteeringStatus(msgspec.Struct, frozen=True, kw_only=True):
    """Measured and forecast, not proved."""

    # In errors, with those still to be reported. Below 0 it is a debt.
    budget: float
    # Half of what a period earns. A larger surplus is forfeited.
    budget_limit: float
    # The highest score acted on. None while it is the params' own.
    cutoff: float | None
    # Of all cases, those that only steering holds, and all that are held.
    share_held: float
    share_held_in_all: float
    # Of the cases that only steering would hold, the share acted on to learn their outcomes.
    probe_rate: float
    # Among the acts that the cut-off allows. None if it allows none.
    forecast_error_rate: float | None
    # These two need a person.
    debt_unrepayable: bool
    over_capacity: bool

    @classmethod
    def of(cls, course: Course, ladder: Ladder) -> Self:
        cutoff, shares = course.cutoff, course.evidence.latest.shares
        rungs = cutoff.rungs if cutoff.beyond else min(cutoff.rungs, ladder.ceiling)
        acted = float(shares[:rungs].sum())
        held = float(shares[cutoff.rungs : ladder.ceiling].sum())
        errors = float(shares[:rungs] @ course.forecast.rates[:rungs])
        repayable = float(course.gains.by_rungs.max()) * course.horizon * _PERIODS_TO_REPAY
        probes = held * cutoff.probe_rate
        return cls(
            budget=round(course.balance, 1),
            budget_limit=round(course.most_kept, 1),
            cutoff=ladder.cutoff(cutoff.rungs, cutoff.beyond),
            share_held=round(held - probes, 5),
            share_held_in_all=round(1 - acted - probes, 5) if shares.any() else 0.0,
            probe_rate=cutoff.probe_rate if held else 0.0,
            forecast_error_rate=float(f"{errors / acted:.3g}") if acted else None,
            # With no score safe to act on, nothing is earned either.
            debt_unrepayable=(course.is_in_debt and -course.balance > repayable)
            or (course.balance < 0 and held > 0 and not cutoff.rungs),
            over_capacity=course.is_in_debt and course.capped,
        )
