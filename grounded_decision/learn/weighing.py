"""The cap on weights, and each case's size under it. Both are planned on the calibration part."""

import math
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context, Decimal

import numpy as np

from grounded_decision.cases.schema import WEIGHT_RANGE
from grounded_decision.cases.table import Bools, Floats
from grounded_decision.learn.betting import Prospects
from grounded_decision.learn.split import Part, Split
from grounded_decision.policy.checks import is_weight
from grounded_decision.policy.weights import LIGHTEST_CAP, Weights

_CAP_QUANTILES = (0.999, 0.998, 0.995, 0.99, 0.98, 0.95, 0.9)
_TWO_DIGITS_UP = Context(prec=2, rounding=ROUND_CEILING)
# So many evenly spaced weights stand for all of the calibration part's.
_MOST_WEIGHTS = 4_000
# As many errors as it takes to half believe that heavy cases err more, or less.
_TILT_PRECISION = 10
# The share of the cases within the cap that a choice is expected to act on.
_LIKELY_ACTED = 0.75


@dataclass(frozen=True, slots=True)
class Weighing:
    """By default every case weighs 1."""

    cap: float = 1.0
    # Each case's weight as a share of the cap: 1 if it is heavier, 0 if it has none. None: all 1.
    sizes: Floats | None = None
    over_cap: Bools | bool = False
    # None if the calibration cases all weigh the same as the cap, so that the test is binomial.
    prospects: Prospects | None = None
    # The logarithm of the wealth that the bets aim for.
    goal: float = 0.0


def weigh(split: Split, weights: Weights | None, max_risk: float, goal: float) -> Weighing:
    if weights is None:
        return Weighing()
    values = split.history.cases.weights(weights.by)
    values = np.where(is_weight(values), values, 0.0)
    planning = (split.parts == Part.CALIBRATION) & ~split.invalid & (values >= LIGHTEST_CAP)
    sample, chances = _sample(values[planning], split.wrong[planning])
    if weights.cap_was_given and weights.cap:
        cap = weights.cap
    elif not len(sample) or sample[0] == sample[-1]:
        cap = float(sample[0]) if len(sample) else 1.0
    else:
        errors, count = np.count_nonzero(split.wrong & planning), np.count_nonzero(planning)
        # On the high side: a cap that is too low costs a few acts, and one too high costs all.
        chances *= (errors + 2 * math.sqrt(errors) + 2) / count
        trials = count * split.size(Part.RISK) / split.size(Part.CALIBRATION)
        cap = _best_cap(sample, chances, _LIKELY_ACTED * max(trials, 1), max_risk, goal)
    within = sample <= cap
    alike = (sample[within] == cap).all()
    prospects = None if alike else Prospects.of(sample[within] / cap, chances[within], max_risk)
    return Weighing(cap, np.minimum(values, cap) / cap, values > cap, prospects, goal)


def _sample(weights: Floats, wrong: Bools) -> tuple[Floats, Floats]:
    """Weights in order, and how many times the mean chance of error each is forecast to have."""
    if not len(weights):
        return weights, weights
    places = np.linspace(0, len(weights) - 1, min(len(weights), _MOST_WEIGHTS)).round().astype(int)
    sample = np.sort(weights)[places]
    logs = np.log(sample)
    centre, spread = logs.mean(), logs.std() + 1e-9

    def standard(values: Floats) -> Floats:
        scores: Floats = (np.log(values) - centre) / spread
        return scores.clip(-3, 3)

    # If the chance is exp(tilt · z) for a normal z, the errors' mean z is the tilt.
    tilt = standard(weights[wrong]).sum() / (np.count_nonzero(wrong) + _TILT_PRECISION)
    chances = np.exp(tilt * standard(sample))
    return sample, chances / chances.mean()


def _best_cap(sample: Floats, chances: Floats, trials: float, risk: float, goal: float) -> float:
    """A high cap weakens the test, and a low one holds cases. Take the one forecast to act most."""

    def share_acted(cap: float) -> float:
        within = sample <= cap
        sizes = sample[within] / cap
        total = np.array([trials * sizes.sum() / len(sample)])
        bearable = Prospects.of(sizes, chances[within], risk).bearable(total, goal).max()
        room = bearable / np.average(chances[within], weights=sizes)
        # If errors grow as the square of the score's rank, the share that fits is the root.
        return float(len(sizes) * math.sqrt(min(room, 1)) if room > 0 else room)

    quantiles = np.quantile(sample, _CAP_QUANTILES, method="higher").tolist()
    caps = (
        min(float(Decimal(repr(q)).normalize(_TWO_DIGITS_UP)), WEIGHT_RANGE[1]) for q in quantiles
    )
    return max(dict.fromkeys(caps), key=share_acted)


def typical_size(sizes: Floats) -> float:
    """The one size of case whose counts would vary by chance as much as sums of these do."""
    return float(np.square(sizes).sum() / total) if (total := sizes.sum()) else 0.0


def error_size(sizes: Floats, wrong_sizes: Floats) -> float:
    """The same for errors. A few may all be small by luck, so it is at least that of all."""
    return max(typical_size(sizes), typical_size(wrong_sizes)) or 1.0
