"""How the history is split, which settings are tried, and how they are tested."""

from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from grounded_decision.cases.table import Cases
from grounded_decision.errors import UserError
from grounded_decision.policy.checks import MARGIN_OFF
from grounded_decision.policy.grid import ParameterGrid
from grounded_decision.policy.params import RecipeName
from grounded_decision.policy.target import Procedure, check_choice, check_procedure

_CLASSIC_GRID = ParameterGrid()
_WIDE_GRID = replace(
    _CLASSIC_GRID,
    reconstruction_margins=(MARGIN_OFF, *_CLASSIC_GRID.reconstruction_margins),
    conformal_alphas=tuple(step / 100 for step in range(98)),
)


@dataclass(frozen=True, slots=True)
class Recipe:
    """Vary `WIDE` or `CLASSIC` with `dataclasses.replace`."""

    name: RecipeName
    calibration_fraction: float
    holdout_fraction: float
    procedure: Procedure = "fixed_sequence"
    # None stands for the recipe's own, less the checks whose inputs the history lacks.
    grid: ParameterGrid | None = None
    # How many decision lines that grid tries besides each case's own.
    decision_lines: int = 0

    def __post_init__(self) -> None:
        check_choice("recipe", self.name, get_args(RecipeName))
        check_procedure(self.procedure)
        for name in ("calibration_fraction", "holdout_fraction"):
            if not 0 <= getattr(self, name) < 1:
                raise UserError(f"{name} must lie in [0, 1), not {getattr(self, name)}")
        if self.calibration_fraction + self.holdout_fraction >= 1:
            raise UserError("calibration_fraction and holdout_fraction leave no risk part")
        if not 0 <= self.decision_lines <= 20:
            raise UserError(f"decision_lines must be from 0 to 20, not {self.decision_lines}")

    def grid_for(self, cases: Cases, lines: tuple[float | None, ...]) -> ParameterGrid:
        if self.grid is not None:
            return self.grid
        grid = _WIDE_GRID if self.name == "wide" else _CLASSIC_GRID
        _, n, degree, lambda_hat, p_hat, own_line, support = ~np.isnan(cases.evidence)
        has_strength = (degree & lambda_hat).any()
        has_window = (n & p_hat & (own_line | (len(lines) > 1))).any()
        return ParameterGrid(
            grid.reconstruction_margins if has_strength else (MARGIN_OFF,),
            grid.window_prefactors if has_window else (0.0,),
            lines if has_window else (None,),
            grid.conformal_alphas,
            grid.minimum_supports if support.any() else (0.0,),
        )


CLASSIC = Recipe("classic", calibration_fraction=0.3, holdout_fraction=0.2)
WIDE = Recipe("wide", calibration_fraction=0.2, holdout_fraction=0.0)


def as_recipe(recipe: Recipe | str) -> Recipe:
    if isinstance(recipe, Recipe):
        return recipe
    check_choice("recipe", recipe, get_args(RecipeName))
    return WIDE if recipe == "wide" else CLASSIC
