"""The best that one cut-off on the score could have done, chosen with every outcome known."""

import numpy as np

from grounded_decision.cases.table import Bools, Floats
from grounded_decision.policy.target import RiskTarget


def best_fixed_cutoff(
    scores: Floats, wrong: Bools, known: Bools, target: RiskTarget, weights: Floats | None = None
) -> float:
    """The highest that keeps the target over all these cases, or -inf. NaN is never acted on.

    Cases whose outcome is not `known` are taken to be like the others that it acts on.
    """
    weights = np.ones(len(scores)) if weights is None else weights
    order = np.argsort(scores)[: np.count_nonzero(~np.isnan(scores))]
    errors, labelled, acts = ((weights * flags)[order].cumsum() for flags in (wrong, known, True))
    ordered, trials = scores[order], labelled
    if target.counts_holds:
        trials = labelled * weights.sum() / np.where(acts > 0, acts, 1)
    keeps = (errors <= target.max_risk * trials) & (labelled > 0)
    keeps[:-1] &= ordered[1:] > ordered[:-1]
    return float(ordered[keeps].max(initial=-np.inf))
