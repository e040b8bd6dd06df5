"""The errors that came since the last few looks, beside the outcomes that fell due meanwhile.

A slice is too long to see a collapse in: its first errors would be lost among the good cases.
"""

import numpy as np

from grounded_decision.cases.table import Floats
from grounded_decision.loop.steer.rungs import RUNGS
from grounded_decision.loop.steer.slices import ACT_ERRORS, ACTS, Slices
from grounded_decision.loop.steer.terms import Terms

# So many errors at once, after a silence that should have had as many, came as a batch.
_BATCH_ERRORS = 8


class Arrivals:
    def __init__(self, batch_every_ms: int) -> None:
        # Errors by rung, and then outcomes by rung.
        self._sums = np.zeros(2 * RUNGS)
        self._before: Slices | None = None
        self._silent_ms = self._since_batch_ms = 0
        self._last_gaps_ms = (batch_every_ms, batch_every_ms)

    @property
    def batch_every_ms(self) -> int:
        """For a feed that delivers in batches, such as one file a day. Otherwise 0."""
        every_ms = min(self._last_gaps_ms)
        return every_ms if self._since_batch_ms < 8 * every_ms else 0

    def add(
        self, slices: Slices, fell_due: Floats, steps: Floats, elapsed_ms: int, terms: Terms
    ) -> Floats:
        """Returns the sums. `steps` are the shortest memory's: only young slices are news."""
        before, self._before = self._before, slices
        if before is None or not len(slices):
            return self._sums * 0
        errors = slices.counts[:, ACT_ERRORS].copy()
        _, before = before.split(int(slices.end_ms[0]) - 1)
        errors[slices.end_ms.searchsorted(before.end_ms)] -= before.counts[:, ACT_ERRORS]
        self._note_batches(float(errors.sum()), elapsed_ms)

        youth, cluster = np.exp(steps.cumsum() - steps.sum()), terms.settings.cluster_size
        outcomes = (youth * fell_due) @ slices.counts[:, ACTS]
        step = outcomes.sum() / terms.cases_per_error + elapsed_ms / terms.settings.slice_ms
        news = np.append((youth @ errors).clip(0), outcomes) / cluster
        self._sums = self._sums * np.exp(-step) + news
        most = terms.memory_cases[-1] / cluster
        capped: Floats = self._sums * min(most / (self._sums[RUNGS:].sum() + 1e-9), 1)
        return capped

    def _note_batches(self, errors: float, elapsed_ms: int) -> None:
        gap_ms = self._silent_ms + elapsed_ms
        self._since_batch_ms += elapsed_ms
        if errors * self._silent_ms > _BATCH_ERRORS * gap_ms:
            self._last_gaps_ms, self._since_batch_ms = (self._last_gaps_ms[1], gap_ms), 0
        self._silent_ms = 0 if errors else gap_ms
