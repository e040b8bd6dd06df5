"""Whether the cases that re-learning has collected still describe the present."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from grounded_decision.cases.table import Floats
from grounded_decision.loop.steer.evidence import Observed
from grounded_decision.loop.steer.forecast import Forecast
from grounded_decision.loop.steer.rungs import RUNGS
from grounded_decision.loop.steer.slices import Slices
from grounded_decision.loop.steer.terms import Terms

# A sample is stale when its errors differ from the forecast's by this factor, and beyond chance.
_FACTOR, _STANDARD_ERRORS = 1.3, 4


@dataclass(frozen=True, slots=True)
class EpisodeOutcomes:
    """Of the cases decided since an episode opened."""

    opened_at_ms: int = 0
    # By rung.
    errors: Floats = field(default_factory=lambda: np.zeros(RUNGS))
    outcomes: Floats = field(default_factory=lambda: np.zeros(RUNGS))

    def extended(self, slices: Slices, seen: Observed, terms: Terms) -> Self:
        first = slices.end_ms.searchsorted(self.opened_at_ms + terms.settings.slice_ms)
        return replace(
            self,
            errors=self.errors + seen.errors[first:].sum(axis=0),
            outcomes=self.outcomes + seen.outcomes[first:].sum(axis=0),
        )

    def differs_from(self, said: Forecast, terms: Terms) -> bool:
        """The shortest memory and the latest arrivals come and go too fast to judge by."""
        # Nothing new is heard of the rungs that the params hold.
        rungs = slice(terms.ceiling - 1)
        expected = self.outcomes[rungs] @ said.stages[-3, rungs]
        fewer, more = sorted((float(self.errors[rungs].sum()), float(expected)))
        noise = (more * terms.settings.cluster_size) ** 0.5
        return bool(more > _FACTOR * fewer and more - fewer > _STANDARD_ERRORS * noise)
