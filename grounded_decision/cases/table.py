"""Cases as columns: the form in which the learner, the gate and the worker handle them."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases.schema import EVIDENCE_FIELDS

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Strings = NDArray[np.object_]
# A boolean mask, an array of row numbers or a slice.
Rows = NDArray[Any] | slice


def strings(values: Sequence[str]) -> Strings:
    return np.fromiter(values, dtype=object, count=len(values))


@dataclass(frozen=True, slots=True)
class Categories:
    """A text column as its distinct values and, per case, an index into them. Absent is ""."""

    names: tuple[str, ...]
    codes: NDArray[np.int32]

    @classmethod
    def of(cls, values: Sequence[Any]) -> Self:
        index: dict[str, int] = defaultdict(itertools.count().__next__)
        codes = np.fromiter(map(index.__getitem__, values), np.int32, len(values))
        return cls(tuple(index), codes)

    @classmethod
    def absent(cls, count: int) -> Self:
        return cls(("",), np.zeros(count, np.int32))

    @classmethod
    def concatenate(cls, parts: Sequence["Categories"]) -> Self:
        # One look-up for each name, since clusters are nearly as many as the cases.
        index: dict[str, int] = defaultdict(itertools.count().__next__)
        codes = [
            np.fromiter(map(index.__getitem__, part.names), np.int32, len(part.names))[part.codes]
            for part in parts
        ]
        return cls(tuple(index), np.concatenate(codes))

    def renamed(self, names: Sequence[str]) -> "Categories":
        """With another name for each of `self.names`. Equal names become one."""
        if len(set(names)) == len(names):
            return Categories(tuple(names), self.codes)
        merged = Categories.of(names)
        return Categories(merged.names, merged.codes[self.codes])

    def lookup(self, table: Mapping[str, int], default: int) -> NDArray[np.int32]:
        """Each case's entry in `table`."""
        return np.array([table.get(name, default) for name in self.names], np.int32)[self.codes]

    def isin(self, wanted: Iterable[str]) -> Bools:
        return self.lookup(dict.fromkeys(wanted, 1), 0).astype(bool)

    def take(self, rows: Rows) -> "Categories":
        """The chosen rows. `names` may then list values that no row has."""
        codes = self.codes[rows]
        if len(self.names) <= len(codes):
            return Categories(self.names, codes)
        # A column of nearly unique values must not carry all of them into each small slice.
        used, places = np.unique(codes, return_inverse=True)
        names = tuple(map(self.names.__getitem__, used.tolist()))
        return Categories(names, places.astype(np.int32))

    def tolist(self) -> list[str]:
        values: list[str] = strings(self.names)[self.codes].tolist()
        return values


@dataclass(frozen=True, slots=True)
class _Table:
    """Columns with a value for each case, along their last axis. A new one is just a field."""

    def take(self, rows: Rows) -> Self:
        return type(self)(*(_take(getattr(self, each.name), rows) for each in fields(self)))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        return cls(*(_joined(parts, each.name) for each in fields(cls)))


def _take(column: Any, rows: Rows) -> Any:
    if isinstance(column, np.ndarray):
        if column.ndim == 1 or isinstance(rows, slice):
            return column[..., rows]
        # Indexing would interleave the fields, each of which is then read several times slower.
        rows = np.asarray(rows)
        if rows.dtype == bool:
            return column.compress(rows, 1)
        return column.take(rows.astype(np.intp, copy=False), 1)
    if isinstance(column, Mapping):
        return {name: _take(each, rows) for name, each in column.items()}
    return column if isinstance(column, tuple) else column.take(rows)


def _joined(parts: Sequence[Any], name: str) -> Any:
    first, *_ = columns = [getattr(part, name) for part in parts]
    if isinstance(first, np.ndarray):
        return np.concatenate(columns, axis=-1)
    if isinstance(first, Mapping):
        names = dict.fromkeys(name for column in columns for name in column)
        if name == "numbers":
            return {n: np.concatenate([part.weights(n) for part in parts]) for n in names}
        return {n: Categories.concatenate([part.categories(n) for part in parts]) for n in names}
    return first if isinstance(first, tuple) else first.concatenate(columns)


@dataclass(frozen=True, slots=True)
class Cases(_Table):
    """What is known of cases when they are decided."""

    case_ids: Strings
    actions: Categories
    # One row for each of EVIDENCE_FIELDS and one column for each case. NaN stands for absent.
    evidence: Floats
    # The fields that params segment or cluster by, and the model's name.
    fields: Mapping[str, Categories] = field(default_factory=dict)
    # The field that params weigh by. NaN stands for absent.
    numbers: Mapping[str, Floats] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.case_ids)

    def column(self, name: str) -> Floats:
        values: Floats = self.evidence[EVIDENCE_FIELDS.index(name)]
        return values

    def categories(self, name: str) -> Categories:
        """The field to segment or cluster by, which may be `proposed_action`."""
        if name == "proposed_action":
            return self.actions
        return self.fields.get(name) or Categories.absent(len(self))

    def weights(self, name: str | None) -> Floats:
        """The field to weigh by. With none, every case weighs 1."""
        if name is None:
            return np.ones(len(self))
        return self.numbers[name] if name in self.numbers else np.full(len(self), np.nan)


# In the three-valued columns of a History; 0 is false and 1 is true.
UNKNOWN = -1
NO_TIME = np.iinfo(np.int64).min


@dataclass(frozen=True, slots=True)
class History(_Table):
    """Cases with what became of them."""

    cases: Cases
    action_was_correct: NDArray[np.int8]
    was_acted_on: NDArray[np.int8]
    timestamp_ms: Ints
    outcome_at_ms: Ints
    # If the cases were made from a classifier's probabilities, its actions.
    classifier_actions: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.cases)
