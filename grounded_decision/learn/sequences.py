"""The order of a fixed-sequence test. Nothing here sees a case of the risk part."""

from fractions import Fraction

import numpy as np

from grounded_decision.cases.table import Bools, Ints
from grounded_decision.learn.forecast import Forecast
from grounded_decision.learn.statistics import minimum_trials_to_certify
from grounded_decision.learn.tails import log_tails, normal_quantile
from grounded_decision.policy.grid import ParameterGrid
from grounded_decision.policy.target import RiskTarget

_REAL_GAIN = 1.03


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
) -> list[Ints]:
    """From the surest candidate to ever looser ones, in stretches that share the level equally.

    Each test is a hurdle, so a candidate is left out when another acts on more at better odds.
    A forecast from before a drift can overrate its favourite, which would then fail in every
    attempt; so when it `may_be_stale`, a first stretch leads up to it from half its acts.
    """
    trials = _trials(forecast, target)
    needed = minimum_trials_to_certify(target.max_risk, level)
    usable = (trials >= needed) & (forecast.acts > 0)
    if not may_be_stale:
        usable &= _worth_testing(forecast, grid, trials, target.max_risk, level)
    hopeful = np.flatnonzero(usable)
    if not len(hopeful):
        return [hopeful]
    loosest_first = hopeful[np.lexsort((forecast.errors[hopeful], -forecast.acts[hopeful]))]
    errors = forecast.errors[loosest_first]
    frontier = loosest_first[errors < np.minimum.accumulate(np.append(np.inf, errors[:-1]))][::-1]

    # How many standard errors each should lie below the target, on the arcsine scale.
    acts, trials = forecast.acts[frontier], trials[frontier]
    rate = np.minimum((forecast.errors[frontier] * forecast.scale + 0.5) / trials, 1.0)
    odds = np.sqrt(trials) * (np.arcsin(np.sqrt(target.max_risk)) - np.arcsin(np.sqrt(rate)))
    onward = np.flatnonzero(odds >= np.maximum.accumulate(odds[::-1])[::-1])
    favourite = onward[0]
    cautious = (acts >= acts[favourite] / 2) & (trials >= 1.5 * needed)
    lead_in = frontier[:favourite][cautious[:favourite]]
    return [lead_in, frontier[onward]] if may_be_stale and len(lead_in) else [frontier[onward]]


def _worth_testing(
    forecast: Forecast, grid: ParameterGrid, trials: Ints, risk: float, level: Fraction
) -> Bools:
    """All candidates if graph checks promise a real gain, else those that use the score alone.

    The best of thousands always looks a little better than the best of a hundred, and is not.
    """
    score_alone = np.zeros(grid.shape, bool)
    margin, prefactor = np.argmin(grid.reconstruction_margins), np.argmin(grid.window_prefactors)
    score_alone[margin, prefactor, 0, :, np.argmin(grid.minimum_supports)] = True
    spread = normal_quantile(level) * np.sqrt(trials * (risk * (1 - risk)))
    certifiable = forecast.acts * (forecast.errors * forecast.scale <= trials * risk - spread)
    by_score = certifiable[score_alone.ravel()].max()
    return score_alone.ravel() | (not by_score or certifiable.max() > _REAL_GAIN * by_score)


def _trials(forecast: Forecast, target: RiskTarget) -> Ints:
    if target.counts_holds:
        return np.full(len(forecast.acts), forecast.risk_cases)
    trials: Ints = np.rint(forecast.acts * forecast.scale).astype(np.int64)
    return trials
