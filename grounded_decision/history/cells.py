"""Cells as people write them. Each reader gives null for a cell that it cannot read."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from grounded_decision.cases.table import Bools

_ABSENT = ["", "na", "n/a", "#n/a", "null", "none", "\\n", "<na>", "nat"]
# Spreadsheets save truth values in the language that they run in.
_TRUE = "true|t|yes|y|1|1.0|1,0|wahr|vrai|verdadero|verdadeiro|vero|waar"
_FALSE = "false|f|no|n|0|0.0|0,0|falsch|faux|falso|onwaar"
_FLAGS = dict.fromkeys(_TRUE.split("|"), True) | dict.fromkeys(_FALSE.split("|"), False)

# A spreadsheet runs a cell that starts like this, unless an apostrophe comes first. Edge spaces
# get the apostrophe too, which tells them from the stray ones that reading trims.
_NEEDS_APOSTROPHE = r"(?:['=+\-@\s]|(?s:.*)\s$)"


def protected(text: pl.Expr) -> pl.Expr:
    """Text as it is written to CSV."""
    return pl.when(text.str.contains(f"^{_NEEDS_APOSTROPHE}")).then("'" + text).otherwise(text)


def unprotected(cells: pl.Series) -> pl.Series:
    """Text as it is read from CSV."""
    trimmed = cells.str.strip_chars()
    if not cells.str.starts_with("'").any():
        return trimmed
    was_protected = cells.str.contains(f"^'{_NEEDS_APOSTROPHE}").fill_null(False)
    return cells.str.slice(1).zip_with(was_protected, trimmed)


def unread(cells: pl.Series, values: pl.Series) -> Bools:
    """Which cells gave no value although they hold something."""
    if values.null_count() == cells.null_count():
        return np.zeros(len(cells), bool)
    absent = cells.cast(pl.String).str.strip_chars().str.to_lowercase().is_in(_ABSENT)
    return (values.is_null() & ~absent.fill_null(True)).to_numpy()


def flags(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.Boolean:
        return cells
    text = cells.cast(pl.String)
    spellings = text.drop_nulls().unique().to_list()
    meanings = pl.Series([_FLAGS.get(word.strip().lower()) for word in spellings], dtype=pl.Boolean)
    return text.replace_strict(spellings, meanings, default=None, return_dtype=pl.Boolean)


_TIME_FORMATS = (
    "%+",
    "%Y-%m-%dT%H:%M:%S%.f%#z",
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y-%m-%dT%H:%M%#z",
    "%Y-%m-%dT%H:%M",
    "%Y-%m-%d",
)


def times_ms(cells: pl.Series) -> pl.Series:
    """ISO 8601, where no zone means UTC, or Unix time in seconds or milliseconds."""
    if cells.dtype == pl.Date or isinstance(cells.dtype, pl.Datetime):
        return cells.dt.epoch("ms")
    text = cells.cast(pl.String)
    # Only a full year may lead: 01-02-03 would otherwise be read as a day in the year 1.
    text = text.set(~text.str.contains(r"^\s*\d{4}").fill_null(False), None)
    values = _parse_times(text, _TIME_FORMATS[0])
    if values.null_count() == text.null_count():
        return values
    text = text.str.strip_chars().str.replace(r"^(\d{4})/(\d\d)/(\d\d)", "$1-$2-$3")
    text = text.str.replace(r"\s*UTC$", "Z").str.replace(r"\s+", "T").str.replace(r"\s+", "")
    for layout in _TIME_FORMATS:
        values = values.fill_null(_parse_times(text, layout))
        if values.null_count() == text.null_count():
            return values
    # The two ranges both mean 2001 to 2286, and no number lies in both.
    number = pl.lit(text.cast(pl.Float64, strict=False))
    seconds = pl.when(number.is_between(1e9, 1e10)).then(number * 1000)
    unix = seconds.when(number.is_between(1e12, 1e13)).then(number)
    return values.fill_null(pl.select(unix.round().cast(pl.Int64)).to_series())


def _parse_times(text: pl.Series, layout: str) -> pl.Series:
    return text.str.to_datetime(layout, time_unit="ms", strict=False, cache=False).dt.epoch("ms")


@dataclass(frozen=True)
class NumberStyle:
    """How a file writes numbers: its decimal mark, and whether any cell has proved that."""

    decimal_comma: bool = False
    proved: bool = False

    @classmethod
    def of(cls, columns: list[pl.Series]) -> "NumberStyle":
        text = [cells for cells in columns if cells.dtype == pl.String]
        points, commas = (sum(_decimals(cells, mark) for cells in text) for mark in ".,")
        return cls(decimal_comma=commas > points, proved=points + commas > 0)

    def numbers(self, cells: pl.Series) -> pl.Series:
        if cells.dtype.is_numeric():
            return cells.cast(pl.Float64)
        text = cells.cast(pl.String)
        if self.decimal_comma:
            swapped = text.str.replace_many([",", "."], [".", ","])
            return _plain_or_dressed(swapped, grouping=True)
        return _plain_or_dressed(text, grouping=self.proved)

    def describe(self) -> str:
        if not self.proved:
            return "a finite number such as 0.25"
        example = "0,25" if self.decimal_comma else "0.25"
        return f"a finite number written like the others, such as {example}"


def _decimals(cells: pl.Series, mark: str) -> int:
    """How many cells can only be using `mark` as their decimal mark; 1,234 proves nothing."""
    digits = rf"0?[{mark}]\d+|\d+[{mark}](?:\d\d?|\d{{4,}})"
    return int(cells.str.contains(rf"^\s*-?(?:{digits})(?:[eE].*|\s*%)?\s*$").sum())


def _plain_or_dressed(text: pl.Series, *, grouping: bool) -> pl.Series:
    values = text.cast(pl.Float64, strict=False)
    if values.null_count() == text.null_count():
        return values
    text = text.str.strip_chars().str.replace("\u2212", "-").str.replace(r"\s*%$", "e-2")
    marks = r"[,\s']" if grouping else r"[\s']"
    grouped = text.str.contains(rf"^[1-9]\d{{0,2}}(?:{marks}\d{{3}})+(?:\.\d+)?$")
    text = text.str.replace_all(marks, "").zip_with(grouped.fill_null(False), text)
    return text.cast(pl.Float64, strict=False)
