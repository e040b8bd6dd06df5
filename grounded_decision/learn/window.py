"""The counts of the newest cohorts that together hold a given amount."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from grounded_decision.cases.table import Floats, Ints

Weigh = Callable[[Ints], Floats | Ints]


def newest(rows: Ints, weigh: Weigh, size: float) -> Ints:
    """The fewest last rows that weigh `size` together, or all of them."""
    # A quotient such as 5000 tenths must not fall short of 500 by a rounding error.
    short = int(np.searchsorted(weigh(rows)[::-1].cumsum(), size - 1e-6))
    return rows[max(len(rows) - short - 1, 0) :]


@dataclass(slots=True)
class Window:
    """Neighbouring cohorts share a row, so that any size fits a snapshot.

    Which cohorts share one depends on the running weight alone, not on how they were batched.
    """

    rows: Ints
    # The sum of the rows that have left the window.
    dropped: Ints

    @classmethod
    def of(cls, columns: int) -> Self:
        return cls(np.zeros((0, columns), np.int64), np.zeros(columns, np.int64))

    def extend(self, tally: Ints, weigh: Weigh, size: int, most_rows: int) -> None:
        rows = np.concatenate((self.rows, tally))
        weights = weigh(rows)
        before = weigh(self.dropped) + weights.cumsum() - weights
        block = np.floor(before * (most_rows / size) + 1e-6)
        starts = np.flatnonzero(np.concatenate(([True], block[1:] != block[:-1])))
        rows = np.add.reduceat(rows, starts)
        self.rows = newest(rows, weigh, size)
        self.dropped = self.dropped + rows[: len(rows) - len(self.rows)].sum(axis=0)

    @property
    def total(self) -> Ints:
        total: Ints = self.rows.sum(axis=0)
        return total
