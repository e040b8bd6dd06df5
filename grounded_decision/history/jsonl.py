"""JSON Lines as frames.

A block is decoded whole when it can be. That does not tell the line of a fault, so a block with one
is parsed again a line at a time.
"""

import json
import math
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import Any

import numpy as np
import polars as pl

from grounded_decision.cases.schema import EVIDENCE_FIELDS
from grounded_decision.errors import UserError
from grounded_decision.history.blocks import Block
from grounded_decision.history.json_columns import ColumnDecoder, as_text
from grounded_decision.history.layout import (
    FAULT,
    LINE,
    OUTCOME,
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
    # These may be absent from any row, but not from all.
    sparse = {extra_key(field): field for field in layout.extra}
    if OUTCOME in layout.required:
        sparse[OUTCOME] = OUTCOME
    columns = _locate(seen, layout, sparse)
    awaited = {key for key in sparse if columns[key] not in seen}
    decoder = ColumnDecoder(columns)
    for block in chain([first], blocks):
        frame = _parse_whole(block, decoder)
        if frame is None:
            frame = _parse_by_line(block, columns)
        awaited = {key for key in awaited if not frame[key].count()}
        yield frame
    if awaited:
        raise layout.missing(sparse[min(awaited)], seen)


def _locate(seen: list[Column], layout: Layout, sparse: Mapping[str, str]) -> dict[str, Column]:
    columns = {key: seen[place] for key, place in layout.locate(seen, optional=sparse).items()}
    for key, field in sparse.items():
        columns.setdefault(key, (layout.renamed.get(field, field),))
    around_evidence = columns["label_score"][:-1]
    if any(column[0] == "evidence" and len(column) > 1 for column in seen):
        around_evidence = ("evidence",)
    for field in layout.sought:
        columns.setdefault(
            field, (*around_evidence, field) if field in EVIDENCE_FIELDS else (field,)
        )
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


def _parse_whole(block: Block, decoder: ColumnDecoder) -> pl.DataFrame | None:
    block.check_text()
    if (frame := decoder.frame(block.data)) is None:
        return None
    lines = np.arange(block.first_line, block.first_line + block.lines, dtype=np.uint32)
    if frame.height != len(lines):
        lines = lines[[bool(text.strip()) for text in block.data.splitlines()]]
    return frame.hstack([pl.Series(LINE, lines)]) if frame.height == len(lines) else None


def _parse_by_line(block: Block, columns: Mapping[str, Column]) -> pl.DataFrame:
    table: dict[str, list[Any]] = {key: [] for key in (LINE, FAULT, *columns)}
    for line, row in _rows(block):
        fault = None
        for key, column in columns.items():
            value = _value(row, column)
            if value is None:
                pass
            elif key not in EVIDENCE_FIELDS:
                value = as_text(value)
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
    block.check_text()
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
