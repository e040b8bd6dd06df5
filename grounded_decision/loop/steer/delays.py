"""Outcomes still to come: how long errors take to be reported, learned from the feed itself."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from grounded_decision.cases.table import Floats
from grounded_decision.loop.records.counts import DELAY_BINS
from grounded_decision.loop.steer.slices import ACT_ERRORS, ACTS, DELAYS, Slices
from grounded_decision.loop.steer.terms import Terms

# The edges of the join's bins. Ages and delays in this file are shares of the outcome window.
_EDGES = (np.arange(DELAY_BINS + 1) / DELAY_BINS) ** 2
_MIDDLES = (_EDGES[:-1] + _EDGES[1:]) / 2
_POINTS_IN_A_SLICE = (np.arange(8) + 0.5) / 8


@dataclass(frozen=True, slots=True)
class Delays:
    # The share of errors that has been reported by each of the edges.
    reported: Floats
    # The ages of cases spread evenly over each open slice.
    ages: Floats
    window_ms: int

    @classmethod
    def learn(cls, settled: Floats | None, slices: Slices, now_ms: int, terms: Terms) -> Self:
        """From the errors by delay of all that has settled, if any has, and of the open slices.

        Young slices show short delays only. So each bin is compared with the shorter ones among
        the slices that are old enough to show it, as insurers do in a chain ladder. A change in
        the error rate cancels out of that ratio.
        """
        window_ms = terms.settings.outcome_window_ms
        oldest = (now_ms - slices.end_ms + terms.settings.slice_ms) / window_ms
        span = np.maximum(oldest - np.maximum(now_ms - slices.end_ms, 0) / window_ms, 1e-12)
        ages = oldest[:, None] - np.outer(span, _POINTS_IN_A_SLICE)

        youngest = oldest - span - terms.settings.cohort_ms / window_ms
        if settled is None:
            # The longest delays would rest on the first few cases alone.
            youngest = youngest.clip(max=0.8 * oldest.max(initial=0))
        errors, old_enough = slices.counts[:, DELAYS], youngest[:, None] >= _EDGES[1:]
        in_bin = (errors * old_enough).sum(axis=0)
        sooner = (errors.cumsum(axis=1) * old_enough).sum(axis=0) - in_bin + 0.5
        if settled is not None:
            in_bin += settled
            sooner += settled.cumsum() - settled
        reported = np.append((sooner / (sooner + in_bin))[::-1].cumprod()[::-1], 1.0)
        reported[0] = 0
        delays = cls(reported, ages, window_ms)
        if settled is None and len(slices):
            return cls(reported * delays._share_seen(slices, terms), ages, window_ms)
        return delays

    def due(self, ago_ms: int = 0) -> Floats:
        """The share of each open slice's errors that should have been reported by now."""
        shares = np.interp(self.ages - ago_ms / self.window_ms, _EDGES, self.reported)
        due: Floats = shares.sum(axis=1) / len(_POINTS_IN_A_SLICE)
        return due

    @property
    def mean_ms(self) -> float:
        steps = self.reported[1:] - self.reported[:-1]
        return float(steps @ _MIDDLES / (self.reported[-1] + 1e-12)) * self.window_ms

    def _share_seen(self, slices: Slices, terms: Terms) -> float:
        """Until a slice has settled, no delay longer than the oldest age can have shown itself.

        Errors that fall short of the certificate's rate are taken to be still on their way, unless
        reports had all but ended by half that age.
        """
        found = slices.counts[:, ACT_ERRORS].sum()
        expected = terms.certified_rate * slices.counts[:, ACTS].sum(axis=1) @ self.due()
        by_half = slices.counts[:, DELAYS].sum(axis=0)[self.ages[0, 0] / 2 >= _EDGES[1:]].sum()
        ended = np.interp(self.ages[0, 0] / 2, _EDGES, self.reported) * by_half / (found + 3)
        return float(min(max(found / (expected + 1e-9), ended**2), 1))
