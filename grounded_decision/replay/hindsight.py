"""The best that one cut-off on the score could have done, chosen with every outcome known."""

import numpy as np

from grounded_decision.cases.table import Bools, Floats
from grounded_decision.policy.target import RiskTarget


def best_fixed_cutoff(scores: Floats, wrong: Bools, known: Bools, target: RiskTarget) -> float:
    """The highest that keeps the target over all these cases, or -inf. NaN is never acted on.

    Cases whose outcome is not `known` are taken to be like the others that it acts on.
    """
    order = np.argsort(scores)[: np.count_nonzero(~np.isnan(scores))]
    ordered, labelled = scores[order], known[order].cumsum()
    trials = (
        labelled * len(scores) / np.arange(1, len(order) + 1) if target.counts_holds else labelled
    )
    keeps = (wrong[order].cumsum() <= target.max_risk * trials) & (labelled > 0)
    keeps[:-1] &= ordered[1:] > ordered[:-1]
    return float(ordered[keeps].max(initial=-np.inf))
