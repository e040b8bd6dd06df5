"""Rungs: the bands of the score that cases are counted in, and between which the cut-off moves.

A rung is a rank among the calibration scores, not a score. So what is known of it carries over to
params for another model, whose scores may have another scale.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from grounded_decision.cases.table import Floats
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.records.counts import NO_RUNG
from grounded_decision.policy.models import MAX_MODELS
from grounded_decision.policy.params import LearnedParameters
from grounded_decision.policy.policy import MAX_SEGMENTS

RUNGS = NO_RUNG
# Evenly spaced in log-odds, from 1.8% to 99.9%: rare errors get fine steps at the top.
_RANKS = 1 / (1 + np.exp(-np.linspace(-4, 7, RUNGS - 1)))
_LADDERS: dict[tuple[str, str], "Ladder"] = {}


@dataclass(frozen=True, slots=True)
class Ladder:
    # The highest score of each rung but the last.
    edges: Floats
    # The highest score that the params act on, and the highest that they were tested on.
    certified: float
    tested: float
    # Below every valid score.
    none: float

    @classmethod
    def of(cls, ranked_by: LearnedParameters, in_force: LearnedParameters) -> Self:
        scores = np.concatenate([*ranked_by.calibration_scores.values(), ()])
        # Never a mean of two scores, which could overflow.
        edges = np.quantile(scores if len(scores) else [0.0], _RANKS, method="lower")
        tested = in_force.highest_score
        if tested is None:
            tested = max(map(max, filter(None, in_force.calibration_scores.values())), default=0.0)
        # One cut-off serves all actions, so it stops at the least tested.
        tested = min([tested, *(in_force.highest_by_action or {}).values()])
        certified = max(map(in_force.highest_passing, in_force.actions), default=0.0)
        return cls(edges, certified, tested, in_force.score_range[0] - 1)

    @property
    def ceiling(self) -> int:
        """How many rungs the params act on, wholly or in part."""
        return int(self.edges.searchsorted(self.certified)) + 1

    def cutoff(self, rungs: int, beyond: bool) -> float | None:
        """The highest score acted on if this many rungs are. None where it is the params' own."""
        if rungs == 0:
            return self.none
        edge = float(self.edges[rungs - 1]) if rungs < RUNGS else np.inf
        if edge < self.certified:
            return edge
        return edge if beyond and (edge := min(edge, self.tested)) > self.certified else None


def ladders_of(control: ControlState) -> dict[str, dict[str, Ladder]]:
    """By segment and model: none under --steer off, and none for params that are uncertified."""
    if control.models is None or control.settings is None or control.settings.steer == "off":
        return {}
    ladders: dict[str, dict[str, Ladder]] = {}
    for model, name, learned in control.models.certificates:
        if learned.certified:
            ranked_by = control.segments[name].ranked_by.get(model, learned)
            ladders.setdefault(name, {})[model] = _ladder(ranked_by, learned)
    return ladders


def _ladder(ranked_by: LearnedParameters, in_force: LearnedParameters) -> Ladder:
    """Kept by version: most control records change one segment's params, or none."""
    versions = ranked_by.fingerprint, in_force.fingerprint
    if versions not in _LADDERS:
        if len(_LADDERS) >= 2 * MAX_MODELS * MAX_SEGMENTS:
            _LADDERS.clear()
        _LADDERS[versions] = Ladder.of(ranked_by, in_force)
    return _LADDERS[versions]
