"""The error budget, and how many rungs it can afford to act on."""

from dataclasses import dataclass

import numpy as np

from grounded_decision.cases.table import Floats
from grounded_decision.loop.steer import slices as column
from grounded_decision.loop.steer.evidence import Evidence
from grounded_decision.loop.steer.slices import Slices
from grounded_decision.loop.steer.terms import Terms

# In thin traffic a period holds so few errors that chance alone would swing the cut-off.
_FEWEST_ERRORS = 25


def period_cases(evidence: Evidence, terms: Terms) -> float:
    cases = evidence.usual.cases_per_ms * terms.settings.budget_period_ms
    return max(cases, _FEWEST_ERRORS * terms.cases_per_error)


def most_kept(evidence: Evidence, terms: Terms) -> float:
    """The largest surplus: half of a period's errors."""
    half = period_cases(evidence, terms) * terms.target.max_risk / 2
    return max(half, _FEWEST_ERRORS * terms.settings.cluster_size)


def balance_after(
    balance: float, slices: Slices, to_come: Floats | float, evidence: Evidence, terms: Terms
) -> float:
    """In errors. Only acts are charged, so reviewers who miss errors cannot flatter it."""
    counts, (per_act, per_case) = slices.counts, terms.earnings
    acts = counts[:, column.ACTS].sum(axis=1)
    cases = acts + counts[:, column.HOLDS].sum(axis=1) + counts[:, column.OTHER_HOLDS]
    reported = counts[:, column.ACT_ERRORS].sum(axis=1) * evidence.errors_per_report(terms)
    spent = reported + counts[:, column.LATE_ERRORS] + to_come
    running = np.append(balance, per_act * acts + per_case * cases - spent).cumsum()
    return float(running[-1] - max(running.max() - most_kept(evidence, terms), 0))


@dataclass(frozen=True, slots=True)
class Gains:
    """What the budget would gain for each case, by acting on no rung, on one, and so on."""

    by_rungs: Floats

    @classmethod
    def of(cls, rates: Floats, shares: Floats, terms: Terms) -> "Gains":
        per_act, per_case = terms.earnings
        return cls(np.append(per_case, (per_act - rates) * shares).cumsum())

    @property
    def fastest_repaying(self) -> int:
        return int(self.by_rungs.argmax())

    def affordable(self, spare: float) -> int:
        """The most rungs that lose no more than `spare` a case, or else the best that there is."""
        enough = np.flatnonzero(self.by_rungs + spare >= 0)
        return int(enough[-1]) if len(enough) else self.fastest_repaying
