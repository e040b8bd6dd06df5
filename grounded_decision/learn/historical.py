"""Past cases as objects, for callers who have few or build them one at a time."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Self

import msgspec
import numpy as np

from grounded_decision.cases import EVIDENCE_FIELDS, Floats, History
from grounded_decision.decision import EvidenceSnapshot
from grounded_decision.errors import UserError
from grounded_decision.learn.columns import history_from_columns


@dataclass(frozen=True, slots=True)
class HistoricalCase:
    evidence: EvidenceSnapshot
    proposed_action: str
    action_was_correct: bool
    case_id: str = ""
    was_acted_on: bool | None = None

    def to_dict(self) -> dict[str, Any]:
        """The case as a row of a JSON Lines history."""
        evidence = {name: getattr(self.evidence, name) for name in EVIDENCE_FIELDS}
        row = {
            "case_id": self.case_id,
            "proposed_action": self.proposed_action,
            "evidence": {name: value for name, value in evidence.items() if value is not None},
            "action_was_correct": self.action_was_correct,
        }
        return row if self.was_acted_on is None else {**row, "was_acted_on": self.was_acted_on}

    @classmethod
    def from_dict(cls, row: Mapping[str, Any]) -> Self:
        try:
            return msgspec.convert(row, cls)
        except msgspec.ValidationError as error:
            raise UserError(f"not a history row: {error}") from None


# What the learner's functions take.
PastCases = History | Iterable[HistoricalCase]


def as_history(cases: PastCases) -> History:
    if isinstance(cases, History):
        return cases
    cases = list(cases)
    if cases and not isinstance(cases[0], HistoricalCase):
        raise UserError(
            "cases must be HistoricalCase objects or a History; "
            "for arrays or a data frame, call history_from_columns first"
        )
    snapshots = [case.evidence for case in cases]
    columns: dict[str, Any] = {
        name: _numbers(list(map(attrgetter(name), snapshots))) for name in EVIDENCE_FIELDS
    }
    for name in ("proposed_action", "action_was_correct", "case_id", "was_acted_on"):
        columns[name] = list(map(attrgetter(name), cases))
    return history_from_columns(columns)


def _numbers(values: list[float | None]) -> Floats:
    """In a column NaN means absent, so a NaN that was given becomes infinity: invalid as well."""
    absent = values.count(None)
    if absent == len(values):
        return np.full(absent, np.nan)
    numbers = np.fromiter(values, np.float64, len(values))
    if np.count_nonzero(np.isnan(numbers)) > absent:
        numbers[[value is not None and math.isnan(value) for value in values]] = np.inf
    return numbers
