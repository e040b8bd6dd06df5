"""Exact binomial tails and Clopper-Pearson bounds, in integers: the same on every platform.

A float stands for its exact value. A tail is first enclosed between two fractions about 2^-70
apart, which takes time in the square root of the trials; the full sum is made only when the answer
depends on where in that bracket the tail lies.
"""

import math
import operator
from collections.abc import Callable
from decimal import Context, Decimal, localcontext
from fractions import Fraction
from functools import lru_cache
from typing import TypeVar

from grounded_decision.errors import UserError
from grounded_decision.policy.target import open_unit

_Answer = TypeVar("_Answer")

_ONE = 1 << 112
_NEGLIGIBLE_BITS = 80
_SMALLEST_FLOAT = 5e-324
# Numbers of 12 significant digits, counted so that 1 is step 0 and smaller ones are negative.
_LEAST_MANTISSA = 10**11
_STEPS_PER_DECADE = 9 * _LEAST_MANTISSA
_STEP_OF_ZERO = -330 * _STEPS_PER_DECADE


def binomial_cdf(successes: int, trials: int, probability: float) -> float:
    """P(Bin(trials, probability) <= successes), rounded to the nearest float."""
    _, trials = _counts(0, trials)
    if not 0 <= probability <= 1:
        raise UserError(f"probability must lie in [0, 1], not {probability}")
    return _ask(float, operator.index(successes), trials, _exact(probability))


@lru_cache(maxsize=1 << 14)
def p_value_risk_below(errors: int, trials: int, max_risk: float) -> float:
    """The p-value against "the true rate is above `max_risk`", rounded up."""
    errors, trials = _counts(errors, trials)
    return _ask(_round_up, errors, trials, open_unit("max_risk", max_risk))


def tail_at_most(errors: int, trials: int, max_risk: float | Fraction, level: Fraction) -> bool:
    """Whether P(Bin(trials, max_risk) <= errors) <= level, with nothing rounded."""
    errors, trials = _counts(errors, trials)
    return _ask(lambda tail: tail <= level, errors, trials, _exact(max_risk))


@lru_cache(maxsize=1 << 12)
def upper_confidence_bound(errors: int, trials: int, confidence: float) -> float:
    """The one-sided Clopper-Pearson upper bound, rounded up to 12 significant digits."""
    errors, trials = _counts(errors, trials)
    level = 1 - open_unit("confidence", confidence)
    if errors == trials:
        return 1.0
    estimate = float(_solve_tail(errors, trials, level))
    step = _first_step(lambda rate: tail_at_most(errors, trials, rate, level), estimate)
    return _value_at(step)


@lru_cache(maxsize=1 << 12)
def lower_confidence_bound(errors: int, trials: int, confidence: float) -> float:
    """The one-sided Clopper-Pearson lower bound, rounded down to 12 significant digits."""
    errors, trials = _counts(errors, trials)
    level = 1 - open_unit("confidence", confidence)
    if errors == 0:
        return 0.0
    right = trials - errors
    estimate = float(1 - _solve_tail(right, trials, level))
    step = _first_step(lambda rate: not tail_at_most(right, trials, 1 - rate, level), estimate)
    return _value_at(step - 1)


