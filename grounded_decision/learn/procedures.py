"""Tests of many hypotheses that certify a false one with probability at most the level.

See Angelopoulos, Bates, Candes, Jordan and Lei, "Learn then Test", arXiv:2110.01052.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from grounded_decision.cases import Bools, Floats, Ints

# Which of these hypotheses have a p-value of at most this level.
Passes = Callable[[Ints, Fraction], Bools]


@dataclass(frozen=True, slots=True)
class Tests:
    """The tests in the order planned. A hypothesis may occur more than once, or not at all."""

    indices: Ints
    # The level that each had to reach, and 0 for one that was never tested.
    levels: Floats
    certified: Bools

    @classmethod
    def concatenate(cls, parts: Sequence["Tests"]) -> "Tests":
        return cls(
            np.concatenate([part.indices for part in parts]),
            np.concatenate([part.levels for part in parts]),
            np.concatenate([part.certified for part in parts]),
        )


def bonferroni(count: int, level: Fraction, passes: Passes) -> Tests:
    indices = np.arange(count)
    return Tests(indices, np.full(count, float(level / count)), passes(indices, level / count))


def holm(ascending: Ints, level: Fraction, passes: Passes) -> Tests:
    """`ascending` sorts the hypotheses by p-value. Any order is valid; that one is best."""
    count = len(ascending)
    done, stride = 0, count
    while done < count:
        # Levels only rise, so a whole run that passes at the present one is certified.
        run = _leading_passes(passes(ascending[done : done + stride], level / (count - done)))
        if not run:
            break
        done, stride = done + run, 2 * run
    places = np.arange(count)
    levels = np.where(places <= done, float(level) / (count - places), 0.0)
    return Tests(ascending, levels, places < done)


def fixed_sequence(order: Ints, level: Fraction, passes: Passes) -> Tests:
    """`order` must have been fixed without seeing the data behind the p-values."""
    done = _leading_passes(passes(order, level))
    places = np.arange(len(order))
    return Tests(order, np.where(places <= done, float(level), 0.0), places < done)


def _leading_passes(passed: Bools) -> int:
    return len(passed) if passed.all() else int(passed.argmin())
