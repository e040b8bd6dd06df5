"""The candidate settings that the learner tests."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from grounded_decision.errors import UserError
from grounded_decision.policy.decision import check_setting

MAX_CANDIDATES = 1_000_000
MAX_AXIS_VALUES = 2_000

# Margin, prefactor, decision line, alpha and minimum support.
Settings = tuple[float, float, float | None, float, float]

# The setting whose range each axis shares. A decision line, like a support, is a share.
_AXES = {
    "reconstruction_margins": "reconstruction_margin",
    "window_prefactors": "operational_fk_prefactor",
    "decision_lines": "min_support",
    "conformal_alphas": "conformal_alpha",
    "minimum_supports": "min_support",
}


@dataclass(frozen=True, slots=True)
class ParameterGrid:
    """Every combination of five lists; the last varies fastest. Defaults: the classic grid."""

    reconstruction_margins: tuple[float, ...] = (-1.0, 0.0, 0.05, 0.25, 0.5, 1.0, 2.0, 4.0)
    window_prefactors: tuple[float, ...] = (0.0, 0.5, 1.0, 2.0, 4.0)
    # None stands for each case's own p_threshold.
    decision_lines: tuple[float | None, ...] = (None,)
    conformal_alphas: tuple[float, ...] = (0.0, 0.02, 0.05, 0.1, 0.2)
    minimum_supports: tuple[float, ...] = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9)

    def __post_init__(self) -> None:
        for name, kind in _AXES.items():
            values = tuple(None if v is None else float(v) for v in getattr(self, name))
            if not 1 <= len(values) <= MAX_AXIS_VALUES:
                raise UserError(
                    f"{name} must list 1 to {MAX_AXIS_VALUES:,} values, not {len(values):,}"
                )
            for value in values:
                if value is not None:
                    check_setting(kind, value, f"each of {name}")
                elif name != "decision_lines":
                    raise UserError(f"{name} must list numbers, not None")
            object.__setattr__(self, name, values)
        if self.size > MAX_CANDIDATES:
            raise UserError(f"the grid has {self.size:,} candidates; at most {MAX_CANDIDATES:,}")

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(getattr(self, name)) for name in _AXES)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def combinations(self) -> Iterator[Settings]:
        return itertools.product(
            self.reconstruction_margins,
            self.window_prefactors,
            self.decision_lines,
            self.conformal_alphas,
            self.minimum_supports,
        )

    def settings(self, index: int) -> Settings:
        """The combination at this place in grid order."""
        values = []
        for name in reversed(_AXES):
            axis = getattr(self, name)
            index, position = divmod(index, len(axis))
            values.append(axis[position])
        support, alpha, line, prefactor, margin = values
        return margin, prefactor, line, alpha, support
