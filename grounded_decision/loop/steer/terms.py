"""What one segment is steered by, and the scales that follow from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from grounded_decision.cases.table import Floats
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.records.settings import Settings
from grounded_decision.loop.steer.rungs import Ladder
from grounded_decision.policy.params import LearnedParameters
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
    # How many rungs the params act on. Here and above, the most of any model's.
    ceiling: int
    # Steering counts weight in cases of this many parts, and calls those cases.
    typical: float = 1.0
    # Whether silence means correct for any of the segment's actions.
    some_silent: bool = False
    # The share of held cases that are meant to get an outcome.
    holds_audited: float = 1.0

    @classmethod
    def of(cls, control: ControlState, name: str, ladders: dict[str, Ladder]) -> Self:
        settings, target = control.settings, control.target_of(name)
        assert settings is not None and target is not None
        rate = max(_tested_rate(control.params_of(name)[model]) for model in ladders)
        if not target.counts_holds:
            # With no outcomes yet, the params act as they were certified to.
            rate = min(rate, 0.98 * AIM * target.max_risk)
        return cls(
            settings,
            target,
            rate,
            max(ladder.ceiling for ladder in ladders.values()),
            control.scale_of(name).typical,
            bool(control.silent_actions(name)[0]),
            settings.audit_rate or 1 if control.audit_adds_to_feed(name) else 1,
        )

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


def _tested_rate(learned: LearnedParameters) -> float:
    acts, errors = float(learned.risk_split.acts), float(learned.risk_split.errors)
    if (weights := learned.weights) and weights.typical:
        acts, errors = (each / weights.typical for each in weights.risk_split)
    return (errors + 0.5) / (acts + 1)