@lru_cache(maxsize=1 << 12)
def minimum_trials_to_certify(
    max_risk: float, significance: float | Fraction, configurations: int = 1
) -> int:
    """The fewest trials, all of them right, that certify `max_risk`."""
    rate = open_unit("max_risk", max_risk)
    if configurations < 1:
        raise UserError(f"configurations must be at least 1, not {configurations}")
    level = open_unit("significance", significance) / operator.index(configurations)
    # It is ln(level) / ln(1 - rate), rounded up. Rounding errors grow as 1 / rate^2, and with
    # those digits and `spare` more, only the last few of the spare ones can be wrong.
    spare = 40
    while True:
        with localcontext(Context(prec=spare + 2 * math.ceil(-log_of(rate) / math.log(10)))):
            above, below = ((Decimal(x.numerator) / x.denominator).ln() for x in (level, 1 - rate))
            trials = Fraction(above / below)
        nearest = round(trials)
        if abs(trials - nearest) * 10 ** (spare // 2) > 1:
            return math.ceil(trials)
        # A tie needs the two denominators to be equal, which no higher power allows.
        if nearest * (rate.denominator.bit_length() - 1) <= level.denominator.bit_length():
            return nearest + ((1 - rate) ** nearest > level)
        spare *= 2


def log_of(value: Fraction) -> float:
    """The logarithm of a fraction that may be too small or too large for a float."""
    if 1e-300 < value < 1e300:
        return math.log(value)
    return math.log(value.numerator) - math.log(value.denominator)


def _exact(value: float | Fraction) -> Fraction:
    return Fraction(*value.as_integer_ratio())


def _counts(errors: int, trials: int) -> tuple[int, int]:
    errors, trials = operator.index(errors), operator.index(trials)
    if not 0 <= errors <= trials:
        raise UserError(f"counts must satisfy 0 <= errors <= trials, not {errors} and {trials}")
    return errors, trials


def _round_up(tail: Fraction) -> float:
    # A tail at a rate below 1 is never 0, though the low end of its bracket can be.
    nearest = float(tail)
    return max(math.nextafter(nearest, 2) if nearest < tail else nearest, _SMALLEST_FLOAT)


def _ask(question: Callable[[Fraction], _Answer], k: int, n: int, rate: Fraction) -> _Answer:
    """The answer to a monotone question about P(Bin(n, rate) <= k)."""
    low, high, _ = _bracket(k, n, rate)
    answer = question(low)
    return answer if answer == question(high) else question(_full_sum(k, n, rate))


def _bracket(k: int, n: int, rate: Fraction) -> tuple[Fraction, Fraction, float]:
    """Bounds on P(X <= k), and roughly P(X = k) / P(X <= k) where the tail is not extreme."""
    if k < 0 or k >= n or rate in (0, 1):
        tail = Fraction(k >= n or (k >= 0 and rate == 0))
        return tail, tail, 0.0
    hit, miss = rate.numerator, rate.denominator - rate.numerator
    if hit == miss and 2 * k + 1 == n:  # by symmetry; no bracket could decide its rounding
        return Fraction(1, 2), Fraction(1, 2), 0.0
    # Chernoff's bound settles far tails, with ample room for the rounding of its exponent.
    if k < n * rate and _chernoff_exponent(k, n, rate) > 800:
        return Fraction(0), Fraction(1, 1 << 1100), 0.0
    if k + 1 > n * rate and _chernoff_exponent(k + 1, n, rate) > 60:
        return 1 - Fraction(1, 1 << 80), Fraction(1), 0.0
    below_low, below_high = _sum_beyond(n - k, n, miss, hit)
    above_low, above_high = _sum_beyond(k, n, hit, miss)
    low, high = _ONE + below_low, _ONE + below_high
    return Fraction(low, low + above_high), Fraction(high, high + above_low), _ONE / low


def _chernoff_exponent(k: int, n: int, rate: Fraction) -> float:
    sides = ((k, rate), (n - k, 1 - rate))
    return sum(count * log_of(Fraction(count, n) / share) for count, share in sides if count)


def _sum_beyond(k: int, n: int, hit: int, miss: int) -> tuple[int, int]:
    """Bounds on the sum of the terms after the k-th, in units where that one is _ONE."""
    low = high = _ONE
    low_sum = high_sum = 0
    gain, loss = (n - k) * hit, (k + 1) * miss
    while gain:
        if gain < loss and high <= (_ONE + low_sum) >> _NEGLIGIBLE_BITS:
            # The ratios only fall from here, so a geometric series covers the rest.
            return low_sum, high_sum + high * gain // (loss - gain) + 1
        low = low * gain // loss
        high = high * gain // loss + 1
        low_sum += low
        high_sum += high
        gain -= hit
        loss += miss
    return low_sum, high_sum


def _full_sum(k: int, n: int, rate: Fraction) -> Fraction:
    if 2 * k > n:
        return 1 - _full_sum(n - k - 1, n, 1 - rate)
    hit, miss = rate.numerator, rate.denominator - rate.numerator
    term = total = miss**n
    for j in range(k):
        term = term * (n - j) * hit // ((j + 1) * miss)
        total += term
    return Fraction(total, rate.denominator**n)


def _solve_tail(k: int, n: int, level: Fraction) -> Fraction:
    """Roughly the rate at which P(X <= k) is `level`: Newton's method on the log odds."""
    spread = math.sqrt(1 / (k + 1) + 1 / (n - k))
    log_odds = math.log((k + 1) / (n - k)) + spread * math.sqrt(-log_of(level))
    for _ in range(40):
        odds = Fraction(math.exp(log_odds))
        rate = odds / (1 + odds)
        tail, _, last_share = _bracket(k, n, rate)
        if not last_share:
            break
        change = (log_of(tail) - log_of(level)) / ((n - k) * float(rate) * last_share)
        log_odds += max(-4 * spread, min(change, 4 * spread))
        if abs(change) < 1e-8:
            break
    odds = Fraction(math.exp(log_odds))
    return odds / (1 + odds)


def _value_at(step: int) -> float:
    decade, offset = divmod(step, _STEPS_PER_DECADE)
    return float(f"{_LEAST_MANTISSA + offset}e{decade - 11}")


def _first_step(holds: Callable[[Fraction], bool], estimate: float) -> int:
    """The first 12-digit number at which `holds`, given that it does at 1 and not at 0."""
    mantissa, decade = f"{max(estimate, 1e-300):.11e}".replace(".", "").split("e")
    start = int(decade) * _STEPS_PER_DECADE + int(mantissa) - _LEAST_MANTISSA
    return _first_true(lambda step: holds(Fraction(_value_at(step))), start, _STEP_OF_ZERO, 0)


def _first_true(holds: Callable[[int], bool], start: int, false_at: int, true_at: float) -> int:
    """Search outwards from `start`, so that a good estimate costs two calls and a bad one few."""
    stride = 1
    while true_at - false_at > 1:
        if not false_at < start < true_at:
            start = (false_at + int(min(true_at, false_at + 2 * stride))) // 2
        if holds(start):
            true_at, start = start, start - stride
        else:
            false_at, start = start, start + stride
        stride *= 2
    return int(true_at)
