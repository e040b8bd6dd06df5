"""Tests of many hypotheses that certify a false one with probability at most the level.

See Angelopoulos, Bates, Candes, Jordan and Lei, "Learn then Test", arXiv:2110.01052.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from grounded_decision.cases.table import Bools, Floats, Ints

# Which of these hypotheses have a p-value of at most this level.
Passes = Callable[[Ints, Fraction], Bools]
# Hypotheses to test in turn, and their share of the level.
Stretch = tuple[Ints, Fraction]


@dataclass(frozen=True, slots=True)
class Tests:
    """The tests in the order planned. A sequence may leave hypotheses out."""

    indices: Ints
    # The level that each had to reach, and 0 for one that was never tested.
    levels: Floats
    certified: Bools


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


def fixed_sequence(stretches: Sequence[Stretch], passes: Passes) -> Tests:
    """Test in an order fixed without seeing the data, and stop at the first failure.

    With several stretches this is Wiens' fallback procedure: each starts with its own share of
    the level, to which it adds that of the stretch before it if that one passed to its end.
    """
    order, levels, certified = [np.zeros(0, np.int64)], [np.zeros(0)], [np.zeros(0, bool)]
    held = Fraction(0)
    for stretch, share in stretches:
        held += share
        done = _leading_passes(passes(stretch, held))
        places = np.arange(len(stretch))
        order.append(stretch)
        levels.append(np.where(places <= done, float(held), 0.0))
        certified.append(places < done)
        if done < len(stretch):
            held = Fraction(0)
    return Tests(np.concatenate(order), np.concatenate(levels), np.concatenate(certified))


def _leading_passes(passed: Bools) -> int:
    return len(passed) if passed.all() else int(passed.argmin())
