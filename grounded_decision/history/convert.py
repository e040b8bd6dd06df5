"""Frames, from any format, as a History. Every cell is checked here."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from grounded_decision.cases.schema import EVIDENCE_FIELDS, RANGES
from grounded_decision.cases.table import (
    NO_TIME,
    UNKNOWN,
    Bools,
    Cases,
    Categories,
    Floats,
    History,
    Ints,
)
from grounded_decision.errors import UserError
from grounded_decision.events import MAX_TEXT_CHARACTERS
from grounded_decision.history import cells
from grounded_decision.history.layout import FAULT, LINE, Layout, RowError, extra_key, shown


@dataclass
class _Faults:
    """The faults in one frame, to report the one that comes first in the file."""

    lines: Ints
    found: list[RowError] = field(default_factory=list)

    def add(self, rows: Bools, cause: Callable[[int], str]) -> None:
        if rows.any():
            row = int(rows.argmax())
            self.found.append(RowError(int(self.lines[row]), cause(row)))

    def raise_first(self) -> None:
        if self.found:
            raise min(self.found, key=lambda fault: fault.line)


@dataclass
class Converter:
    """Converts the frames of one file, in order."""

    layout: Layout
    from_csv: bool
    keep_invalid: bool
    number_style: cells.NumberStyle = field(default_factory=cells.NumberStyle)
    # Why the first row kept with invalid evidence is invalid, and how many there are.
    first_invalid: RowError | None = None
    invalid_rows: int = 0

    def convert(self, frame: pl.DataFrame) -> History:
        for key, dtype in frame.schema.items():
            if dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
                raise UserError(f"{key.lstrip('+')} cannot be read from a column of {dtype}.")
        lines = frame[LINE].to_numpy().astype(np.int64)
        faults, invalid = _Faults(lines), _Faults(lines)
        case_ids, actions = (
            self._text(frame, key, faults) for key in ("case_id", "proposed_action")
        )
        faults.add((case_ids == "").to_numpy(), lambda _: "case_id is missing.")
        no_action = (actions == "").to_numpy()
        invalid.add(no_action, lambda _: "proposed_action is missing.")
        evidence, unreadable, out_of_range = self._evidence(frame, invalid)
        # The gate holds a case with no score, whatever else was wrong with it.
        evidence[EVIDENCE_FIELDS.index("label_score"), unreadable | no_action] = np.nan
        if not self.keep_invalid:
            faults.found += invalid.found
        elif invalid.found:
            self.first_invalid = self.first_invalid or min(invalid.found, key=lambda f: f.line)
            self.invalid_rows += int((unreadable | no_action | out_of_range).sum())
        fields = {
            f: _categories(self._text(frame, extra_key(f), faults)) for f in self.layout.extra
        }
        history = History(
            Cases(case_ids.to_numpy(), _categories(actions), evidence, fields),
            self._flags(frame, "action_was_correct", faults).astype(np.int8),
            self._flags(frame, "was_acted_on", faults).astype(np.int8),
            _times(frame, "timestamp", faults),
            _times(frame, "outcome_at", faults),
        )
        faults.raise_first()
        return history

    def _text(self, frame: pl.DataFrame, key: str, faults: _Faults) -> pl.Series:
        text = frame[key].cast(pl.String)
        text = (cells.unprotected(text) if self.from_csv else text).fill_null("")
        faults.add(
            (text.str.len_chars() > MAX_TEXT_CHARACTERS).to_numpy(),
            lambda _: f"{key.lstrip('+')} is over the limit of {MAX_TEXT_CHARACTERS} characters.",
        )
        return text

    def _evidence(self, frame: pl.DataFrame, faults: _Faults) -> tuple[Floats, Bools, Bools]:
        """The evidence, the rows where it is unreadable, and those where it is out of range."""
        columns = [frame[name] for name in EVIDENCE_FIELDS if name in frame]
        if not self.number_style.proved:
            self.number_style = cells.NumberStyle.of(columns)
        evidence = np.full((len(EVIDENCE_FIELDS), frame.height), np.nan)
        unreadable, out_of_range = np.zeros((2, frame.height), bool)
        if FAULT in frame:
            faults.add(frame[FAULT].is_not_null().to_numpy(), lambda row: frame[FAULT][row])
        for column in columns:
            values, unread, outside = self._numbers(column, faults)
            evidence[EVIDENCE_FIELDS.index(column.name)] = np.where(unread, np.nan, values)
            unreadable |= unread
            out_of_range |= outside
        return evidence, unreadable, out_of_range

    def _numbers(self, column: pl.Series, faults: _Faults) -> tuple[Floats, Bools, Bools]:
        name, numbers = column.name, self.number_style.numbers(column)
        values = numbers.to_numpy()
        unread, not_finite = cells.unread(column, numbers), ~np.isfinite(values)
        if np.count_nonzero(not_finite) > numbers.null_count():  # A null comes as NaN too.
            unread = unread | (not_finite & numbers.is_not_null().to_numpy())
        advice = "" if name == "label_score" else " Leave it empty if it is not known."
        expected = self.number_style.describe()
        faults.add(unread, lambda row: f"{name} is {shown(column[row])}, not {expected}.{advice}")
        if name == "label_score":
            unread = unread | np.isnan(values)
            faults.add(unread, lambda _: "label_score is missing.")
        low, high = RANGES[name]
        outside = (values < low) | (values > high)
        bounds = f"at least {low:g}" if high > 1 else f"from {low:g} to {high:g}"
        faults.add(outside, lambda row: f"{name} is {values[row]}, but must be {bounds}.")
        return values, unread, outside

    def _flags(self, frame: pl.DataFrame, name: str, faults: _Faults) -> Ints:
        if name not in frame:
            return np.full(frame.height, UNKNOWN)
        column = frame[name]
        flags = cells.flags(column)
        faults.add(
            cells.unread(column, flags),
            lambda row: f"{name} is {shown(column[row])}. Write true or false, yes or no, 1 or 0.",
        )
        return flags.cast(pl.Int64).fill_null(UNKNOWN).to_numpy()


def _times(frame: pl.DataFrame, name: str, faults: _Faults) -> Ints:
    if name not in frame or not frame[name].count():
        return np.full(frame.height, NO_TIME)
    column = frame[name]
    times = cells.times_ms(column)
    faults.add(
        cells.unread(column, times),
        lambda row: (
            f"{name} is {shown(column[row])}. Write it year first, such as "
            "2026-01-31T09:30:00Z, or as Unix time in seconds or milliseconds."
        ),
    )
    return times.fill_null(NO_TIME).to_numpy()


def _categories(text: pl.Series) -> Categories:
    names = text.unique(maintain_order=True)
    codes = text.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int32)
    return Categories(tuple(names.to_list()), codes)
