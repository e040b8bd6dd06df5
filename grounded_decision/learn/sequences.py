"""The order of a fixed-sequence test. Nothing here sees a case of the risk part."""

import math
from collections import Counter
from fractions import Fraction

import numpy as np

from grounded_decision.cases.table import Bools, Floats, Ints
from grounded_decision.learn.forecast import Forecast
from grounded_decision.learn.procedures import Stretch
from grounded_decision.learn.statistics import minimum_trials_to_certify
from grounded_decision.learn.tails import log_tails, normal_quantile
from grounded_decision.policy.grid import ParameterGrid
from grounded_decision.policy.target import RiskTarget

# Odds are in standard errors below the target. Beyond these a first test is as good as passed.
_SURE_ODDS, _BETTER_ODDS = 5.0, 0.4
# A gain in the share acted on that is more than luck, times the root of the calibration errors
# that the target allows.
_REAL_GAIN = 0.6
# What the chain that looks worse keeps of the level.
_RUNNER_UP = Fraction(1, 6)
# Weights within a chain: its main start, one before that, one near the edge, and each spare one.
_MAIN, _EARLY, _LATE, _SPARE = 180, 4, 10, 1
_SPARE_STARTS = (1 / 64, 1 / 16, 1 / 4, 1 / 2, 3 / 4, 0.95)


def classic_sequence(forecast: Forecast, target: RiskTarget, level: Fraction) -> Ints:
    """By predicted p-value; ties to fewer acts, then grid order. The hopeless are left out."""
    if not forecast.cases:
        return np.arange(len(forecast.acts))
    trials = _trials(forecast, target)
    hopeful = np.flatnonzero(trials >= minimum_trials_to_certify(target.max_risk, level))
    errors = np.rint(forecast.errors[hopeful] * forecast.scale).astype(np.int64)
    logs = log_tails(errors, trials[hopeful], target.max_risk)
    return hopeful[np.lexsort((hopeful, forecast.acts[hopeful], logs))]


def wide_sequence(
    forecast: Forecast,
    grid: ParameterGrid,
    target: RiskTarget,
    level: Fraction,
    *,
    may_be_stale: bool,
) -> list[Stretch]:
    """Two chains from strict candidates to loose ones: on the score alone, and on every check."""
    risk, trials = target.max_risk, _trials(forecast, target)
    # How many standard errors each should lie below the target, on the arcsine scale.
    rate = np.minimum((forecast.errors * forecast.scale + 0.5) / np.maximum(trials, 1), 1.0)
    odds = 2 * np.sqrt(trials) * (math.asin(math.sqrt(risk)) - np.arcsin(np.sqrt(rate)))
    usable = (trials >= minimum_trials_to_certify(risk, level)) & (forecast.acts > 0)
    score_alone = np.zeros(grid.shape, bool)
    margin, prefactor = np.argmin(grid.reconstruction_margins), np.argmin(grid.window_prefactors)
    score_alone[margin, prefactor, 0, :, np.argmin(grid.minimum_supports)] = True
    first, second = (_frontier(forecast, usable & each) for each in (score_alone.ravel(), True))

    def gain(values: Floats) -> float:
        return float(values[second].max() - values[first].max())

    # The best of thousands always looks a little better than the best of a hundred, and is not.
    certifiable = forecast.acts * (odds >= normal_quantile(level))
    if (
        not len(first)
        or gain(np.minimum(odds, _SURE_ODDS)) > _BETTER_ODDS
        or gain(certifiable) > _REAL_GAIN * math.sqrt(forecast.cases / risk)
    ):
        first, second = second, first
    second = second[~np.isin(second, first)]
    spared = level * _RUNNER_UP if len(second) and odds[second].max() > 1 else 0
    return [
        stretch
        for chain, share in ((first, level - spared), (second, spared))
        if len(chain) and share
        for stretch in _stretches(
            chain, forecast, odds[chain], target, Fraction(share), may_be_stale
        )
    ]


