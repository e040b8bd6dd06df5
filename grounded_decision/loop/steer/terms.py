"""What one segment is steered by, and the scales that follow from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from grounded_decision.cases.table import Floats
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.records.settings import Settings
from grounded_decision.loop.steer.rungs import Ladder
from grounded_decision.policy.target import RiskTarget

# The budget earns this share of the target, so that ups and downs end below it.
AIM = 0.96
MEMORIES = 6


@dataclass(frozen=True)
class Terms:
    settings: Settings
    target: RiskTarget
    # The error rate among acts on the history that the params were certified on.
    certified_rate: float
    # How many rungs the params act on.
    ceiling: int

    @classmethod
    def of(cls, control: ControlState, name: str, ladder: Ladder) -> Self:
        settings, target, policy = control.settings, control.target, control.policy
        assert settings is not None and target is not None and policy is not None
        tested = policy.segments[name].risk_split
        rate = (tested.errors + 0.5) / (tested.acts + 1)
        if not target.counts_holds:
            # With no outcomes yet, the params act as they were certified to.
            rate = min(rate, 0.98 * AIM * target.max_risk)
        return cls(settings, target, rate, ladder.ceiling)

    @cached_property
    def cases_per_error(self) -> float:
        """The unit of evidence: the cases that hold one independent error at the target."""
        return self.settings.cluster_size / self.target.max_risk

    @cached_property
    def earnings(self) -> tuple[float, float]:
        """What the budget earns for each act, and for each case whatever becomes of it."""
        earned = AIM * self.target.max_risk
        return (0.0, earned) if self.target.counts_holds else (earned, 0.0)

    @cached_property
    def memory_cases(self) -> Floats:
        """The fewest cases that each memory spans, longest first: 4,096 errors' worth down to 4."""
        return self.cases_per_error * 4.0 ** np.arange(MEMORIES, 0, -1)

    @cached_property
    def memory_ms(self) -> Floats:
        """The shortest time that each spans, however heavy the traffic: 8 periods to one slice."""
        shortest = self.settings.slice_ms
        spans = np.geomspace(shortest, max(8 * self.settings.budget_period_ms, shortest), MEMORIES)
        spans[:-1] = np.minimum(spans, shortest * 8.0 ** np.arange(MEMORIES))[:-1]
        return spans[::-1]
