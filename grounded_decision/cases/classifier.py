"""A classifier's probability and label, as the proposal, the score and the outcome of a case.

`probability` is the chance that the first action is wrong, and `label` is true when it was. With a
second action, that one is proposed from 0.5 up.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases.schema import MAX_TEXT_CHARACTERS
from grounded_decision.cases.spelling import spell_name
from grounded_decision.cases.table import UNKNOWN, Bools, Cases, Categories, Floats
from grounded_decision.errors import UserError


def classifier_actions(actions: Sequence[str] | str) -> tuple[str, ...]:
    """The actions in their one spelling. Without any, the model is no classifier."""
    names = tuple(map(spell_name, [actions] if isinstance(actions, str) else actions))
    fitting = {name for name in names if 0 < len(name) <= MAX_TEXT_CHARACTERS}
    if len(names) > 2 or len(fitting) < len(names):
        raise UserError("a classifier has one action or two different ones, such as allow,decline")
    return names


def proposals(probability: Floats, actions: Sequence[str]) -> tuple[Categories, Floats]:
    """Each case's action and score. One whose probability is not from 0 to 1 gets no score."""
    score = np.where((probability >= 0) & (probability <= 1), probability, np.nan)
    second = (score >= 0.5) & (len(actions) > 1)
    if second.any():
        score[second] = _complement(score[second])
    return Categories(tuple(actions), second.astype(np.int32)), score


def proposal(probability: float, actions: Sequence[str]) -> tuple[str, float]:
    proposed, score = proposals(np.array([probability], np.float64), actions)
    return proposed.tolist()[0], float(score[0])


def probabilities(cases: Cases, actions: Sequence[str]) -> Floats:
    """What `proposals` was given."""
    score = cases.column("label_score")
    return np.where(_is_second(cases, actions), 1 - score, score)


def flip_labels(truths: NDArray[np.int8], cases: Cases, actions: Sequence[str]) -> NDArray[np.int8]:
    """Labels as whether each proposal was correct, or those back as labels."""
    return np.where(_is_second(cases, actions) | (truths == UNKNOWN), truths, 1 - truths)


def _is_second(cases: Cases, actions: Sequence[str]) -> Bools:
    return cases.actions.isin(actions[1:])


def _complement(probability: Floats) -> Floats:
    """1 - p, and the same for every way of printing a float32, whose error is under 3e-8."""
    single = probability.astype(np.float32).astype(np.float64)
    printed = np.abs(probability - probability.round(10)) < 1e-15
    return np.where(printed | (single == probability), (1 - single).round(7), 1 - probability)
