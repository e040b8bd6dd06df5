"""Text and numbers as people and spreadsheets write them in the cells of a table."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from grounded_decision.cases.spelling import ABSENT_WORDS
from grounded_decision.cases.table import Floats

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


def currency_sign(cells: pl.Series) -> str | None:
    """The first one, such as $ or €."""
    signs = cells.str.extract(r"(\p{Sc})").drop_nulls()
    return signs[0] if len(signs) else None


def without_sign(cells: pl.Series, sign: str) -> pl.Series:
    """A cell in another currency keeps its sign, and so is no number."""
    return cells.str.strip_chars().str.strip_chars(sign).str.strip_chars()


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

    def numbers(self, cells: pl.Series) -> Floats:
        """NaN stands for absent, and infinity for what is no finite number."""
        if cells.dtype.is_float() or cells.dtype.is_integer():
            return cells.cast(pl.Float64).fill_nan(np.inf).to_numpy()
        text = cells.cast(pl.String)
        if self.decimal_comma:
            text = text.str.replace_many([",", "."], [".", ","])
        values = _plain_or_dressed(text, grouping=self.proved).fill_nan(np.inf)
        if values.null_count() > text.null_count():
            absent = text.str.strip_chars().str.to_lowercase().is_in(ABSENT_WORDS).fill_null(True)
            values = values.zip_with(absent, values.fill_null(np.inf))
        return values.to_numpy()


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
