"""Binomial tails of many counts at once, in floats. Only `at_most` may decide a certificate."""

import math
from fractions import Fraction
from statistics import NormalDist

import numpy as np

from grounded_decision.cases.table import Bools, Floats, Ints
from grounded_decision.learn.statistics import log_of, tail_at_most

_STEPS = 32


def log_tails(errors: Ints, trials: Ints, rate: float) -> Floats:
    """ln P(Bin(trials, rate) <= errors), to within `tolerance(trials)`."""
    pairs, back = np.unique(trials.astype(np.int64) << 32 | errors, return_inverse=True)
    k, n = (pairs & 0xFFFFFFFF).astype(np.float64), (pairs >> 32).astype(np.float64)
    logs = np.zeros(len(pairs))
    # Sum whichever side lies away from the mode, where the terms fall from the first on.
    low = k + 1 <= (n + 1) * rate
    high = ~low & (k < n)
    log_hit, log_miss = math.log(rate), math.log1p(-rate)
    logs[low] = _log_falling_sum(k[low], n[low], log_hit, log_miss)
    rest = _log_falling_sum((n - k - 1)[high], n[high], log_miss, log_hit)
    logs[high] = np.log1p(-np.exp(rest))
    return logs[back]


def tolerance(trials: Ints) -> Floats:
    """Far more than the error of `log_tails`, which is that of lgamma: about 1e-16 n ln(n)."""
    return 1e-7 + 1e-11 * trials


def at_most(
    errors: Ints, trials: Ints, rate: float, level: Fraction, logs: Floats | None = None
) -> Bools:
    """Which exact tails are at most `level`. Their `log_tails` settle those that are not close."""
    excess = (log_tails(errors, trials, rate) if logs is None else logs) - log_of(level)
    passes = excess <= 0
    for i in np.flatnonzero(np.abs(excess) <= tolerance(trials)):
        passes[i] = tail_at_most(errors[i], trials[i], rate, level)
    return passes


def normal_quantile(level: Fraction) -> float:
    """Roughly how many standard errors below the target a rate must lie to pass at `level`."""
    return -NormalDist().inv_cdf(min(max(float(level), 1e-300), 0.5))


def _log_falling_sum(k: Floats, n: Floats, log_hit: float, log_miss: float) -> Floats:
    log_gammas = list(map(math.lgamma, np.concatenate([n + 1, k + 1, n - k + 1]).tolist()))
    whole, left, right = np.reshape(log_gammas, (3, len(k)))
    log_first: Floats = whole - left - right + k * log_hit + (n - k) * log_miss
    odds = math.exp(min(log_miss - log_hit, 700))
    total, term = np.ones(len(k)), np.ones(len(k))
    rows, done = np.arange(len(k)), 0
    while len(rows):
        j = np.maximum(k[rows, None] - np.arange(done, done + _STEPS), 0)
        terms = term[:, None] * np.cumprod(j / (n[rows, None] - j + 1) * odds, axis=1)
        total[rows] += terms.sum(axis=1)
        going = terms[:, -1] > 1e-15
        rows, term, done = rows[going], terms[going, -1], done + _STEPS
    return log_first + np.log(total)
