"""Decisions number segments as the params then in force did. These map them to today's numbers."""

from collections.abc import Collection, Iterable

import numpy as np

from grounded_decision.cases.table import Ints
from grounded_decision.loop.records.counts import UNSEEN_SEGMENT


class Layouts:
    """The segments that the params have had, for as long as they have been of the same field."""

    def __init__(self, since: int, names: Iterable[str]) -> None:
        self._names: dict[int, tuple[str | None, ...]] = {}
        self.add(since, names)

    def add(self, offset: int, names: Iterable[str], anew: Collection[str] = ()) -> None:
        """Earlier decisions do not count for the segments that begin `anew`."""
        for since, layout in self._names.items():
            self._names[since] = tuple(None if name in anew else name for name in layout)
        self._names[offset] = tuple(names)
        today = {name: number for number, name in enumerate(self._names[offset])}
        # The first row is for earlier activations, and the last column for unseen segments.
        width = max(map(len, self._names.values())) + 1
        self._numbers = np.full((len(self._names) + 1, width), UNSEEN_SEGMENT)
        for row, layout in zip(self._numbers[1:], self._names.values(), strict=True):
            row[: len(layout)] = [today.get(name, UNSEEN_SEGMENT) for name in layout]

    def names_at(self, offset: int) -> tuple[str | None, ...]:
        """Of the layout that began at this offset, or none if it was of another field."""
        return self._names.get(offset, ())

    def renumber(self, activation: Ints, segment: Ints) -> Ints:
        """A segment that today's params lack becomes UNSEEN_SEGMENT."""
        layout = np.searchsorted(list(self._names), activation, side="right")
        numbers: Ints = self._numbers[layout, np.minimum(segment, self._numbers.shape[1] - 1)]
        return numbers
