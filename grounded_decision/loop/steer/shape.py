"""How the error rate rises with the rung: over the long run, and in each shorter memory."""

import numpy as np

from grounded_decision.cases.table import Floats
from grounded_decision.loop.steer.rungs import RUNGS
from grounded_decision.loop.steer.terms import Terms

_PLACES = np.arange(RUNGS)
_NEIGHBOURS = np.exp(-0.5 * ((_PLACES[:, None] - _PLACES) / 2) ** 2)
# The first guess weighs as much as the cases that hold this many errors.
_GUESS_ERRORS = 10
# A change may also flatten or steepen the shape. These are the shares of errors that would take no
# notice of the score. The odds against each are for leaving the shape as it is, which comes first.
_FLAT_SHARES = np.array([0.05, 0.15, 0.3, 0.5, 0.75, 1])[:, None]
_LOG_ODDS_AGAINST = np.array([0, 2, 1, 2, 2, 2, 2])


def long_run(errors: Floats, outcomes: Floats, shares: Floats, terms: Terms) -> Floats:
    """Each rung's error rate: smooth, never falling, and the certificate's until outcomes come."""
    shares = (shares + 1e-9) / (shares[: terms.ceiling] + 1e-9).sum()
    guess = terms.certified_rate * (0.2 + 1.6 * (shares.cumsum() - shares / 2))
    # The certificate stopped there for a reason.
    guess[terms.ceiling :] = 5 * max(terms.certified_rate, terms.target.max_risk)
    guess *= (errors.sum() + _GUESS_ERRORS) / (outcomes @ guess + _GUESS_ERRORS)
    guessed = _GUESS_ERRORS / terms.target.max_risk * (shares / shares.sum() + 1e-4)
    errors, outcomes = errors + guessed * guess, outcomes + guessed
    weights = _NEIGHBOURS @ outcomes
    rates = _rising(_NEIGHBOURS @ errors / weights, weights)
    # Smoothing moves errors between rungs, and must not add or lose any.
    rates *= errors.sum() / (outcomes @ rates)
    return rates.clip(terms.target.max_risk / 1000, 1)


def refitted(rates: Floats, errors: Floats, outcomes: Floats, shares: Floats) -> Floats:
    """For each row of errors and outcomes, the rates scaled and tilted to fit it."""
    rise = rates - rates[0] + 1e-9
    rise /= np.average(rise, weights=shares + 1e-9)
    shapes = np.vstack((rates, _FLAT_SHARES + (1 - _FLAT_SHARES) * rise))
    found, expected = errors.sum(axis=1, keepdims=True), outcomes @ shapes.T + 1e-12
    log_belief = errors @ np.log(shapes).T - found * np.log(expected) - _LOG_ODDS_AGAINST
    belief = np.exp(log_belief - log_belief.max(axis=1, keepdims=True))
    belief /= belief.sum(axis=1, keepdims=True)
    fitted: Floats = (belief * (found + 0.25) / expected) @ shapes
    return fitted.clip(1e-12, 1)


def _rising(rates: Floats, weights: Floats) -> Floats:
    """The nearest sequence that never falls, by pooling neighbours that do."""
    pools: list[tuple[float, float, int]] = []
    for rate, weight in zip(rates.tolist(), weights.tolist(), strict=True):
        size = 1
        while pools and pools[-1][0] > rate:
            other, other_weight, other_size = pools.pop()
            rate = (rate * weight + other * other_weight) / (weight + other_weight)
            weight, size = weight + other_weight, size + other_size
        pools.append((rate, weight, size))
    values, _, sizes = zip(*pools, strict=True)
    return np.repeat(values, sizes)
