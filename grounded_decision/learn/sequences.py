"""The order of a fixed-sequence test. Nothing here sees an outcome of the risk part."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from grounded_decision.cases import Ints
from grounded_decision.learn.grid import ParameterGrid
from grounded_decision.learn.statistics import minimum_trials_to_certify
from grounded_decision.learn.tails import log_tails
from grounded_decision.learn.target import RiskTarget


@dataclass(frozen=True, slots=True)
class Forecast:
    """Each candidate's counts on the calibration cases, and the size of the part they stand for."""

    acts: Ints
    errors: Ints
    cases: int
    risk_cases: int

    def scaled(self, counts: Ints) -> Ints:
        scaled: Ints = np.rint(counts * (self.risk_cases / max(self.cases, 1))).astype(np.int64)
        return scaled


def by_predicted_p_value(
    forecast: Forecast, candidates: Ints, target: RiskTarget, level: Fraction
) -> Ints:
    """Most promising first; ties to fewer acts, then grid order. The hopeless are left out."""
    if not forecast.cases:
        return candidates
    acts = forecast.acts[candidates]
    trials = forecast.scaled(np.full_like(acts, forecast.cases) if target.counts_holds else acts)
    enough = trials >= minimum_trials_to_certify(target.max_risk, level)
    candidates, acts, trials = candidates[enough], acts[enough], trials[enough]
    logs = log_tails(forecast.scaled(forecast.errors[candidates]), trials, target.max_risk)
    return candidates[np.lexsort((candidates, acts, logs))]


def wide_sequences(
    forecast: Forecast, grid: ParameterGrid, target: RiskTarget, level: Fraction
) -> list[Ints]:
    """One sequence on the score alone and, if the grid has graph checks, one over all of it."""
    everything = np.arange(grid.size)
    loosest = (
        np.argmin(grid.reconstruction_margins),
        np.argmin(grid.window_prefactors),
        0,
        slice(None),
        np.argmin(grid.minimum_supports),
    )
    score_alone = everything.reshape(grid.shape)[loosest]
    families = [score_alone] if len(score_alone) == grid.size else [score_alone, everything]
    sequences = []
    for family in families:
        order = by_predicted_p_value(forecast, family, target, level / len(families))
        acts = forecast.acts[order]
        sequences.append(order[acts > np.maximum.accumulate(np.append(0, acts))[:-1]])
    return sequences
