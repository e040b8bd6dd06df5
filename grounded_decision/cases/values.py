"""Lists of Python values as the columns of a table, with the cause for each that does not fit.

A cause names the field and never quotes the value, which may be personal.
"""

import math
import struct
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import datetime
from types import NoneType
from typing import Annotated, Any

import msgspec
import numpy as np

from grounded_decision.cases.json_columns import is_all
from grounded_decision.cases.schema import MAX_TEXT_CHARACTERS, NUMBER_RANGES, describe_range
from grounded_decision.cases.spelling import spell_id, spell_name
from grounded_decision.cases.table import Categories, Floats

# The first cause for each row that has one.
Faults = dict[int, str]

# Converting checks a whole list at once, and only one that fails is looked at value by value.
_LISTS = {
    **{
        field: Annotated[float, msgspec.Meta(ge=low, le=high)] | None
        for field, (low, high) in NUMBER_RANGES.items()
    },
    "text": Annotated[str, msgspec.Meta(max_length=MAX_TEXT_CHARACTERS)],
    "whole": Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)],
    "truth": bool | None,
    "time": Annotated[datetime, msgspec.Meta(tz=True)],
}
_FEW_NAMES = 100


_Lists = msgspec.defstruct(
    "Lists",
    [(name, list[kind], []) for name, kind in _LISTS.items()],  # type: ignore[valid-type]
)


def all_as(kind: str, values: list[Any]) -> list[Any] | None:
    """The values if each is plainly of this kind."""
    try:
        converted: list[Any] = getattr(msgspec.convert({kind: values}, _Lists), kind)
    except (msgspec.ValidationError, UnicodeError):
        return None
    return converted


def floats(values: list[Any]) -> Floats:
    """NaN for None, several times as fast as numpy. Any other non-number raises `struct.error`."""
    if is_all(values, None):
        return np.full(len(values), np.nan)
    pack = struct.Struct(f"{len(values)}d").pack
    try:
        return np.frombuffer(pack(*values))
    except struct.error:
        return np.frombuffer(pack(*[math.nan if value is None else value for value in values]))


def numbers(field: str, values: list[Any], faults: Faults, name: str) -> Floats:
    """NaN where absent or not finite. `values` is left holding only numbers and None."""
    if is_all(values, None):
        return floats(values)
    if plain := all_as(field, values):
        return floats(plain)
    values[:] = map(_number, values)
    column, (low, high) = floats(values), NUMBER_RANGES[field]
    for row in np.flatnonzero((column < low) | (column > high)).tolist():
        faults.setdefault(row, f"`{name}` must be {describe_range(field)}")
    if np.count_nonzero(odd := ~np.isfinite(column)) > values.count(None):
        for row in np.flatnonzero(odd).tolist():
            if values[row] is not None:
                faults.setdefault(row, f"`{name}` is not a finite number")
                values[row] = None
    return np.where(odd, np.nan, column)


def could_be_float32(scores: Floats) -> bool:
    """Whether the scores look like float32s, in full or printed, and no two are the same one."""
    scores = scores[np.isfinite(scores)]
    if not len(scores) or np.abs(scores).max() > 1e38:
        return False
    for score in scores[:: 1 + len(scores) // 200].tolist():
        short = float(f"{score:.9g}") == score or abs(round(score, 10) - score) < 1e-16
        if not short and not math.isclose(score, float(np.float32(score)), rel_tol=1e-9):
            return False
    ordered = np.sort(scores)
    singles = ordered.astype(np.float32)
    return bool(np.array_equal(ordered[1:] == ordered[:-1], singles[1:] == singles[:-1]))


def ids(values: list[Any], faults: Faults, name: str) -> list[str]:
    """Absent is ""."""
    if is_all(values, None):
        return [""] * len(values)
    if all_as("text", values):
        text = "\n".join(values)
        if text.isascii() and not ("." in text and ".0" in text):
            return values
    elif all_as("whole", values):
        return list(map(str, values))
    return _texts(values, spell_id, faults, name)


def categories(
    values: list[Any], faults: Faults, name: str, known: Collection[str] = ()
) -> Categories:
    """Actions, segments or clusters. `known` are the ones that params have."""
    raw = None
    with suppress(TypeError):
        raw = Categories.of(values)
    types = set(map(type, raw.names if raw else ())) - {NoneType}
    # In a dict, 1 and 1.0 and True are one key.
    if raw is None or (types - {str} and len(set(map(type, values)) - {NoneType}) > 1):
        raw = Categories(tuple(values), np.arange(len(values), dtype=np.int32))
    elif len(raw.names) > _FEW_NAMES and not known and bool not in types:
        # Clusters are nearly as many as the cases, and but for truth values are spelt as ids are.
        unread: Faults = {}
        names = ids(list(raw.names), unread, name)
        if not unread and not any(map("\n".join(names).lower().__contains__, ("true", "false"))):
            return raw.renamed(names)
    causes: Faults = {}
    names = _texts(raw.names, lambda value: spell_name(value, known), causes, name)
    for row in np.flatnonzero(np.isin(raw.codes, list(causes))).tolist() if causes else ():
        faults.setdefault(row, causes[raw.codes[row]])
    return raw.renamed(names)


def _number(value: Any) -> float | None:
    if value is None or value == "":
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
    if type(value) is bool or (type(value) is str and "_" in value):
        return math.nan
    return value if type(value) is int else number


def _texts(
    values: Collection[Any], spell: Callable[[Any], str], faults: Faults, name: str
) -> list[str]:
    texts: list[str] = []
    for value in values:
        try:
            text = spell(value)
            if len(text) > MAX_TEXT_CHARACTERS:
                raise ValueError(f"over the limit of {MAX_TEXT_CHARACTERS} characters")
            text.encode()
        except ValueError as error:
            cause = "not valid Unicode" if isinstance(error, UnicodeError) else error
            faults.setdefault(len(texts), f"`{name}` is {cause}")
            text = ""
        texts.append(text)
    return texts
