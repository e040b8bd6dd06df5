"""The alarm rules that the monitor is compared with, each on a stream with True for an error."""

from functools import cache

import numpy as np
from mapie.exchangeability_testing import RiskMonitoring
from mapie.exchangeability_testing.bounds import GammaExponentialMixtureBound

from grounded_decision.learn.statistics import lower_confidence_bound
from tests.support.streams import TARGET

# Given a threshold, MAPIE spends a quarter of `test_level`. So 0.4 is a 10% chance of ever
# raising a false alarm: the most generous reading of the monitor's 10% a year.
MAPIE_LEVELS = {"default": 0.05, "10%": 0.4}
WINDOW = 500


def window_rule_alarms(wrong):
    """The Clopper-Pearson lower bound on the last 500 outcomes, read after each."""
    sums = np.concatenate(([0], wrong.cumsum()))
    return sums[WINDOW:] - sums[:-WINDOW] >= _window_limit()


@cache
def _window_limit():
    return next(e for e in range(WINDOW) if lower_confidence_bound(e, WINDOW, 0.95) > TARGET)


def mapie_alarms(errors, trials, level):
    """Whether RiskMonitoring's lower bound exceeds the target after each group of outcomes.

    It solves for its boundary at each outcome, at about 0.2 ms a time. Here its own boundary is
    tabulated and interpolated; `check_mapie` compares the two.
    """
    return _mapie_bound(errors, trials, level) > TARGET


def _mapie_bound(errors, trials, level):
    seen = np.cumsum(np.broadcast_to(trials, errors.shape))
    mean = errors.cumsum() / seen
    before = np.concatenate(([0.5 if seen[0] == 1 else mean[0]], mean[:-1]))
    variance = np.cumsum(errors * (1 - before) ** 2 + (trials - errors) * before**2)
    return mean - np.exp(np.interp(np.log(np.maximum(variance, 0.1)), *_boundary(level))) / seen


@cache
def _boundary(level):
    mixture = GammaExponentialMixtureBound(v_opt=1, c=1, alpha_opt=level / 4)
    grid = np.geomspace(0.1, 1e10, 2000)
    return np.log(grid), np.log([mixture(v=float(v), alpha=level / 4) for v in grid])


def check_mapie(rng):
    wrong = rng.random(5000) < 0.08
    for level in MAPIE_LEVELS.values():
        monitor = RiskMonitoring("accuracy", test_level=level, threshold=TARGET, warn=False)
        monitor.update(np.ones(len(wrong), int), 1 - wrong)
        ours = np.maximum.accumulate(np.maximum(_mapie_bound(wrong * 1, 1, level), 0))
        np.testing.assert_allclose(
            ours, monitor.online_risk_lower_bound_sequence_history, atol=1e-6
        )
