"""Every candidate's acts and errors, in one pass over the cases.

A case that passes a check at some threshold passes it at every looser one. So it falls in one cell
of the grid, given by how many thresholds of each check it passes, and a candidate acts on the cases
in all cells at or beyond its own. That takes time in cases plus candidates, not their product.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases.table import Cases, Categories, Floats, Ints
from grounded_decision.gate import log_sizes
from grounded_decision.learn.calibration import CalibrationScores
from grounded_decision.policy import checks
from grounded_decision.policy.grid import ParameterGrid

# Few enough cases that a chunk's intermediate arrays stay in the processor's cache.
_CHUNK = 1 << 14
# The longest axis comes last among a cell's coordinates, where numpy runs along it fastest.
ALPHA_AXIS = 3


@dataclass(frozen=True, slots=True)
class Cells:
    """Each case's cell: how many margins, prefactors, supports and alphas it passes."""

    shape: tuple[int, ...]
    # By decision line and case.
    places: NDArray[np.int32]

    def take(self, rows: Ints) -> "Cells":
        return Cells(self.shape, self.places.take(rows, axis=1))

    def count(self, groups: NDArray[np.int8], group_count: int) -> Ints:
        """Cases by group, line and cell. Those whose group is `group_count` are left out."""
        size = math.prod(self.shape)
        tables = []
        for places in self.places:
            cells = np.multiply(groups, size, dtype=np.intp)
            cells += places
            tables.append(np.bincount(cells, minlength=(group_count + 1) * size))
        return np.stack([table.reshape(-1, *self.shape)[:-1] for table in tables], axis=1)

    def total(self, values: Floats) -> Floats:
        """The sum of the cases' values, by line and cell."""
        tables = [np.bincount(places, values, math.prod(self.shape)) for places in self.places]
        return np.stack(tables, dtype=np.float64).reshape(-1, *self.shape)


def place_cases(cases: Cases, grid: ParameterGrid, calibration: CalibrationScores) -> Cells:
    margins, prefactors, supports, alphas = thresholds = [np.unique(a) for a in _axes(grid)]
    shape = tuple(len(values) + 1 for values in thresholds)
    alphas_passed = _alphas_passed(cases.actions, calibration, alphas.tolist())

    places = np.zeros((len(grid.decision_lines), len(cases)), np.int32)
    for cells, learned_line in zip(places, grid.decision_lines, strict=True):
        for start in range(0, len(cases), _CHUNK):
            rows = slice(start, start + _CHUNK)
            score, n, degree, lambda_hat, p_hat, own_line, support = cases.evidence[:, rows]
            line = own_line if learned_line is None else learned_line
            log_n = log_sizes(n) if prefactors[-1] else 1.0
            with np.errstate(all="ignore"):  # invalid values, in cases that are left out
                strength = checks.evidence_strength(degree, lambda_hat)
                passed = (
                    _tally(checks.is_strong(strength, margins[:, None])),
                    _tally(checks.is_clear_of_line(p_hat, line, log_n, prefactors[:, None])),
                    _tally(checks.is_supported(support, supports[:, None], True)),
                    alphas_passed(score, rows),
                )
            cell = cells[rows]
            for size, level in zip(shape, passed, strict=True):
                cell *= size
                cell += level
    return Cells(shape, places)


def by_candidate(cells: NDArray[Any], grid: ParameterGrid) -> NDArray[Any]:
    """From a quantity by line and cell to its sum over each candidate's acts, in grid order."""
    # Each entry is made to cover the cells at or beyond its own. None acts on those at level 0.
    sums = cells[:, 1:, 1:, 1:, :0:-1].cumsum(axis=-1)
    for axis in (1, 2, 3):
        layers = np.moveaxis(sums, axis, 0)
        for layer in reversed(range(len(layers) - 1)):
            layers[layer] += layers[layer + 1]
    sums = sums[..., ::-1]
    for axis, values in enumerate(_axes(grid), start=1):
        if list(values) != (ascending := sorted(set(values))):
            sums = sums.take(np.searchsorted(ascending, values), axis)
    return sums.transpose(1, 2, 0, 4, 3).flatten()


def _axes(grid: ParameterGrid) -> tuple[tuple[float, ...], ...]:
    return (
        grid.reconstruction_margins,
        grid.window_prefactors,
        grid.minimum_supports,
        grid.conformal_alphas,
    )


def _tally(passes: NDArray[np.bool_]) -> NDArray[Any]:
    tally: NDArray[Any] = passes.view(np.uint8).sum(axis=0, dtype=np.min_scalar_type(len(passes)))
    return tally


def _alphas_passed(
    actions: Categories, calibration: CalibrationScores, alphas: Sequence[float]
) -> Callable[[Floats, slice], NDArray[Any]]:
    """A function from some rows' scores to the number of alphas that each passes."""
    # Pooled scores are one object, whose cut-offs are then found once.
    distinct = {id(scores): scores for scores in (*calibration.values(), ())}
    table_rows = {key: row for row, key in enumerate(distinct)}
    cutoffs = np.array(
        [[checks.highest_usual_score(s, a) for a in reversed(alphas)] for s in distinct.values()]
    )
    steps = np.unique(np.append(cutoffs, np.inf))
    table = np.array([len(alphas) - np.searchsorted(row, steps) for row in cutoffs], np.int32)
    row_of = {action: table_rows[id(scores)] for action, scores in calibration.items()}
    offsets = actions.lookup(row_of, table_rows[id(())]) * len(steps)
    return lambda scores, rows: table.take(offsets[rows] + np.searchsorted(steps[:-1], scores))
