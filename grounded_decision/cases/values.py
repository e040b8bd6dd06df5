"""Lists of Python values as the columns of a table.

Each reader also gives, by row, what is wrong with the values that do not fit. That completes a
sentence whose subject is the field, and never quotes the value, which may be personal.
"""

import math
import struct
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import datetime
from types import NoneType
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases.json_columns import is_all
from grounded_decision.cases.schema import COLUMN_RANGES, MAX_TEXT_CHARACTERS, describe_range
from grounded_decision.cases.spelling import is_absent, spell_id, spell_name, truth
from grounded_decision.cases.table import NO_TIME, UNKNOWN, Categories, Floats, Ints

Problems = dict[int, str]

NUMBER_TYPES: dict[str, Any] = {
    field: Annotated[float, msgspec.Meta(ge=low, le=high)]
    for field, (low, high) in COLUMN_RANGES.items()
}
_KINDS = {
    **{field: kind | None for field, kind in NUMBER_TYPES.items()},
    "text": Annotated[str, msgspec.Meta(max_length=MAX_TEXT_CHARACTERS)] | None,
    "whole": Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] | None,
    "truth": bool | None,
    "time": Annotated[datetime, msgspec.Meta(tz=True)] | None,
}
# As the fields of a struct, the types are compiled only once.
_Lists = msgspec.defstruct(
    "Lists",
    [(name.lstrip("#"), list[kind], []) for name, kind in _KINDS.items()],  # type: ignore[valid-type]
)
_FEW_NAMES = 100


def floats(values: list[Any]) -> Floats:
    """NaN for None, several times as fast as numpy. Any other non-number raises `struct.error`."""
    if is_all(values, None):
        return np.full(len(values), np.nan)
    pack = struct.Struct(f"{len(values)}d").pack
    try:
        return np.frombuffer(pack(*values))
    except struct.error:
        return np.frombuffer(pack(*[math.nan if value is None else value for value in values]))


def plain_numbers(field: str, values: list[Any]) -> Floats | None:
    """The column, if each value is None or a number in the field's range."""
    plain = values if is_all(values, None) else _all_as(field, values)
    return None if plain is None else floats(plain)


def numbers(field: str, values: list[Any] | Floats) -> tuple[Floats, Problems]:
    """NaN stands for absent, and infinity for what is no finite number."""
    if isinstance(values, list):
        if (plain := plain_numbers(field, values)) is not None:
            return plain, {}
        values = floats(list(map(_number, values)))
    low, high = COLUMN_RANGES[field]
    rows = np.flatnonzero((values < low) | (values > high))
    causes = f"must be {describe_range(field)}", "must be a finite number"
    return values, dict(
        zip(rows.tolist(), map(causes.__getitem__, np.isinf(values[rows]).tolist()), strict=True)
    )


def ids(values: list[Any]) -> tuple[list[str], Problems]:
    """Absent is ""."""
    if is_all(values, None):
        return [""] * len(values), {}
    if _all_as("text", values):
        texts = values if all(values) else [value or "" for value in values]
        with suppress(UnicodeError):
            # Looking for one character is far quicker.
            if b"." not in (joined := "\n".join(texts).encode()) or b".0" not in joined:
                return texts, {}
    elif _all_as("whole", values):
        return ["" if value is None else str(value) for value in values], {}
    return _each(values, lambda value: _text(spell_id(value)), "")


def categories(
    values: list[Any] | Categories, known: Collection[str] = ()
) -> tuple[Categories, Problems]:
    """Actions, segments or clusters. `known` are the ones that params have."""
    raw = _distinct(values)
    if len(raw.names) > _FEW_NAMES and not known:
        # Clusters are nearly as many as the cases, and but for truth values are spelt as ids are.
        names, problems = ids(list(raw.names))
        text = "\n".join(names).lower()
        if not problems and "true" not in text and "false" not in text:
            return raw.renamed(names), {}
    names, problems = _each(raw.names, lambda value: _text(spell_name(value, known)), "")
    return raw.renamed(names), _by_row(raw, problems)


def truths(values: list[Any] | Categories) -> tuple[NDArray[np.int8], Problems]:
    if isinstance(values, list):
        if is_all(values, None):
            return np.full(len(values), UNKNOWN, np.int8), {}
        if _all_as("truth", values):
            column = floats(values)
            return np.where(np.isnan(column), UNKNOWN, column).astype(np.int8), {}
    raw = _distinct(values)
    meanings, problems = _each(raw.names, _truth, UNKNOWN)
    return np.array(meanings, np.int8)[raw.codes], _by_row(raw, problems)


def times(values: list[Any] | Ints, read: Callable[[Any], int]) -> tuple[Ints, Problems]:
    """In milliseconds. `read` is for those that are not all in the one standard form."""
    if not isinstance(values, list):
        return values, {}
    if is_all(values, None):
        return np.full(len(values), NO_TIME), {}
    if moments := _all_as("time", values):
        ms = np.rint(floats([moment and moment.timestamp() for moment in moments]) * 1000)
        return np.nan_to_num(ms, nan=NO_TIME).astype(np.int64), {}
    column, problems = _each(
        values, lambda each: NO_TIME if is_absent(each) else read(each), NO_TIME
    )
    return np.array(column, np.int64), problems


def _all_as(kind: str, values: list[Any]) -> list[Any] | None:
    """Checks a whole list at once, so that only one that fails is read value by value."""
    kind = kind.lstrip("#")
    try:
        converted: list[Any] = getattr(msgspec.convert({kind: values}, _Lists), kind)
    except (msgspec.ValidationError, UnicodeError):
        return None
    return converted


def _distinct(values: list[Any] | Categories) -> Categories:
    if isinstance(values, Categories):
        return values
    with suppress(TypeError):
        raw = Categories.of(values)
        # In a dict, 1 and 1.0 and True are one key.
        only_text = set(map(type, raw.names)) <= {str, NoneType}
        if only_text or len(set(map(type, values)) - {NoneType}) == 1:
            return raw
    return Categories(tuple(values), np.arange(len(values), dtype=np.int32))


def _each(
    values: Sequence[Any], read: Callable[[Any], Any], blank: Any
) -> tuple[list[Any], Problems]:
    results: list[Any] = []
    problems = {}
    for value in values:
        try:
            results.append(read(value))
        except ValueError as error:
            cause = "must be valid Unicode" if isinstance(error, UnicodeError) else str(error)
            problems[len(results)] = cause
            results.append(blank)
    return results, problems


def _by_row(raw: Categories, problems: Problems) -> Problems:
    rows = np.flatnonzero(np.isin(raw.codes, list(problems))).tolist() if problems else []
    return {row: problems[raw.codes[row]] for row in rows}


def _number(value: Any) -> float | None:
    if type(value) is bool or (type(value) is str and "_" in value):
        return math.inf
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None if is_absent(value) else math.inf
    return number if math.isfinite(number) else math.inf


def _truth(value: Any) -> int:
    if (meaning := truth(value)) is None and not is_absent(value):
        raise ValueError("must be true or false, yes or no, 1 or 0")
    return UNKNOWN if meaning is None else meaning


def _text(text: str) -> str:
    if len(text) > MAX_TEXT_CHARACTERS:
        raise ValueError(f"must be within the limit of {MAX_TEXT_CHARACTERS} characters")
    text.encode()
    return text
