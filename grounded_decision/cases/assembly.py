"""The columns of any table as a History. Every cell is checked here."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from grounded_decision.cases import values
from grounded_decision.cases.classifier import flip_labels, proposals
from grounded_decision.cases.layout import extra_key, shown
from grounded_decision.cases.schema import EVIDENCE_FIELDS, TIME_FIELDS, TRUTH_FIELDS, WEIGHT
from grounded_decision.cases.spelling import spell_column
from grounded_decision.cases.table import NO_TIME, UNKNOWN, Cases, Categories, History, strings
from grounded_decision.cases.times import time_ms

# The actions or the segments that params have for a field.
KnownValues = Callable[[str], Collection[str]]
_MOST_TRUTH_SPELLINGS = 20


@dataclass(frozen=True)
class Part:
    """Some rows of a table, by the keys of a `Layout`."""

    rows: int
    # Lists, or what the reader in `values` for that kind of field takes besides.
    columns: Mapping[str, Any]
    # A cell as it was written, to quote.
    cell: Callable[[str, int], object]
    # By key, the cells that could not be taken apart.
    problems: Mapping[str, values.Problems] = field(default_factory=dict)

    def with_columns(self, added: Mapping[str, list[Any]]) -> "Part":
        def cell(key: str, row: int) -> object:
            return added[key][row] if key in added else self.cell(key, row)

        return replace(self, columns={**self.columns, **added}, cell=cell)


@dataclass
class Faults:
    """The rows with one kind of fault, and the cause of the first."""

    rows: set[int] = field(default_factory=set)
    # Those of later parts are only counted.
    added: int = 0
    first: tuple[int, str] | None = None

    @property
    def count(self) -> int:
        return len(self.rows) + self.added

    def add(self, rows: Collection[int], cause: Callable[[int], str]) -> None:
        self.rows.update(rows)
        if rows and (self.first is None or min(rows) < self.first[0]):
            self.first = min(rows), cause(min(rows))

    def extend(self, later: "Faults", first_row: int) -> None:
        self.added += later.count
        if later.first and not self.first:
            self.first = first_row + later.first[0], later.first[1]


class Assembly:
    def __init__(
        self,
        part: Part,
        actions: Sequence[str] = (),
        known: KnownValues = lambda field: (),
        weight_by: str | None = None,
    ) -> None:
        self._part, self._weight_by, columns = part, weight_by, part.columns
        # Cells without which a row is no case, evidence that the gate holds, and times.
        self.unusable, self.invalid, self.untimed = Faults(), Faults(), Faults()
        cases = self._cases(actions, known)
        correct, label, acted = (
            self._checked(self.unusable, key, values.truths(columns[key]))
            if key in columns
            else np.full(part.rows, UNKNOWN, np.int8)
            for key in TRUTH_FIELDS
        )
        if "label" in columns:
            correct = np.where(correct == UNKNOWN, flip_labels(label, cases, actions), correct)
        timestamp, outcome_at = (
            self._checked(self.untimed, key, values.times(columns[key], time_ms))
            if key in columns
            else np.full(part.rows, NO_TIME)
            for key in TIME_FIELDS
        )
        self.history = History(cases, correct, acted, timestamp, outcome_at, tuple(actions))

    def _cases(self, actions: Sequence[str], known: KnownValues) -> Cases:
        columns, count = self._part.columns, self._part.rows
        case_ids = np.empty(count, object)
        case_ids.fill("")
        if "case_id" in columns:
            case_ids = strings(
                self._checked(self.unusable, "case_id", values.ids(columns["case_id"]))
            )
        score = "probability" if "probability" in columns else "label_score"
        evidence = np.full((len(EVIDENCE_FIELDS), count), np.nan)
        for row, key in zip(evidence, (score, *EVIDENCE_FIELDS[1:]), strict=True):
            if key in columns:
                row[:] = self._checked(self.invalid, key, values.numbers(key, columns[key]))
        # JSON has no infinity, so such a case is marked by having no score.
        unread = (
            np.flatnonzero(np.isinf(evidence).any(axis=0)).tolist() if self.invalid.rows else []
        )
        self.invalid.add(
            np.flatnonzero(np.isnan(evidence[0])).tolist(), lambda _: f"{score} is missing"
        )

        def text(key: str, name: str) -> Categories:
            column: Categories = self._checked(
                self.unusable, key, values.categories(columns[key], known(name))
            )
            return column

        if score == "probability":
            proposed, evidence[0] = proposals(evidence[0], actions)
        else:
            proposed = text("proposed_action", "proposed_action")
        if "" in proposed.names:
            unread += (lacking := np.flatnonzero(proposed.isin([""])).tolist())
            self.invalid.add(lacking, lambda _: "proposed_action is missing")
        numbers = {}
        if name := self._weight_by:
            numbers[name] = self._checked(
                self.invalid, WEIGHT, values.numbers(WEIGHT, columns[WEIGHT])
            )
            lacking = np.flatnonzero(np.isnan(numbers[name])).tolist()
            self.invalid.add(lacking, lambda _: f"{self._weight_by} is missing")
        evidence[0, unread] = np.nan
        fields = {key[1:]: text(key, key[1:]) for key in columns if key == extra_key(key[1:])}
        return Cases(case_ids, proposed, evidence, fields, numbers)

    def _checked(self, faults: Faults, key: str, read: tuple[Any, values.Problems]) -> Any:
        column, problems = read[0], read[1] | self._part.problems.get(key, {})
        name = self._weight_by if key == WEIGHT else key.removeprefix("+")
        faults.add(
            problems,
            lambda row: f"{name} is {shown(self._part.cell(key, row))}, but {problems[row]}",
        )
        return column


def as_a_whole(parts: Sequence[History], known: KnownValues = lambda field: ()) -> History:
    """The parts as one, spelt by what only a whole column shows."""
    history = History.concatenate(parts)

    def spelt(name: str, column: Categories) -> Categories:
        return (
            column.renamed(spell_column(column.names, known(name)))
            if len(column.names) <= _MOST_TRUTH_SPELLINGS
            else column
        )

    cases = history.cases
    fields = {name: spelt(name, column) for name, column in cases.fields.items()}
    actions = (
        cases.actions if history.classifier_actions else spelt("proposed_action", cases.actions)
    )
    return replace(history, cases=replace(cases, actions=actions, fields=fields))
