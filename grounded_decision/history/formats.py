"""A file of any format as parts. The format is told from the content, so pipes work too."""

import csv
import io
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
from isal import igzip, isal_zlib

from grounded_decision.cases.assembly import Part
from grounded_decision.cases.frames import SAMPLE_ROWS, FrameReader, flattened
from grounded_decision.cases.layout import Layout
from grounded_decision.cases.table import Ints
from grounded_decision.errors import UserError
from grounded_decision.history import delimited, objects
from grounded_decision.history.text import ENCODING_ADVICE, Text, open_text

_log = logging.getLogger(__name__)

_PARQUET_PART_ROWS = 100_000
_JSON_START = re.compile(r"\s*+(\[)?\s*+[{\]]")
_JSON_NAME = re.compile(r"\.(jsonl?|ndjson)(\.gz)?$", re.IGNORECASE)

# Each with the places of its rows in the file.
Parts = Iterator[tuple[Ints, Part]]


@contextmanager
def open_parts(path: Path, layout: Layout, encoding: str) -> Iterator[tuple[str, Parts]]:
    """What a place in this file is called, and its parts."""
    try:
        with path.open("rb") as file:
            start = file.peek(4)[:4]
            if start == b"PAR1":
                if not file.seekable():
                    raise UserError("Parquet cannot be read from a pipe. Name the file itself.")
                yield "row", _parquet_parts(path, layout)
            elif start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
                yield "row", delimited.parts(_sheet_as_csv(file, path), layout)
            else:
                with open_text(file, encoding) as text:
                    yield _text_parts(text, path, layout)
    except UnicodeDecodeError as error:
        raise UserError(f"the text is not {error.encoding}. {ENCODING_ADVICE}") from None
    except (EOFError, isal_zlib.error, igzip.BadGzipFile) as error:  # type: ignore[misc]
        raise UserError(f"the gzip file is damaged or cut short ({error}).") from None


def _text_parts(text: Text, path: Path, layout: Layout) -> tuple[str, Parts]:
    if "\0" in text.start[:2]:
        raise UserError("this is binary, or UTF-16 without its mark: try --encoding utf-16-le.")
    as_json = _JSON_START.match(text.start)
    if as_json and as_json[1]:
        return "item", objects.array_parts(text, layout)
    is_json = as_json or _JSON_NAME.search(path.name)
    return "line", (objects.line_parts if is_json else delimited.parts)(text, layout)


def _parquet_parts(path: Path, layout: Layout) -> Parts:
    try:
        table = flattened(pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False))
        reader, row = FrameReader(layout, table.head(SAMPLE_ROWS).collect()), 1
        names = table.collect_schema().names()
        used = {names.index(name) for name, _ in reader.sources.values()}
        table = table.select(pl.nth(sorted(used)))
        for frame in table.collect_batches(chunk_size=_PARQUET_PART_ROWS):
            if frame.height:
                yield np.arange(row, row := row + frame.height), reader.part(frame)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f"the Parquet file is damaged or cut short ({cause}).") from None


def _sheet_as_csv(file: io.BufferedReader, path: Path) -> Text:
    """A sheet has all that a CSV file may: titles, blank rows and numbers typed as text."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(file.read()))
        every = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
        sheets = [sheet for sheet in every if sheet.height]
    except CalamineError as error:
        raise UserError(f"this is a zip archive or a damaged workbook ({error}).") from None
    as_csv = io.TextIOWrapper(io.BytesIO(), "utf-8", newline="")
    if sheets:
        longest = max(sheets, key=lambda sheet: sheet.height)
        if len(sheets) > 1:
            _log.warning(f"{path}: only the longest sheet is read, {longest.name!a}.")
        csv.writer(as_csv).writerows(longest.to_python(skip_empty_area=False))
    as_csv.seek(0)
    return Text(as_csv)
