"""How a tally becomes errors and trials. The three readings differ in a case with no outcome."""

from dataclasses import dataclass

import numpy as np

from grounded_decision.cases import Floats, Ints
from grounded_decision.loop.settings import Settings
from grounded_decision.loop.tally import (
    HELD_LABELLED,
    HELD_MISSING,
    MISSING,
    RIGHT,
    SILENT,
    WRONG,
    counted,
    labelled,
)


@dataclass(frozen=True, slots=True)
class Reading:
    settings: Settings
    # Under `false_act_rate` a held case is a trial, and can never be an error.
    holds_are_trials: bool

    def missing_as_right(self, tally: Ints) -> tuple[Floats, Floats]:
        """For the alarm before a cohort settles: errors that come early cannot inflate the rate."""
        return self._votes(tally[..., WRONG], self._acts(tally) + self._holds(tally))

    def missing_left_out(self, tally: Ints) -> tuple[Floats, Floats]:
        """For the alarm once a cohort has settled: thin labels cannot dilute the rate."""
        acts = self._acts(tally)
        known = acts - tally[..., MISSING]
        if not self.holds_are_trials:
            return self._votes(tally[..., WRONG], known)
        # Holds are thinned as the acts were, or they would dilute it instead.
        share = np.where(acts > 0, known / np.maximum(acts, 1), 1)
        return self._votes(tally[..., WRONG], known + share * self._holds(tally))

    def for_upper_bound(self, tally: Ints) -> tuple[Floats, Floats]:
        """Missing counts as wrong, unless the user has declared that it is missing at random."""
        if self.settings.missing_at_random:
            return self.missing_left_out(tally)
        errors = tally[..., WRONG] + tally[..., MISSING]
        return self._votes(errors, self._acts(tally) + self._holds(tally))

    def learnable(self, tally: Ints) -> int:
        """How many of the cases re-learning can use."""
        return int(labelled(tally) if self.settings.missing_at_random else counted(tally))

    def _acts(self, tally: Ints) -> Ints:
        return tally[..., RIGHT] + tally[..., SILENT] + tally[..., WRONG] + tally[..., MISSING]

    def _holds(self, tally: Ints) -> Ints | int:
        return tally[..., HELD_LABELLED] + tally[..., HELD_MISSING] if self.holds_are_trials else 0

    def _votes(self, errors: Ints, trials: Ints | Floats) -> tuple[Floats, Floats]:
        return errors / self.settings.cluster_size, trials / self.settings.cluster_size
