"""A history from numpy arrays or a data frame, with no object made per case."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases.ids import repeats, seal_as_distinct
from grounded_decision.cases.mapping import check_known_when_decided
from grounded_decision.cases.schema import EVIDENCE_FIELDS
from grounded_decision.cases.table import (
    NO_TIME,
    UNKNOWN,
    Cases,
    Categories,
    History,
    Strings,
    strings,
)
from grounded_decision.errors import UserError

_REQUIRED = ("label_score", "proposed_action", "action_was_correct")
_OPTIONAL = (*EVIDENCE_FIELDS[1:], "case_id", "was_acted_on")


def history_from_columns(
    table: Any, *, columns: Mapping[str, str] | None = None, fields: Sequence[str] = ()
) -> History:
    """A history from a dict of arrays, a structured array, or a polars or pandas data frame.

    `columns` maps our names to the table's. `fields` names the columns to segment or cluster by.
    In a dict, `proposed_action` may be one string for all cases. NaN and None stand for absent.
    """
    columns = columns or {}
    fields = [name for name in fields if name != "proposed_action"]
    check_known_when_decided(fields, columns)
    available = (table.dtype.names or ()) if isinstance(table, np.ndarray) else table
    found = {}
    for name in (*_REQUIRED, *_OPTIONAL, *fields):
        source = columns.get(name, name)
        if source in available:
            found[name] = table[source]
        elif name in _REQUIRED or name in fields or name in columns:
            raise UserError(f"the table has no column {source!r}")
    if unknown := columns.keys() - found.keys():
        raise UserError(f"columns maps {min(unknown)!r}, which is not a field of a history")

    count = _common_length(found)

    evidence = np.full((len(EVIDENCE_FIELDS), count), np.nan)
    for row, name in enumerate(EVIDENCE_FIELDS):
        if name in found:
            try:
                evidence[row] = np.asarray(found[name], np.float64)
            except (TypeError, ValueError) as error:
                raise UserError(f"{name} must hold numbers: {error}") from None
    actions = _categories(found["proposed_action"], count)
    if "" in actions.names:
        raise UserError(f"proposed_action is empty in row {actions.isin(['']).argmax()}")
    cases = Cases(
        _case_ids(found.get("case_id"), count),
        actions,
        evidence,
        {name: _categories(found[name], count) for name in fields},
    )
    correct, acted = (
        _truth(name, found.get(name), count) for name in ("action_was_correct", "was_acted_on")
    )
    no_time = np.full(count, NO_TIME)
    return History(cases, correct, acted, no_time, no_time)


def _common_length(found: Mapping[str, Any]) -> int:
    for name, column in found.items():
        if name == "proposed_action" and isinstance(column, str):
            continue
        if np.isscalar(column) or column is None or getattr(column, "ndim", 1) != 1:
            raise UserError(f"{name} must be one-dimensional, with a value for each case")
        if len(column) != (count := len(found["label_score"])):
            raise UserError(f"{name} has {len(column):,} values, but label_score has {count:,}")
    return count


def _is_absent(value: Any) -> bool:
    # pandas' NA is known by its name, since comparing it gives no truth value.
    return value is None or type(value).__name__ == "NAType" or value != value


def _text(value: Any) -> str:
    """A value as an event would spell it. A column with gaps holds 7 as 7.0."""
    if _is_absent(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _categories(column: Any, count: int) -> Categories:
    if isinstance(column, str):
        return Categories((column,), np.zeros(count, np.int32))
    if hasattr(column, "factorize"):  # pandas, where -1 marks absent
        codes, distinct = column.factorize()
        distinct = [*distinct, None] if (codes < 0).any() else distinct
    elif hasattr(column, "replace_strict") and count:  # polars
        column = column.cast(str) if str(column.dtype).startswith(("Cat", "Enum")) else column
        distinct = column.unique()
        codes = column.replace_strict(distinct, np.arange(len(distinct))).to_numpy()
        distinct = distinct.to_list()
    elif isinstance(column, np.ndarray) and column.dtype != object:
        distinct = np.unique(column)
        codes = np.searchsorted(distinct, column)
        distinct = distinct.tolist()
    else:
        raw = Categories.of(list(column))
        distinct, codes = raw.names, raw.codes
    spelt = Categories.of([_text(value) for value in distinct])
    return Categories(spelt.names, spelt.codes[codes])


def _case_ids(column: Any, count: int) -> Strings:
    if column is None or (isinstance(column, list) and _all_empty(column)):
        case_ids = np.empty(count, object)
        case_ids.fill("")
    else:
        case_ids = strings([value if type(value) is str else _text(value) for value in column])
        refuse_repeats(case_ids)
    seal_as_distinct(case_ids)
    return case_ids


def _all_empty(values: list[Any]) -> bool:
    return set(values[:1]) == {""} and set(values) == {""}


def refuse_repeats(case_ids: Strings) -> None:
    _, originals = repeats(case_ids)
    if len(originals):
        times = np.count_nonzero(originals == originals[0]) + 1
        raise UserError(
            f"case_id {case_ids[originals[0]]!r} occurs {times} times, and repeats are not "
            "independent trials: keep one row for each case"
        )


def _truth(name: str, column: Any, count: int) -> NDArray[np.int8]:
    truth = np.full(count, UNKNOWN, np.int8)
    if column is None or (isinstance(column, list) and column == [None] * count):
        return truth
    values = np.asarray(column)
    if values.dtype.kind in "biuf":
        known = np.flatnonzero(values == values)
    else:
        values = np.asarray(column, object)
        known = np.flatnonzero([not _is_absent(value) for value in values])
    given = values[known]
    true = given == 1
    if len(bad := known[~true & (given != 0)]):
        value = values[bad[:1]].tolist()[0]
        raise UserError(f"{name} must be true or false, but row {bad[0]} has {value!r}")
    truth[known] = true
    return truth
