"""How a segment's weights are counted: in whole parts, so that every sum of them is exact.

A part is a power of ten of the weight's own unit, so cents stay whole. It is fixed by the segment's
first certified params, and the counts of later params and of other models add to theirs.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from grounded_decision.cases.table import Floats, Ints
from grounded_decision.loop.records.counts import MOST_PARTS
from grounded_decision.policy.params import LearnedParameters

_DIGITS_OF_A_TYPICAL_WEIGHT = 6
# Params whose typical weight differs by more are taken to be in another unit, such as cents.
_MOST_CHANGE = 30


@dataclass(frozen=True, slots=True)
class Scale:
    """The defaults are for no weights: each case is one part, and as heavy as any."""

    parts_per_unit: Fraction = Fraction(1)
    # In parts, as are the caps.
    typical: float = 1.0
    # From each activation on, the heaviest case that any model's params act on.
    since: tuple[int, ...] = (-1,)
    caps: tuple[int, ...] = (1,)

    @property
    def began(self) -> int | None:
        """The activation of the first params that weighed by it."""
        return self.since[1] if len(self.since) > 1 else None

    def suits(self, learned: LearnedParameters) -> bool:
        ratios = (typical * self.parts_per_unit / self.typical for typical in _typical([learned]))
        return self == NOT_YET_WEIGHED or all(1 / _MOST_CHANGE < r < _MOST_CHANGE for r in ratios)

    def following(self, offset: int, in_force: list[LearnedParameters]) -> "Scale":
        if not (typical := max(_typical(in_force), default=None)):
            return self
        scale = self
        if self == NOT_YET_WEIGHED:
            exponent = _DIGITS_OF_A_TYPICAL_WEIGHT - 1 - math.floor(math.log10(typical))
            parts_per_unit = Fraction(10) ** exponent
            scale = Scale(parts_per_unit, typical * parts_per_unit)
        heaviest = max(learned.weight_cap for learned in in_force if learned.certified)
        cap = min(max(math.ceil(heaviest * scale.parts_per_unit), 1), MOST_PARTS)
        if cap == scale.caps[-1]:
            return scale
        return replace(scale, since=(*scale.since, offset), caps=(*scale.caps, cap))

    def caps_at(self, activation: Ints) -> Floats:
        caps: Floats = np.array(self.caps, np.float64)
        return caps[np.searchsorted(self.since, activation, side="right") - 1]

    def weight_of(self, parts: float) -> Fraction:
        return Fraction(parts) / (self.parts_per_unit or 1)


UNWEIGHTED = Scale()
# Until some params are certified nothing is acted on, and a case counts for no parts.
NOT_YET_WEIGHED = Scale(Fraction(0))


def _typical(in_force: Iterable[LearnedParameters]) -> list[float]:
    weights = (learned.weights for learned in in_force if learned.certified)
    return [each.typical for each in weights if each and each.typical]