def _stretches(
    chain: Ints,
    forecast: Forecast,
    odds: Floats,
    target: RiskTarget,
    level: Fraction,
    may_be_stale: bool,
) -> list[Stretch]:
    """The chain, cut at several starts that share the level.

    A start that is too strict has too few trials to pass, and one that is too loose has too many
    errors. Most of the level starts well inside the *edge*, where the forecast reaches the target.
    The rest is spread, so that a wrong forecast costs some acts and not the certificate.
    """
    acts = forecast.acts[chain] * forecast.scale
    edge = acts[np.flatnonzero(odds >= min(0, odds.max()))[-1]]

    def acts_to_pass(share: Fraction, errors: int) -> float:
        trials = minimum_trials_to_certify(target.max_risk, share) + 2 * errors / target.max_risk
        return 0 if target.counts_holds else trials

    # The nearer the edge, the more steeply errors must rise before it, and the sooner to start.
    main = max(0.55 * edge * (edge / acts[-1]) ** (2 / 3), min(acts_to_pass(level, 2), edge))
    # A forecast from before a drift puts the edge too far out, in every attempt.
    starts = [(main, _MAIN), (main / 2, _MAIN if may_be_stale else _EARLY), (0.95 * edge, _LATE)]
    starts += [(share * acts[-1], _SPARE) for share in _SPARE_STARTS]
    total = sum(weight for _, weight in starts)
    if not target.counts_holds:
        main = _just_past_a_step(main, forecast, target.max_risk, level * _MAIN / total)
        starts[0] = main, _MAIN
    shares: Counter[int] = Counter()
    for wanted, weight in starts:
        # Before the main start, one with too few trials for its own share would waste that.
        wanted = max(wanted, min(1.2 * acts_to_pass(level * weight / total, 0), main))
        shares[min(int(np.searchsorted(acts, wanted)), len(chain) - 1)] += weight
    places = sorted(shares)
    parts = np.split(chain, places)[1:]
    return [(part, level * shares[at] / total) for part, at in zip(parts, places, strict=True)]


def _just_past_a_step(trials: float, forecast: Forecast, risk: float, level: Fraction) -> float:
    """The errors that a test bears rise in whole steps, and trials short of the next only add risk.

    Each step is at a Poisson quantile, here by Wilson and Hilferty's formula, plus room for a
    candidate to have fewer trials than forecast.
    """
    shape = np.arange(1, max(trials * risk, 1) + 1, dtype=np.float64)
    steps = shape * (1 - 1 / (9 * shape) + normal_quantile(level) / (3 * shape**0.5)) ** 3 / risk
    steps *= 1.01 + np.sqrt(np.maximum(forecast.scale / steps - 1 / forecast.cases, 0))
    return float(steps[steps <= trials].max(initial=steps[0]))


def _frontier(forecast: Forecast, usable: Bools) -> Ints:
    """By rising acts. Each test is a hurdle, so none stays if another acts more and errs less."""
    hopeful = np.flatnonzero(usable)
    # A quick sort, blind to ties, leaves few for the slow one.
    hopeful = hopeful[np.argsort(-forecast.acts[hopeful])]
    errors = forecast.errors[hopeful]
    hopeful = np.sort(hopeful[errors <= np.minimum.accumulate(errors)])
    loosest_first = hopeful[np.lexsort((forecast.errors[hopeful], -forecast.acts[hopeful]))]
    errors = forecast.errors[loosest_first]
    return loosest_first[errors < np.minimum.accumulate(np.append(np.inf, errors[:-1]))][::-1]


def _trials(forecast: Forecast, target: RiskTarget) -> Ints:
    if target.counts_holds:
        return np.full(len(forecast.acts), round(forecast.risk_cases))
    trials: Ints = np.rint(forecast.acts * forecast.scale).astype(np.int64)
    return trials
