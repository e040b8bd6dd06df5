"""The totals that params record beside their counts: in weight, and for each action."""

from dataclasses import replace
from typing import Any

import numpy as np

from grounded_decision.cases.table import Bools, Floats, History
from grounded_decision.learn.part_counts import Counts, PartCounts
from grounded_decision.learn.split import Part, Split
from grounded_decision.learn.weighing import Weighing, typical_size
from grounded_decision.policy.params import LearnedParameters
from grounded_decision.policy.weights import LIGHTEST_CAP, Weights


def weights_record(asked: Weights, split: Split, weighing: Weighing) -> Weights:
    """What does not depend on the choice."""
    own = slice(len(split.history) - split.prior_cases)
    values, valid = split.history.cases.weights(asked.by)[own], ~split.invalid[own]
    over = valid & (values > weighing.cap)
    share = min(values[over].sum() / (values[valid].sum() or 1), 1)
    typical = typical_size(values[valid & ~over & (split.parts[own] == Part.RISK)])
    return Weights(
        asked.by,
        weighing.cap,
        cap_was_given=asked.cap_was_given and asked.cap is not None,
        typical=min(max(_rounded(typical), LIGHTEST_CAP), weighing.cap)
        if typical
        else weighing.cap,
        over_cap=(int(np.count_nonzero(over)), _rounded(share)),
    )


def with_sums(weights: Weights, chosen: int | None, counts: Counts) -> Weights:
    def on(part: PartCounts) -> list[float]:
        sums = part.sizes.acts, part.sizes.errors, part.sizes.trials
        return [0.0 if chosen is None else _rounded(s[chosen] * (weights.cap or 0)) for s in sums]

    (acts, errors, trials), (other_acts, other_errors, others) = on(counts.risk), on(counts.holdout)
    return replace(
        weights,
        risk_split=(acts, errors),
        holdout=(other_acts, other_errors),
        trials=(trials, others),
    )


def _rounded(weight: float) -> float:
    """Without the last bits of a sum, which would make the params' version vary by platform."""
    return float(f"{weight:.9g}")


def with_actions(
    learned: LearnedParameters, history: History, split: Split, acted: Bools
) -> tuple[LearnedParameters, dict[str, tuple[int, int]]]:
    """With each action's acts and errors. Then their weights, as cases of its errors' size."""
    rests_on = split.parts[: len(history)] == Part.RISK
    if learned.period and learned.period.rests_since_ms is not None:
        rests_on = history.timestamp_ms >= learned.period.rests_since_ms
    acts = np.flatnonzero(acted & rests_on)
    actions, wrong = history.cases.actions, split.wrong[acts]
    cells, codes = 2 * actions.codes[acts] + wrong, {a: c for c, a in enumerate(actions.names)}

    def totals(values: Floats | None) -> dict[str, tuple[Any, Any]]:
        sums = np.bincount(cells, values, 2 * len(codes)).reshape(-1, 2).tolist()
        return {a: (sum(sums[codes[a]]), sums[codes[a]][1]) for a in learned.actions}

    learned = replace(learned, by_action=(counts := totals(None)))
    if not learned.weights:
        return learned, counts
    values = history.cases.weights(learned.weight_by)[acts]
    sums, squares, in_cases = totals(values), totals(values**2), {}
    for action, pair in sums.items():
        unit = max(s / (w or 1) for s, w in zip(squares[action], pair, strict=True)) or 1
        in_cases[action] = round(pair[0] / unit), round(pair[1] / unit)
    by_action = tuple((action, _rounded(w), _rounded(e)) for action, (w, e) in sums.items())
    return replace(learned, weights=replace(learned.weights, by_action=by_action)), in_cases
