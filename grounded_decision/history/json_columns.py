"""Chosen columns of many JSON objects at once, with all other fields skipped."""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import filterfalse, islice, permutations
from typing import Any

import msgspec
import numpy as np
import polars as pl

from grounded_decision.cases.schema import EVIDENCE_FIELDS
from grounded_decision.cases.spelling import spell
from grounded_decision.cases.values import floats
from grounded_decision.history.layout import OUTCOME_FIELDS, Column

# Few enough objects that they stay in the processor's cache while each field is read in turn.
_CHUNK = 256


def as_text(value: Any) -> str | None:
    """A JSON value as the worker spells it."""
    if value is None or type(value) is str:
        return value
    return json.dumps(value) if isinstance(value, dict | list) else spell(value)


class ColumnDecoder:
    """Evidence must be numbers, as on Kafka. Other values that are not as usual become text."""

    def __init__(self, columns: Mapping[str, Column]) -> None:
        self._columns = columns
        names = {name for column in columns.values() for name in column}
        usual = {
            key: float if key in EVIDENCE_FIELDS else bool if key in OUTCOME_FIELDS else str
            for key in columns
        }
        loose = {key: kind if kind is float else Any for key, kind in usual.items()}
        # A value cannot be decoded as two types, and msgspec takes no name that needs escaping.
        overlap = any(a == b[: len(a)] for a, b in permutations(columns.values(), 2))
        escaped = any(json.dumps(n, ensure_ascii=False)[1:-1] != n for n in names)
        self._decoders = [
            (kinds, msgspec.json.Decoder(_struct({columns[k]: kinds[k] for k in columns})))
            for kinds in (() if overlap or escaped else (usual, loose))
        ]

    def frame(self, data: bytes) -> pl.DataFrame | None:
        """A row for each line that is not blank, or None if any of them has a fault."""
        for kinds, decoder in self._decoders:
            try:
                lines = filterfalse(bytes.isspace, io.BytesIO(data))
                return self._frame(map(decoder.decode, lines), kinds)
            except msgspec.ValidationError:
                continue
            except (ValueError, RecursionError):
                break
        return None

    def _frame(self, rows: Iterator[Any], kinds: Mapping[str, Any]) -> pl.DataFrame:
        table: dict[str, list[Any]] = {key: [] for key in kinds}
        while chunk := list(islice(rows, _CHUNK)):
            found = dict(_leaves(chunk))
            for key, gathered in table.items():
                values = found[self._columns[key]]
                if kinds[key] is float:
                    gathered.append(floats(list(values)))
                else:
                    gathered += map(as_text, values) if kinds[key] is Any else values
        return pl.DataFrame([_series(key, table[key], kind) for key, kind in kinds.items()])


def _struct(leaves: Mapping[Column, Any]) -> Any:
    fields = []
    for place, name in enumerate(dict.fromkeys(column[0] for column in leaves)):
        inner = {column[1:]: kind for column, kind in leaves.items() if column[0] == name}
        if () in inner:
            kind, absent = inner[()] | None, np.nan if inner[()] is float else None
        else:
            kind = _struct(inner)
            absent = kind()
        fields.append((f"field_{place}", kind, msgspec.field(name=name, default=absent)))
    return msgspec.defstruct("Row", fields, frozen=True, gc=False)


def _leaves(rows: Sequence[Any], within: Column = ()) -> Iterator[tuple[Column, Sequence[Any]]]:
    names = rows[0].__struct_encode_fields__
    columns = zip(*map(msgspec.structs.astuple, rows), strict=True)
    for name, values in zip(names, columns, strict=True):
        if isinstance(values[0], msgspec.Struct):
            yield from _leaves(values, (*within, name))
        else:
            yield (*within, name), values


def _series(key: str, gathered: list[Any], kind: Any) -> pl.Series:
    if kind is float:
        # msgspec refuses a NaN in the text, so one here stands for an absent value.
        return pl.Series(key, np.concatenate(gathered or [[]]), nan_to_null=True)
    return pl.Series(key, gathered, pl.Boolean if kind is bool else pl.String)
