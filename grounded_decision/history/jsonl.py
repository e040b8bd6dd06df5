"""JSON Lines as frames.

Polars parses a block when it can. It does not say where it failed, so a block with a fault is
parsed again a line at a time.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import polars as pl

from grounded_decision.cases import EVIDENCE_FIELDS
from grounded_decision.errors import UserError
from grounded_decision.history.blocks import Block, parsed_ahead
from grounded_decision.history.layout import (
    FAULT,
    LINE,
    Column,
    Layout,
    RowError,
    extra_key,
    shown,
)

# Names are matched loosely in this many rows. A field first seen later must be spelt exactly.
_SAMPLE_ROWS = 1000
_DEEPEST_COLUMN = 4


def read_frames(blocks: Iterator[Block], layout: Layout) -> Iterator[pl.DataFrame]:
    first = next(blocks)
    if first.data.lstrip().startswith(b"["):
        raise UserError(
            "this is a JSON array. A history has one object on each line, as `jq -c '.[]'` gives."
        )
    sample = [row for _, row in islice(_rows(first), _SAMPLE_ROWS)]
    seen = list(dict.fromkeys(column for row in sample for column in _columns_of(row)))
    columns = _locate(seen, layout)
    awaited = {field for field in layout.extra if columns[extra_key(field)] not in seen}
    # As text, polars makes model_version 1.0 into "1", where the worker makes it "1.0".
    extras = [columns[extra_key(field)] for field in layout.extra]
    by_line = any(isinstance(_value(row, column), float) for row in sample for column in extras)
    parsed = parsed_ahead(
        chain([first], blocks), lambda block: None if by_line else _parse_whole(block, columns)
    )
    for block, frame in parsed:
        if frame is None:
            frame = _parse_by_line(block, columns)
        awaited = {field for field in awaited if not frame[extra_key(field)].count()}
        yield frame
    if awaited:
        raise layout.missing(min(awaited), seen)


def _locate(seen: list[Column], layout: Layout) -> dict[str, Column]:
    extras = {extra_key(field): field for field in layout.extra}
    columns = {key: seen[place] for key, place in layout.locate(seen, optional=extras).items()}
    around_evidence = columns["label_score"][:-1]
    if any(column[0] == "evidence" and len(column) > 1 for column in seen):
        around_evidence = ("evidence",)
    for field in layout.sought:
        columns.setdefault(
            field, (*around_evidence, field) if field in EVIDENCE_FIELDS else (field,)
        )
    for key, field in extras.items():
        columns.setdefault(key, (layout.renamed.get(field, field),))
    return columns


def _columns_of(row: dict[str, Any], within: Column = ()) -> Iterator[Column]:
    for name, value in row.items():
        if isinstance(value, dict) and len(within) + 1 < _DEEPEST_COLUMN:
            yield from _columns_of(value, (*within, name))
        else:
            yield (*within, name)


def _dtype(key: str) -> type[pl.DataType]:
    # The worker takes evidence as JSON numbers only, and a history must be judged alike.
    return pl.Float64 if key in EVIDENCE_FIELDS else pl.String


def _schema(leaves: Mapping[Column, Any]) -> dict[str, Any]:
    schema = {column[0]: dtype for column, dtype in leaves.items()}
    for name in {column[0] for column in leaves if len(column) > 1}:
        inner = {c[1:]: dtype for c, dtype in leaves.items() if c[0] == name and len(c) > 1}
        schema[name] = pl.Struct(_schema(inner))
    return schema


def _parse_whole(block: Block, columns: Mapping[str, Column]) -> pl.DataFrame | None:
    schema = _schema({column: _dtype(key) for key, column in columns.items()})
    try:
        parsed = pl.read_ndjson(block.data, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    lines: Sequence[int] = range(block.first_line, block.first_line + block.lines)
    if parsed.height != len(lines):
        lines = [n for n, text in zip(lines, block.data.splitlines(), strict=True) if text.strip()]
    if parsed.height != len(lines):
        return None
    frame = pl.DataFrame({key: nested_column(parsed, column) for key, column in columns.items()})
    return frame.with_columns(pl.Series(LINE, lines, pl.UInt32))


def nested_column(frame: pl.DataFrame, column: Column) -> pl.Series:
    values = frame.get_column(column[0])
    for name in column[1:]:
        values = values.struct.unnest().get_column(name)
    return values


def _parse_by_line(block: Block, columns: Mapping[str, Column]) -> pl.DataFrame:
    table: dict[str, list[Any]] = {key: [] for key in (LINE, FAULT, *columns)}
    for line, row in _rows(block):
        fault = None
        for key, column in columns.items():
            value = _value(row, column)
            if value is None:
                pass
            elif key not in EVIDENCE_FIELDS:
                value = value if isinstance(value, str) else json.dumps(value)
            elif type(value) in (int, float):
                value = float(str(value))  # By way of text, a huge integer becomes infinity.
            else:
                fault = fault or f"{key} is {shown(value)}, which is not a JSON number."
                value = math.nan
            table[key].append(value)
        table[LINE].append(line)
        table[FAULT].append(fault)
    try:
        return pl.DataFrame(
            table, {key: pl.UInt32 if key == LINE else _dtype(key) for key in table}
        )
    except (UnicodeEncodeError, TypeError):
        line = next(line for line, row in _rows(block) if not _is_unicode(row))
        raise RowError(line, "a string holds half of a surrogate pair.") from None


def _value(row: Any, column: Column) -> Any:
    for name in column:
        row = row.get(name) if isinstance(row, dict) else None
    return row


def _is_unicode(row: dict[str, Any]) -> bool:
    text = json.dumps(row, ensure_ascii=False)
    return text.encode(errors="replace").decode() == text


def _rows(block: Block) -> Iterator[tuple[int, dict[str, Any]]]:
    block.text()
    for line, text in enumerate(block.data.splitlines(), block.first_line):
        if not text.strip():
            continue
        try:
            row = json.loads(text.decode())
        except json.JSONDecodeError as error:
            raise RowError(
                line,
                f"this is not valid JSON ({error.msg}, column {error.colno}). "
                "A history has one whole object on each line.",
            ) from None
        except (RecursionError, ValueError):
            raise RowError(line, "the JSON is nested too deeply or has a huge number.") from None
        if not isinstance(row, dict):
            raise RowError(line, "this is not a JSON object. A history has one on each line.")
        yield line, row
