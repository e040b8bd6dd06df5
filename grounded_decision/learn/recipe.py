"""How the history is split, which settings are tried, and how they are tested."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import get_args

import numpy as np

from grounded_decision.cases.table import Cases
from grounded_decision.errors import UserError
from grounded_decision.policy.checks import MARGIN_OFF
from grounded_decision.policy.grid import ParameterGrid
from grounded_decision.policy.params import RecipeName
from grounded_decision.policy.target import Procedure, check_choice, check_procedure

_CLASSIC_GRID = ParameterGrid()


def _geometric(lowest_power: int, below: float, per_decade: int) -> list[float]:
    steps = range(lowest_power * per_decade, 0)
    return [share for step in steps if (share := float(f"{10 ** (step / per_decade):.2g}")) < below]


# An alpha is about the share of right cases that its cut-off holds. The steps are finer at both
# ends, where 1% would be most of what is held, or of what is acted on.
_WIDE_ALPHAS = (
    *_geometric(-4, 0.05, 10),
    *(step / 100 for step in range(5, 92)),
    *(round(1 - share, 4) for share in reversed(_geometric(-3, 0.085, 20))),
)
# Where only cut-offs are tried, the calibration part need do little more than place them.
_CUTOFF_SHARE, _CUTOFF_CASES = 0.05, 100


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

    def set_aside(self, count: int, *, graph: bool) -> tuple[int, int]:
        """The sizes of the calibration part and the hold-out. `graph`: graph checks are tried."""
        calibration = round(self.calibration_fraction * count)
        if self.name == "wide" and not graph:
            calibration = min(calibration, max(round(_CUTOFF_SHARE * count), _CUTOFF_CASES))
        return calibration, round(self.holdout_fraction * count)

    def fewest_cases(self, risk_cases: int, *, graph: bool) -> int:
        """The smallest history with a risk part of this size."""

        def suffices(count: int) -> bool:
            return count - sum(self.set_aside(count, graph=graph)) >= risk_cases

        found = bisect_left(range(2**62), True, key=suffices)
        # Where both parts round up at once, a case more leaves the risk part a case less.
        return next(filter(suffices, range(max(found - 10, 0), found + 1)), found)

    def tries_graph(self, cases: Cases) -> bool:
        return self.grid is not None or any(_inputs(cases, self.decision_lines > 0))

    def grid_for(self, cases: Cases, lines: tuple[float | None, ...], scores: int) -> ParameterGrid:
        """`scores` is the number of calibration scores, which limits how fine an alpha can be."""
        if self.grid is not None:
            return self.grid
        grid = _CLASSIC_GRID
        margins, alphas = grid.reconstruction_margins, grid.conformal_alphas
        if self.name == "wide":
            margins = (MARGIN_OFF, *margins)
            alphas = (0.0, *(a for a in _WIDE_ALPHAS if min(a, 1 - a) * (scores + 1) >= 1))
        has_strength, has_window, has_support = _inputs(cases, len(lines) > 1)
        return ParameterGrid(
            margins if has_strength else (MARGIN_OFF,),
            grid.window_prefactors if has_window else (0.0,),
            lines if has_window else (None,),
            alphas,
            grid.minimum_supports if has_support else (0.0,),
        )


def _inputs(cases: Cases, learns_line: bool) -> tuple[bool, bool, bool]:
    """Whether any case has what the reconstruction, knife-edge and support checks need."""
    _, n, degree, lambda_hat, p_hat, own_line, support = ~np.isnan(cases.evidence)
    return (degree & lambda_hat).any(), (n & p_hat & (own_line | learns_line)).any(), support.any()


CLASSIC = Recipe("classic", calibration_fraction=0.3, holdout_fraction=0.2)
WIDE = Recipe("wide", calibration_fraction=0.2, holdout_fraction=0.0)


def as_recipe(recipe: Recipe | str) -> Recipe:
    if isinstance(recipe, Recipe):
        return recipe
    check_choice("recipe", recipe, get_args(RecipeName))
    return WIDE if recipe == "wide" else CLASSIC
