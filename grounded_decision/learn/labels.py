"""Leaving out the cases with no outcome, which is sound only if chance decided which have one."""

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from grounded_decision.cases.table import UNKNOWN, Bools, History, Ints
from grounded_decision.errors import UserError
from grounded_decision.learn.tails import normal_quantile
from grounded_decision.wording import listed, percent


def uneven_labels(
    coverage: Ints, names: tuple[str, str] = ("held", "acted"), standard_errors: float = 3
) -> str | None:
    """Why two kinds of case are not labelled alike. `coverage` is [kind][missing, labelled]."""
    first, second = coverage.sum(axis=1).tolist()
    if not first or not second:
        return None
    first_rate, second_rate = coverage[0, 1] / first, coverage[1, 1] / second
    pooled = coverage[:, 1].sum() / (first + second)
    noise = math.sqrt(pooled * (1 - pooled) * (1 / first + 1 / second))
    # Beyond chance, and large enough to matter: a twentieth of the higher rate.
    tolerated = max(standard_errors * noise, max(first_rate, second_rate) / 20)
    differ = abs(first_rate - second_rate) > tolerated
    # However few the first, without a label on any they would pass for being like the rest.
    if not differ and first_rate > 0:
        return None
    return (
        f"{percent(second_rate)} of {names[1]} cases get an outcome but {percent(first_rate)} of "
        f"{names[0]} ones, so outcomes are not missing at random."
    )


def labelled_cases(
    history: History, fewest: int, segments: int, where: str, weight_by: str | None = None
) -> History:
    """Those with an outcome. Under `fewest` of them certify nothing, so need not be checked."""
    labelled: Bools = history.action_was_correct != UNKNOWN
    if fewest <= np.count_nonzero(labelled) < len(history):
        if not (history.action_was_correct == 1).any():
            raise UserError(
                f"{where}{np.count_nonzero(labelled):,} cases have an outcome and all are wrong, "
                "so outcomes are not missing at random. If no news means that the action was "
                "right, fill that in for the cases whose outcome window has passed."
            )
        comparisons = list(_comparisons(history, labelled, weight_by))
        # Fair labels fail one of a run's comparisons about once in a thousand runs.
        odds = normal_quantile(Fraction(1, 2_000 * len(comparisons) * segments))
        for names, coverage in comparisons:
            if uneven := uneven_labels(coverage, names, odds):
                raise UserError(
                    f"{where}{uneven} Label a random sample of all cases and learn from that; or, "
                    "if each action or other group has a rate of its own, segment by it; or leave "
                    "out --missing-at-random, so that a case with no outcome counts as wrong."
                )
    return history.take(labelled)


def _comparisons(
    history: History, labelled: Bools, weight_by: str | None
) -> Iterator[tuple[tuple[str, str], Ints]]:
    def coverage(*kinds: Bools) -> Ints:
        return np.array([np.bincount(labelled[kind], minlength=2) for kind in kinds])

    yield ("held", "acted"), coverage(history.was_acted_on == 0, history.was_acted_on == 1)
    actions = history.cases.actions
    counts = np.bincount(2 * actions.codes + labelled, minlength=2 * len(actions.names))
    # An action with no outcome at all is never acted on.
    known = {a: own for a, own in zip(actions.names, counts.reshape(-1, 2), strict=True) if own[1]}
    total = sum(known.values())
    for action, own in known.items():
        yield (listed([action]), "other"), np.array([own, total - own])
    # Without was_acted_on, the scores still show whether doubtful cases were passed over.
    columns = {("high-scoring", "lower-scoring"): history.cases.column("label_score")}
    if weight_by:
        # Reviewers look at large payments first.
        columns["heavy", "lighter"] = history.cases.weights(weight_by)
    for names, values in columns.items():
        ordered = np.sort(values[~np.isnan(values)])
        for value in ordered[[len(ordered) // 2, -len(ordered) // 10]] if len(ordered) else ():
            yield names, coverage(values >= value, values < value)
