"""The calibration scores that params carry."""

import numpy as np

from grounded_decision.cases import Categories, Floats

# In all of one params file, so that it fits in a Kafka message.
MAX_SCORES = 20_000

CalibrationScores = dict[str, tuple[float, ...]]


def pooled_scores(scores: Floats, actions: tuple[str, ...], budget: int) -> CalibrationScores:
    """The same scores under every action."""
    kept = _evenly_spaced(np.sort(scores), budget // max(len(actions), 1))
    return dict.fromkeys(actions, kept)


def scores_by_action(
    scores: Floats, proposed: Categories, actions: tuple[str, ...], budget: int
) -> CalibrationScores:
    """Each action's own scores. Room that a rare action leaves goes to the others."""
    codes = proposed.lookup({action: code for code, action in enumerate(actions)}, len(actions))
    sizes = np.bincount(codes, minlength=len(actions) + 1)
    groups = np.split(scores[np.argsort(codes.astype(np.int16), kind="stable")], np.cumsum(sizes))
    kept: CalibrationScores = dict.fromkeys(actions, ())
    for done, code in enumerate(np.argsort(sizes[:-1], kind="stable")):
        share = budget // (len(actions) - done)
        kept[actions[code]] = _evenly_spaced(np.sort(groups[code]), share)
        budget -= len(kept[actions[code]])
    return kept


def _evenly_spaced(ordered: Floats, limit: int) -> tuple[float, ...]:
    if len(ordered) > limit:
        ordered = ordered[np.arange(1, limit + 1) * (len(ordered) + 1) // (limit + 1) - 1]
    return tuple((ordered + 0.0).tolist())  # adding 0 turns -0.0 into 0.0
