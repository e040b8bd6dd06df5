"""Compares live cases with the history that the params were learned from. It needs no outcomes.

Params keep the scores of the history's right cases only. Up to the cut-off those are nearly all of
its cases, so scores are compared there, and a move past the cut-off shows in the share held.
"""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases.table import Cases, Categories, Floats, Ints
from grounded_decision.policy.models import Models
from grounded_decision.policy.params import LearnedParameters
from grounded_decision.reasons import BIT, Reason

QUARTILES = ("1", "2", "3", "4")
CHECKED = ("passed", "held")
# The holds that the history foretold, counted case by case since params change.
EXPECTED_HOLDS = "expected"
_SAMPLED_PER_BATCH, _ALL = 256, slice(None)
# With fewer, the history's own quartiles are too loose to compare with.
_FEWEST_SCORES = 50
_NO_SCORE = BIT[Reason.UNUSUAL_CASE] | BIT[Reason.UNKNOWN_ACTION] | BIT[Reason.OVER_WEIGHT_CAP]
_BY_A_CHECK = _NO_SCORE | sum(
    BIT[reason] for reason in (Reason.WEAK_EVIDENCE, Reason.KNIFE_EDGE, Reason.LOW_SUPPORT)
)
# These hide what the checks would have said.
_UNCHECKED = sum(
    BIT[reason]
    for reason in (
        Reason.INVALID_EVIDENCE,
        Reason.NO_CERTIFICATE,
        Reason.RISK_ABOVE_TARGET,
        Reason.OPERATOR_HOLD,
        Reason.UNKNOWN_SEGMENT,
        Reason.UNCERTIFIED_SEGMENT,
        Reason.UNKNOWN_MODEL,
    )
)


def history_hold_rate(learned: LearnedParameters) -> float | None:
    """The share of the history that these params' checks hold."""
    cases = learned.risk_split.cases + learned.holdout.cases
    acts = learned.risk_split.acts + learned.holdout.acts
    return 1 - acts / cases if learned.certified and cases else None


class EarlySign:
    """Noting a batch costs next to nothing. The work is done when the counts are asked for."""

    def __init__(self) -> None:
        self._models: Models | None = None
        self._usual_scores: dict[tuple[int, str], Floats] = {}
        self._noted: list[tuple[int, Floats, Categories, Ints, NDArray[np.uint16]]] = []
        self._counts: Counter[tuple[str, str]] = Counter()
        self._random = np.random.default_rng(0)

    def note(
        self, models: Models | None, cases: Cases, certificates: Ints, reasons: NDArray[np.uint16]
    ) -> None:
        if models is not self._models:
            self._count_noted()
            self._models, self._usual_scores = models, {}
        # Each case of the sample stands for `every`. Chance picks them, since traffic has patterns.
        every = len(cases) // _SAMPLED_PER_BATCH + 1
        rows = self._random.integers(len(cases), size=len(cases) // every) if every > 1 else _ALL
        scores, actions = cases.column("label_score")[rows], cases.actions.take(rows)
        self._noted.append((every, scores, actions, certificates[rows], reasons[rows]))

    def take_counts(self) -> Counter[tuple[str, str]]:
        """Cases since the last call, by segment and by EXPECTED_HOLDS, CHECKED and QUARTILES."""
        self._count_noted()
        counts, self._counts = self._counts, Counter()
        return counts

    def _count_noted(self) -> None:
        noted, self._noted = self._noted, []
        if not noted or self._models is None:
            return
        every, all_scores, all_actions, *rest = zip(*noted, strict=True)
        weights = np.repeat(every, list(map(len, all_scores)))
        scores, actions = np.concatenate(all_scores), Categories.concatenate(all_actions)
        certificates, reasons = map(np.concatenate, rest)
        checked = reasons & _UNCHECKED == 0
        for place in np.unique(certificates[checked]).tolist():
            _, name, learned = self._models.certificates[place]
            rows = checked & (certificates == place)
            self._add(name, CHECKED, reasons[rows] & _BY_A_CHECK != 0, weights[rows])
            due = weights[rows].sum() * (history_hold_rate(learned) or 0)
            # Chance rounds it, so that a trickle of cases adds up rightly.
            self._counts[name, EXPECTED_HOLDS] += int(due + self._random.random())
            usual = np.flatnonzero(rows & (reasons & _NO_SCORE == 0))
            for code in np.unique(actions.codes[usual]).tolist():
                own = usual[actions.codes[usual] == code]
                history = self._history(place, learned, actions.names[code])
                if len(history) >= _FEWEST_SCORES:
                    self._add(name, QUARTILES, self._quartiles(history, scores[own]), weights[own])

    def _history(self, place: int, learned: LearnedParameters, action: str) -> Floats:
        if (place, action) not in self._usual_scores:
            scores = np.sort(learned.calibration_scores.get(action, ()))
            self._usual_scores[place, action] = scores[scores <= learned.cutoff(action)]
        return self._usual_scores[place, action]

    def _quartiles(self, history: Floats, scores: Floats) -> Ints:
        """Chance breaks ties, so that each quartile gets a fourth however coarse the scores are."""
        below, through = history.searchsorted(scores), history.searchsorted(scores, "right")
        ranks: Ints = self._random.integers(below, through + 1)
        return ranks * len(QUARTILES) // (len(history) + 1)

    def _add(self, segment: str, groups: tuple[str, ...], group: Ints, weights: Ints) -> None:
        counts = np.bincount(group, weights, len(groups)).astype(int).tolist()
        self._counts.update({(segment, name): n for name, n in zip(groups, counts, strict=True)})
