"""One reading of some records: what they lack, and the mapping that would find it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

from grounded_decision.cases import values as lists
from grounded_decision.cases.hints import as_option, suggest_paths
from grounded_decision.cases.mapping import Path
from grounded_decision.cases.table import Bools
from grounded_decision.events.records import RecordColumns

_SAMPLE_RECORDS = 500
_MOST_SHAPES = 8

_Column = TypeVar("_Column")


class Reading(ABC):
    """One pass over some records under one mapping."""

    def __init__(
        self, mapping: Mapping[str, str], columns: RecordColumns, optional: Sequence[str]
    ) -> None:
        self.mapping, self.columns, self.optional = mapping, columns, optional
        self.faults = dict(columns.faults)
        # The needed fields that a record lacks, by its place.
        self.missing: dict[int, list[str]] = {}

    @abstractmethod
    def again(self, mapping: Mapping[str, str], places: list[int]) -> "Reading":
        """Some of the same records under another mapping."""

    def name(self, field: str) -> str:
        return self.mapping.get(field) or field

    def checked(
        self, field: str, read: tuple[_Column, lists.Problems], matters: Bools | None = None
    ) -> _Column:
        column, problems = read
        for place, problem in problems.items():
            if matters is None or matters[place]:
                self.faults.setdefault(place, f"`{self.name(field)}` {problem}")
        return column

    def require(self, field: str, absent: Bools, why: str = "") -> None:
        cause = f"`{self.name(field)}` is missing or null{why}"
        for place in absent.nonzero()[0].tolist():
            if self.faults.setdefault(place, cause) is cause or place in self.missing:
                self.missing.setdefault(place, []).append(field)

    def case_ids(self, paths: Sequence[Path], needed: Bools | bool = True) -> list[str]:
        case_ids = self.checked("case_id", lists.ids(self.columns.first(paths)))
        # A tombstone's key must not bring its case a second decision.
        for place in self.columns.faults:
            if not self.columns.values[place]:
                case_ids[place] = ""
        if not all(case_ids):
            self.require("case_id", np.array([not each for each in case_ids]) & needed)
        return case_ids


def suggest(reading: Reading) -> dict[str, str] | None:
    """The whole mapping that reads most of the records which now lack a field."""
    found = [each for shape in _shapes(reading) if (each := _suggest(reading, shape))]
    mapping, mended = max(found, key=lambda each: len(each[1]), default=(None, []))
    return mapping if 2 * len(mended) > len(reading.missing) else None


def add_hints(reading: Reading, option: str) -> None:
    """Names the mapping in the cause of each record that it would mend."""
    for shape in _shapes(reading):
        mapping, mended = _suggest(reading, shape) or ({}, [])
        hint = f"; {as_option(option, mapping)} reads it"
        for place in mended:
            reading.faults[place] += hint


def _shapes(reading: Reading) -> list[list[int]]:
    """The records that lack a field, by the names at their top level, the most common first."""
    shapes: dict[frozenset[str], list[int]] = {}
    for place in reading.missing:
        shapes.setdefault(frozenset(reading.columns.whole(place)), []).append(place)
    return sorted(shapes.values(), key=len, reverse=True)[:_MOST_SHAPES]


def _suggest(reading: Reading, places: list[int]) -> tuple[dict[str, str], list[int]] | None:
    missing = dict.fromkeys(field for place in places for field in reading.missing[place])
    sample = reading.columns.sample(places[:_SAMPLE_RECORDS])
    optional = [field for field in reading.optional if field not in reading.mapping]
    found = suggest_paths(sample, missing, optional)
    # What is read where it stands needs no mention.
    found = {
        f: path for f, path in found.items() if f in missing or path not in (f, reading.name(f))
    }
    if not found:
        return None
    mapping = {**reading.mapping, **found}
    left = reading.again(mapping, places).faults
    return mapping, [place for row, place in enumerate(places) if row not in left]
