"""Past cases as objects, for callers who have few or build them one at a time."""

import struct
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import msgspec
import numpy as np

from grounded_decision.cases.ids import refuse_repeats
from grounded_decision.cases.schema import EVIDENCE_FIELDS, WEIGHT
from grounded_decision.cases.spelling import spell_id, spell_name, truth
from grounded_decision.cases.table import UNKNOWN, Floats, History
from grounded_decision.cases.values import floats
from grounded_decision.cases.values import numbers as read_numbers
from grounded_decision.errors import UserError
from grounded_decision.learn.columns import history_from_columns
from grounded_decision.policy.decision import EvidenceSnapshot

# Few enough objects that they stay in the processor's cache while each field is read in turn.
_CHUNK = 1_024
_SPELLINGS: dict[str, Callable[[Any], object]] = {
    "case_id": spell_id,
    "proposed_action": spell_name,
    "action_was_correct": truth,
    "was_acted_on": truth,
}


@dataclass(frozen=True, slots=True)
class HistoricalCase:
    evidence: EvidenceSnapshot
    proposed_action: str
    action_was_correct: bool
    case_id: str = ""
    was_acted_on: bool | None = None
    weight: float | None = None

    def to_dict(self) -> dict[str, Any]:
        """The case as a row of a JSON Lines history."""
        evidence = {name: getattr(self.evidence, name) for name in EVIDENCE_FIELDS}
        row = {
            "case_id": self.case_id,
            "proposed_action": self.proposed_action,
            "evidence": {name: value for name, value in evidence.items() if value is not None},
            "action_was_correct": self.action_was_correct,
        }
        optional = {"was_acted_on": self.was_acted_on, "weight": self.weight}
        return row | {name: value for name, value in optional.items() if value is not None}

    @classmethod
    def from_dict(cls, row: Mapping[str, Any]) -> Self:
        try:
            spelt = {name: spell(row[name]) for name, spell in _SPELLINGS.items() if name in row}
            known = {name: value for name, value in spelt.items() if value not in (None, "")}
            # Unless cases are weighed, `weight` may be any field of the user's.
            (weight,), _ = read_numbers(WEIGHT, [row.get("weight")])
            known["weight"] = float(weight) if np.isfinite(weight) else None
            return msgspec.convert({**row, **known}, cls)
        except (msgspec.ValidationError, TypeError, ValueError) as error:
            raise UserError(f"not a history row: {error}") from None


# What the learner's functions take.
PastCases = History | Iterable[HistoricalCase]


def as_history(cases: PastCases, weight_by: str | None = None) -> History:
    """With `weight_by`, each object's `weight` is the field of that name."""
    if isinstance(cases, History):
        return cases
    cases = list(cases)
    if cases and not isinstance(cases[0], HistoricalCase):
        raise UserError(
            "cases must be HistoricalCase objects or a History; "
            "for arrays or a data frame, call history_from_columns first"
        )
    evidence = np.empty((len(EVIDENCE_FIELDS), len(cases)))
    for start in range(0, len(cases), _CHUNK):
        fields = _fields([case.evidence for case in cases[start : start + _CHUNK]])
        for row, name in zip(evidence, EVIDENCE_FIELDS, strict=True):
            row[start : start + _CHUNK] = _numbers(name, fields[name])
    return history_from_columns(
        {
            **dict(zip(EVIDENCE_FIELDS, evidence, strict=True)),
            "proposed_action": [case.proposed_action for case in cases],
            "action_was_correct": [case.action_was_correct for case in cases],
            "case_id": [case.case_id for case in cases],
            "was_acted_on": [case.was_acted_on for case in cases],
            **({weight_by: [case.weight for case in cases]} if weight_by else {}),
        },
        weight_by=weight_by,
    )


def history_to_learn_from(cases: PastCases, weight_by: str | None = None) -> History:
    history = as_history(cases, weight_by)
    if weight_by and weight_by not in history.cases.numbers:
        raise UserError(f"the history has no weights: read it with weight_by={weight_by!r}")
    if not len(history):
        raise UserError("the history has no cases")
    if (history.action_was_correct == UNKNOWN).all():
        raise UserError(f"action_was_correct is empty in all {len(history):,} cases")
    refuse_repeats(history.cases.case_ids)
    return history


def _fields(snapshots: list[EvidenceSnapshot]) -> dict[str, list[float | None]]:
    # Spelt out, since Python reads a named slot more than twice as fast as attrgetter does.
    return {
        "label_score": [each.label_score for each in snapshots],
        "n": [each.n for each in snapshots],
        "degree": [each.degree for each in snapshots],
        "lambda_hat": [each.lambda_hat for each in snapshots],
        "p_hat": [each.p_hat for each in snapshots],
        "p_threshold": [each.p_threshold for each in snapshots],
        "support": [each.support for each in snapshots],
    }


def _numbers(name: str, values: list[float | None]) -> Floats:
    """In a column NaN means absent, so a NaN that was given becomes infinity: invalid as well."""
    if values[:1] == [None] and values.count(None) == len(values):
        return np.full(len(values), np.nan)
    try:
        numbers = floats(values)
    except struct.error as error:
        raise UserError(f"{name} must hold numbers: {error}") from None
    if (gaps := np.isnan(numbers)).any():
        numbers = numbers.copy()
        numbers[[row for row in np.flatnonzero(gaps).tolist() if values[row] is not None]] = np.inf
    return numbers
