"""Whether errors rose towards a history's end, and from when.

What is found here only ever picks a stricter one of the settings that are already certified, so it
may look at any outcome, and its approximations cannot cost the guarantee.
"""

from collections.abc import Mapping
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from grounded_decision.cases.table import Bools, Floats, Ints
from grounded_decision.learn.weighing import error_size

_BINS = 128
# The newest half of the trials, and ever shorter stretches down to one bin.
_SHARES = 2 ** -np.arange(1, 7.5, 0.5)
# How often a steady history may be taken for a rising one: by its trend, and by its stretches.
# A short stretch gets less of that, since a certificate that rests on it loses more.
_TREND_ODDS = -NormalDist().inv_cdf(0.006)
_STRETCH_ODDS = np.array([-NormalDist().inv_cdf(0.004 * s / _SHARES.sum()) for s in _SHARES])
# Once there is a rise, a stretch this long is judged by its rate, without proving one of its own.
_LONG = 1 / 8
# With weights, a shorter one is seldom enough to pass on. It must be worse by this many standard
# errors, or chance would often pick it over a long one that is just as bad.
_SHORT_ODDS = 2
# A segment is spared a rise in the whole if it falls this many standard errors short of it.
_SPARED_ODDS = 3
# Ups and downs are measured on blocks of up to this many bins. Chance explains some excess.
_WIDEST_BLOCK, _SCATTER_BY_CHANCE = 8, 1.3


class Timeline(NamedTuple):
    """Trials, in any order."""

    times_ms: Ints
    wrong: Bools
    # None if they all weigh the same.
    weights: Floats | None = None

    def rate(self, among: Bools) -> float:
        weights = np.ones(len(among)) if self.weights is None else self.weights
        return float(weights[among & self.wrong].sum() / (weights[among].sum() or 1))

    def as_cases(self) -> Floats:
        """Each trial's weight, in a unit whose sums vary by chance as numbers of errors do."""
        if self.weights is None:
            return np.ones(len(self.wrong))
        return self.weights / error_size(self.weights, self.weights[self.wrong])


def start_of_rise(times_ms: Ints, wrong: Bools, weights: Floats | None = None) -> int | None:
    """When the worst of the newest stretches begins, or None if the trials show no rise."""
    found = _find_rise(Timeline(times_ms, wrong, weights))
    return found and found[0]


def _find_rise(timeline: Timeline) -> tuple[int, bool] | None:
    """Its start, and whether it is in weight. More errors show sooner in their number."""
    short_odds = 0 if timeline.weights is None else _SHORT_ODDS
    if timeline.weights is not None:
        times, wrong, sizes = (*timeline[:2], timeline.as_cases())
        counted = sizes > 0
        if (since := _rise(times[counted], wrong[counted], sizes[counted], short_odds)) is not None:
            return since, True
    since = _rise(timeline.times_ms, timeline.wrong, None, short_odds)
    return None if since is None else (since, False)


