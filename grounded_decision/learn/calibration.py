"""The calibration scores that params carry."""

from dataclasses import dataclass

import numpy as np

from grounded_decision.cases.table import Floats, Ints
from grounded_decision.errors import UserError
from grounded_decision.learn.split import Part, Split

# In all of one params file, so that it fits in a Kafka message.
MAX_SCORES = 20_000
MAX_ACTIONS = 1_000

CalibrationScores = dict[str, tuple[float, ...]]


@dataclass(frozen=True, slots=True)
class CalibrationResult:
    # An entry for every action of the history, in sorted order.
    scores: CalibrationScores
    pooled: bool
    # How many calibration cases proposed each action and were right.
    right_cases: dict[str, int]
    in_unit_interval: bool


def calibrate(split: Split, *, pooled: bool, budget: int) -> CalibrationResult:
    """Keep at most `budget` scores of right calibration cases, by action or `pooled`."""
    actions = _actions(split, min(MAX_ACTIONS, budget))
    all_scores = split.history.cases.column("label_score")
    right = np.flatnonzero((split.parts == Part.CALIBRATION) & ~split.wrong & ~split.invalid)
    index = {action: code for code, action in enumerate(actions)}
    codes = split.history.cases.actions.take(right).lookup(index, len(actions)).astype(np.int16)
    sizes = np.bincount(codes, minlength=len(actions) + 1)[:-1]
    if pooled:
        kept = _evenly_spaced(np.sort(all_scores[right]), budget // max(len(actions), 1))
        scores = [kept] * len(actions)
    else:
        scores = _by_action(all_scores[right[np.argsort(codes, kind="stable")]], sizes, budget)
    return CalibrationResult(
        dict(zip(actions, scores, strict=True)),
        pooled,
        dict(zip(actions, sizes.tolist(), strict=True)),
        not (((all_scores < 0) | (all_scores > 1)) & ~split.invalid).any(),
    )


def _actions(split: Split, limit: int) -> tuple[str, ...]:
    """An action that only prior cases or invalid ones proposed is never tested, so never known."""
    proposed, own = split.history.cases.actions, slice(len(split.history) - split.prior_cases)
    seen = np.flatnonzero(np.bincount(proposed.codes[own][~split.invalid[own]]))
    if len(seen) > limit:
        raise UserError(
            f"proposed_action has {len(seen):,} different values, and at most {limit:,} fit. "
            "It should name a kind of action, such as allow or block."
        )
    return tuple(sorted(proposed.names[code] for code in seen))


def _by_action(grouped: Floats, sizes: Ints, budget: int) -> list[tuple[float, ...]]:
    """Room that a rare action leaves goes to the others."""
    groups = np.split(grouped, np.cumsum(sizes))
    kept: list[tuple[float, ...]] = [()] * len(sizes)
    for done, code in enumerate(np.argsort(sizes, kind="stable")):
        kept[code] = _evenly_spaced(np.sort(groups[code]), budget // (len(sizes) - done))
        budget -= len(kept[code])
    return kept


def _evenly_spaced(ordered: Floats, limit: int) -> tuple[float, ...]:
    if len(ordered) > limit:
        ordered = ordered[np.arange(1, limit + 1) * (len(ordered) + 1) // (limit + 1) - 1]
    return tuple((ordered + 0.0).tolist())  # adding 0 turns -0.0 into 0.0
