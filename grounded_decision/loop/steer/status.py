"""What steering reports of one segment, ready for JSON."""

import math
from typing import Self

import msgspec

from grounded_decision.loop.control.scale import Scale
from grounded_decision.loop.steer.law import Course
from grounded_decision.loop.steer.rungs import Ladder
from grounded_decision.loop.steer.terms import Terms

# A debt is beyond steering if the best cut-off would take this many periods to repay it.
_PERIODS_TO_REPAY = 4


class SteeringStatus(msgspec.Struct, frozen=True, kw_only=True):
    """Measured and forecast, not proved."""

    # In errors or in their weight, with those still to be reported. Below 0 it is a debt.
    budget: float
    # Half of what a period earns. A larger surplus is forfeited.
    budget_limit: float
    # The highest score acted on, of the model that came last. None while it is the params' own.
    cutoff: float | None
    # The same for each model, where there are several.
    cutoff_by_model: dict[str, float | None] = {}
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
    def of(cls, course: Course, ladders: dict[str, Ladder], terms: Terms, scale: Scale) -> Self:
        cutoff, shares = course.cutoff, course.evidence.latest.case_shares
        rungs = cutoff.rungs if cutoff.beyond else min(cutoff.rungs, terms.ceiling)
        scores = {
            model: each.cutoff(cutoff.rungs, cutoff.beyond) for model, each in ladders.items()
        }
        one_error = float(scale.weight_of(scale.typical))
        digits = max(1 - math.floor(math.log10(one_error)), 0)
        acted = float(shares[:rungs].sum())
        held = float(shares[cutoff.rungs : terms.ceiling].sum())
        weights = course.evidence.latest.shares[:rungs]
        rate = float(weights @ course.forecast.rates[:rungs] / (weights.sum() + 1e-18))
        repayable = float(course.gains.by_rungs.max()) * course.horizon * _PERIODS_TO_REPAY
        probes = held * cutoff.probe_rate
        return cls(
            budget=round(course.balance * one_error, digits),
            budget_limit=round(course.most_kept * one_error, digits),
            cutoff=[*scores.values()][-1],
            cutoff_by_model=scores if len(scores) > 1 else {},
            share_held=round(held - probes, 5),
            share_held_in_all=round(1 - acted - probes, 5) if shares.any() else 0.0,
            probe_rate=cutoff.probe_rate if held else 0.0,
            forecast_error_rate=float(f"{rate:.3g}") if acted else None,
            # With no score safe to act on, nothing is earned either.
            debt_unrepayable=(course.is_in_debt and -course.balance > repayable)
            or (course.balance < 0 and held > 0 and not cutoff.rungs),
            over_capacity=course.is_in_debt and course.capped,
        )