def _rise(times_ms: Ints, wrong: Bools, sizes: Floats | None, short_odds: float) -> int | None:
    if wrong.all() or not wrong.any():
        return None
    # Cases of one moment share a bin: their order in the file says nothing of time.
    starts = np.unique(np.sort(times_ms)[np.arange(_BINS) * len(times_ms) // _BINS])
    ages = len(starts) - np.searchsorted(starts, times_ms, "right")
    trials = np.bincount(ages, sizes).astype(np.float64)
    errors = np.bincount(ages, wrong if sizes is None else wrong * sizes).astype(np.float64)
    newest, newest_errors = trials.cumsum(), errors.cumsum()
    widths = np.searchsorted(np.bincount(ages).cumsum(), np.floor(_SHARES * len(wrong)) - 1) + 1
    if not (proper := widths < len(starts)).any():
        return None

    widths, wanted = widths[proper], _STRETCH_ODDS[proper]
    odds = _stretch_odds(newest, newest_errors, widths)
    for at in np.flatnonzero(odds > wanted):
        width = widths[at]
        odds[at] /= _scatter(trials[width:], errors[width:], min(width, _WIDEST_BLOCK)) ** 0.5
    risen = odds > wanted
    if not risen.any() and _trend_odds(trials, errors) <= _TREND_ODDS:
        return None
    long, own_errors = _SHARES[proper] >= _LONG, newest_errors[widths - 1]
    rates = (own_errors - ~long * short_odds * np.sqrt(own_errors)) / newest[widths - 1]
    worst = np.argmax(rates * (risen | long))
    return int(starts[-widths[worst]]) if odds[worst] > 0 else None


def shared_rise(timelines: Mapping[str, Timeline]) -> dict[str, int]:
    """The start of a rise in all segments together, for each that may share in it.

    A rise that is plain in the whole history can be too faint to find in any tenth of it.
    """
    if len(timelines) < 2:
        return {}
    own = {name: Timeline(*timeline) for name, timeline in timelines.items()}
    times, wrong, weights = zip(*own.values(), strict=True)
    whole = Timeline(np.concatenate(times), np.concatenate(wrong))
    if all(each is not None for each in weights):
        whole = whole._replace(weights=np.concatenate(weights))
    if (found := _find_rise(whole)) is None:
        return {}
    since, in_weight = found
    whole = whole if in_weight else whole._replace(weights=None)
    rate, earlier_rate = whole.rate(whole.times_ms >= since), whole.rate(whole.times_ms < since)

    def may_share(timeline: Timeline) -> bool:
        """Unless far fewer of its errors are new than a rise of that size would make."""
        new, wrong = timeline.times_ms >= since, timeline.wrong
        sizes = timeline.as_cases() if in_weight else np.ones(len(new))
        if not sizes[new].any() or not sizes[~new].any():
            return False
        share = sizes[new].sum() / sizes.sum()
        part = rate * share / (rate * share + earlier_rate * (1 - share))
        errors = sizes[wrong].sum()
        spread = np.sqrt(errors * part * (1 - part))
        return bool(sizes[wrong & new].sum() >= errors * part - _SPARED_ODDS * spread)

    return {name: since for name, timeline in own.items() if may_share(timeline)}


def _stretch_odds(newest: Floats, newest_errors: Floats, widths: Ints) -> Floats:
    """By how many standard errors each stretch is worse: the likelihood ratio's signed root."""
    sums = np.array([newest_errors, newest - newest_errors])
    # By wrong or right, inside or before the stretch, and stretch.
    seen = np.stack([sums[:, widths - 1], sums[:, -1:] - sums[:, widths - 1]], axis=1)
    expected = seen.sum(axis=1, keepdims=True) * seen.sum(axis=0) / newest[-1]
    deviance = 2 * (seen * np.log(np.where(seen > 0, seen / expected, 1))).sum(axis=(0, 1))
    odds: Floats = np.copysign(np.sqrt(np.abs(deviance)), (seen - expected)[0, 0])
    return odds


def _trend_odds(trials: Floats, errors: Floats) -> float:
    """Likewise for a steady climb: the Cochran-Armitage test on the trials' places in time."""
    rate = errors.sum() / trials.sum()
    newness = trials.sum() / 2 - (trials.cumsum() - trials / 2)
    variance = rate * (1 - rate) * (trials * newness**2).sum()
    scatter = _scatter(trials, errors, _WIDEST_BLOCK)
    return float((errors * newness).sum() / np.sqrt(variance * scatter))


def _scatter(trials: Floats, errors: Floats, width: int) -> float:
    """How many times more the blocks' rates vary about a straight line than chance makes them.

    A history with bad weekends has not got worse just because it ends on one.
    """
    # With few distinct times there are few bins, and each is long already.
    width = max(min(width, len(trials) // 6), 1)
    trials, errors = np.add.reduceat([trials, errors], np.arange(0, len(trials), width), axis=1)
    rate = errors.sum() / trials.sum()
    if len(trials) < 4 or not 0 < rate < 1:
        return 1.0
    place = trials.sum() / 2 - (trials.cumsum() - trials / 2)
    excess = errors - rate * trials
    pearson = (excess**2 / trials).sum() - (excess * place).sum() ** 2 / (trials * place**2).sum()
    return max(float(pearson / (rate * (1 - rate) * (len(trials) - 2))) / _SCATTER_BY_CHANCE, 1.0)
