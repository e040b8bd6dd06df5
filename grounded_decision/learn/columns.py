"""A history from numpy arrays or a data frame, with no object made per case."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from grounded_decision.cases.assembly import Assembly, Part, as_a_whole
from grounded_decision.cases.classifier import classifier_actions
from grounded_decision.cases.ids import refuse_repeats
from grounded_decision.cases.layout import Layout
from grounded_decision.cases.mapping import loosely
from grounded_decision.cases.schema import NUMBER_RANGES, TIME_FIELDS, WEIGHT
from grounded_decision.cases.table import Categories, History
from grounded_decision.errors import UserError


def history_from_columns(
    table: Any,
    *,
    columns: Mapping[str, str] | None = None,
    fields: Sequence[str] = (),
    actions: Sequence[str] = (),
    weight_by: str | None = None,
) -> History:
    """A history from a dict of arrays, a structured array, or a polars or pandas data frame.

    `columns` maps our names to the table's. `fields` names the columns to segment or cluster by,
    and `weight_by` the one to weigh by. `actions` are those of a classifier, whose table has
    `probability` and `label`. In a dict, `proposed_action` may be one string for all cases. NaN and
    None stand for absent.
    """
    actions, extra = classifier_actions(actions), [f for f in fields if f != "proposed_action"]
    mapping = {field: str(name) for field, name in (columns or {}).items()}
    layout = Layout(
        mapping, extra, bool(actions), optional=["case_id"], option="columns", weight_by=weight_by
    )
    part = _polars_part(table, layout) if hasattr(table, "unnest") else _part(table, layout)
    read = Assembly(part, actions, weight_by=weight_by)
    if fault := read.unusable.first:
        raise UserError(f"row {fault[0]}: {fault[1]}")
    if "" in (proposed := read.history.cases.actions).names:
        raise UserError(f"proposed_action is empty in row {proposed.isin(['']).argmax()}")
    if "case_id" in part.columns:
        refuse_repeats(read.history.cases.case_ids)
    return as_a_whole([read.history])


def _polars_part(table: Any, layout: Layout) -> Part:
    # Imported here, since loading polars takes longer than learning from most arrays.
    from grounded_decision.cases.frames import FrameReader, flattened

    frame = flattened(table).fill_nan(None)
    frame = frame[:, [frame.columns.index(name) for name in _unrivalled(frame.columns, layout)]]
    return FrameReader(layout, frame).part(frame)


def _part(table: Any, layout: Layout) -> Part:
    names = _unrivalled(
        list((table.dtype.names or ()) if isinstance(table, np.ndarray) else table), layout
    )
    places = layout.locate([str(name) for name in names], dict)
    found = {key: table[names[place]] for key, place in places.items()}
    names_of = {WEIGHT: layout.weight_by or ""}
    count = _common_length({names_of.get(key, key): column for key, column in found.items()})
    columns = {key: _column(key, column, count) for key, column in found.items()}
    return Part(count, columns, lambda key, row: np.asarray(found[key], object)[row])


def _unrivalled(names: list[Any], layout: Layout) -> list[Any]:
    """Without the names that only loosely match what another column matches exactly."""
    exact = {layout.mapping.get(field, field) for field in layout.sought.values()} & {*names}
    taken = set(map(loosely, exact))
    return [name for name in names if name in exact or loosely(name) not in taken]


def _common_length(found: Mapping[str, Any]) -> int:
    score = "probability" if "probability" in found else "label_score"
    for name, column in ({score: found[score]} | dict(found)).items():
        if name == "proposed_action" and isinstance(column, str):
            continue
        if np.isscalar(column) or column is None or getattr(column, "ndim", 1) != 1:
            raise UserError(f"{name} must be one-dimensional, with a value for each case")
        if len(column) != (count := len(found[score])):
            raise UserError(f"{name} has {len(column):,} values, but {score} has {count:,}")
    return count


def _column(key: str, column: Any, count: int) -> Any:
    if isinstance(column, str):
        return Categories((column,), np.zeros(count, np.int32))
    if key == WEIGHT:
        return _weights(column)
    if key in NUMBER_RANGES:
        try:
            return np.asarray(column, np.float64)
        except (TypeError, ValueError) as error:
            raise UserError(f"{key} must hold numbers: {error}") from None
    kind = getattr(getattr(column, "dtype", None), "kind", "O")
    if key in TIME_FIELDS and kind == "M":
        return np.asarray(column, "datetime64[ms]").view(np.int64)
    if key not in ("case_id", *TIME_FIELDS):
        if str(getattr(column, "dtype", "")) == "float32":  # As it prints, and as events have it.
            column = np.asarray(column).astype(str).astype(np.float64)
        if hasattr(column, "factorize"):  # pandas, where -1 marks absent
            codes, distinct = column.factorize()
            names = distinct.tolist() + [None] * bool((codes < 0).any())
            return Categories(
                tuple(names), np.where(codes < 0, len(distinct), codes).astype(np.int32)
            )
        if isinstance(column, np.ndarray) and kind != "O":
            distinct = np.array([False, True]) if kind == "b" else np.unique(column)
            codes = column if kind == "b" else np.searchsorted(distinct, column)
            return Categories(tuple(distinct.tolist()), codes.astype(np.int32))
    return _values(column)


def _weights(column: Any) -> Any:
    """What is not plainly numbers, such as decimals or text, is read value by value."""
    if isinstance(dtype := getattr(column, "dtype", None), np.dtype) and dtype.kind in "fiu":
        return np.asarray(np.asarray(column).astype(str) if dtype == np.float32 else column, float)
    return _values(column)


def _values(column: Any) -> Any:
    if hasattr(column, "notna"):
        return column.astype(object).where(column.notna(), None).tolist()
    return column.tolist() if isinstance(column, np.ndarray) else list(column)
