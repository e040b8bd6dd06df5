"""Polars frames, from a file or from the caller, as the parts of a history."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import polars as pl

from grounded_decision.cases.assembly import Part
from grounded_decision.cases.cells import NumberStyle, currency_sign, unprotected, without_sign
from grounded_decision.cases.json_columns import JsonColumns, parse_object
from grounded_decision.cases.layout import Layout
from grounded_decision.cases.mapping import Path, leaves
from grounded_decision.cases.schema import COLUMN_RANGES, NUMBER_RANGES, TIME_FIELDS, WEIGHT
from grounded_decision.cases.spelling import is_absent
from grounded_decision.cases.table import NO_TIME, Categories
from grounded_decision.errors import UserError

SAMPLE_ROWS = 1000
_PYTHON_AS_JSON = {
    "': None": "': null",
    "': nan": "': null",
    "': True": "': true",
    "': False": "': false",
}

_Frame = TypeVar("_Frame", pl.DataFrame, pl.LazyFrame)


def flattened(frame: _Frame) -> _Frame:
    """With the fields of structs as columns, under dotted names."""
    while pl.Struct in frame.collect_schema().dtypes():
        frame = frame.unnest(pl.selectors.struct(), separator=".")
    return frame


class FrameReader:
    """Reads the frames of one table, in order."""

    def __init__(
        self, layout: Layout, head: pl.DataFrame, header: Sequence[str] | None = None
    ) -> None:
        """`head` has the first rows. `header` names the columns of a CSV file, which may repeat."""
        self._from_csv, self._style = header is not None, NumberStyle()
        self._as_printed, self._names = layout.as_printed, layout.sought
        self._currency: str | None = None
        # A source is a column, and a path into its cells where they hold objects as text.
        found: list[tuple[str, Path, Path, list[Any]]] = []
        for name, cells in zip(header or head.columns, head.head(SAMPLE_ROWS), strict=True):
            inner = _inner_values(cells) or {(): cells}
            found += [(cells.name, at, (*name.split("."), *at), inner[at]) for at in inner]
        places = layout.locate(
            [".".join(path) for _, _, path, _ in found],
            lambda: {path: list(sample) for _, _, path, sample in found},
        )
        self.sources = {key: found[place][:2] for key, place in places.items()}

    def part(self, frame: pl.DataFrame) -> Part:
        written = {key: frame[name] for key, (name, path) in self.sources.items() if not path}
        cells = dict(written)
        if WEIGHT in cells and cells[WEIGHT].dtype == pl.String:
            self._currency = self._currency or currency_sign(cells[WEIGHT])
            if self._currency:
                cells[WEIGHT] = without_sign(cells[WEIGHT], self._currency)
        if not self._style.proved:
            self._style = NumberStyle.of([cells[key] for key in cells if key in COLUMN_RANGES])
        columns = {key: self._column(key, column) for key, column in cells.items()}
        problems = {}
        for name in {name for name, path in self.sources.values() if path}:
            paths = {key: path for key, (source, path) in self.sources.items() if source == name}
            objects = JsonColumns(tuple(paths.values()), _as_json(frame[name]))
            broken = [row for row in objects.faults if not is_absent(frame[name][row])]
            for key, path in paths.items():
                columns[key] = objects[path]
                problems[key] = dict.fromkeys(broken, "must be in a whole JSON object")
                for row in broken:
                    columns[key][row] = {}  # No field takes this for a value, or for none.

        def cell(key: str, row: int) -> object:
            if row in problems.get(key, ()):
                return frame[self.sources[key][0]][row]
            return written.get(key, columns[key])[row]

        return Part(frame.height, columns, cell, problems)

    def _column(self, key: str, cells: pl.Series) -> Any:
        if cells.dtype.is_nested() or cells.dtype == pl.Duration:
            raise UserError(
                f"{self._names.get(key, key)} cannot be read from a column of {cells.dtype}."
            )
        if key in TIME_FIELDS and (cells.dtype == pl.Date or cells.dtype == pl.Datetime):
            return cells.dt.epoch("ms").fill_null(NO_TIME).to_numpy()
        if cells.dtype == pl.Float32:
            if key == "case_id" and (cells.abs() >= 2**24).any():
                raise UserError("case_id is a column of float32, which has rounded the ids.")
            if self._as_printed or key not in NUMBER_RANGES:
                cells = cells.cast(pl.String).cast(pl.Float64)
        if key in COLUMN_RANGES:
            return self._style.numbers(cells)
        if key in TIME_FIELDS:
            return (cells if cells.dtype.is_integer() else cells.cast(pl.String)).to_list()
        if cells.dtype.is_integer() or cells.dtype in (pl.Categorical, pl.Enum, pl.Null):
            cells = cells.cast(pl.String)
        if key == "case_id":
            return self._text(cells).to_list()
        distinct = cells.unique(maintain_order=True)
        codes = cells.replace_strict(distinct, np.arange(len(distinct), dtype=np.int32))
        return Categories(tuple(self._text(distinct).to_list()), codes.to_numpy().astype(np.int32))

    def _text(self, cells: pl.Series) -> pl.Series:
        return unprotected(cells) if self._from_csv else cells


def _as_json(cells: pl.Series) -> list[bytes]:
    text = cells.str.strip_chars().fill_null("{}")
    if text.str.starts_with("{'").any():  # As pandas writes a dict.
        text = text.str.replace_many(_PYTHON_AS_JSON).str.replace_all("'", '"', literal=True)
    return text.cast(pl.Binary).to_list()


def _inner_values(cells: pl.Series) -> dict[Path, Any]:
    found: dict[Path, Any] = {}
    if cells.dtype == pl.String and cells.str.contains(r"""^\s*(?:\{\s*["'}]|$)""").mean() == 1:
        for text in _as_json(cells):
            try:
                for path, value in leaves(parse_object(text)):
                    found.setdefault(path, []).append(value)
            except ValueError:
                continue
    return found
