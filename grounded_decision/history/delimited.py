"""CSV, with commas, semicolons, tabs or bars.

Polars parses a block whose every line is one full row. It pads short rows and does not number
lines, so any other block goes to the standard library's parser.
"""

import csv
from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import chain, product

import numpy as np
import polars as pl

from grounded_decision.cases.assembly import Part
from grounded_decision.cases.cells import unprotected
from grounded_decision.cases.frames import FrameReader
from grounded_decision.cases.layout import Layout, shown
from grounded_decision.cases.table import Ints
from grounded_decision.history.text import RowError, Text

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_LINES = 50
_ROUNDED_ID = r"^\s*\d(?:[.,]\d+)?[eE]\+\d\d\s*$"


def parts(text: Text, layout: Layout) -> Iterator[tuple[Ints, Part]]:
    top = text.block().splitlines(keepends=True)
    if not any(map(bytes.strip, top)):
        return
    header_line, separator, header = _find_header(top[:_HEADER_WITHIN_LINES], layout)
    first_line, reader = header_line + 1, None
    block = b"".join(top[header_line:]) or text.block()
    while block:
        lines = np.arange(first_line, text.next_line)
        frame = _parse_whole(block, separator, len(header), len(lines))
        if frame is None:
            lines, frame = _parse_by_row(block, first_line, text, separator, header)
        if reader is None:
            names = unprotected(pl.Series(header, dtype=pl.String)).to_list()
            reader = FrameReader(layout, frame.head(2000).filter(_is_a_case(header)), names)
        id_column = reader.sources["case_id"][0]
        ids = frame[id_column].str.strip_chars(" \t\ufeff").fill_null("")
        if ids.is_in(["", header[int(id_column)].strip()]).any():
            kept = frame.select(_is_a_case(header)).to_series()
            lines, frame, ids = lines[kept.to_numpy()], frame.filter(kept), ids.filter(kept)
        if b"+" in block and len(rounded := ids.str.contains(_ROUNDED_ID).arg_true()):
            raise RowError(
                int(lines[rounded[0]]),
                f"case_id is {shown(ids[rounded[0]])}: a spreadsheet has rounded the ids, and "
                "their digits are lost. Export the table again, with the ids as text.",
            )
        if frame.height:
            yield lines, reader.part(frame)
        first_line, block = text.next_line, text.block()


def _is_a_case(header: list[str]) -> pl.Expr:
    """Neither blank nor the header again, as where parts were joined."""
    cells = [pl.nth(at).str.strip_chars(' \t\ufeff"').fill_null("") for at in range(len(header))]
    differing = (cell != name.strip() for cell, name in zip(cells, header, strict=True))
    return pl.any_horizontal(cell != "" for cell in cells) & pl.any_horizontal(differing)


def _find_header(top: list[bytes], layout: Layout) -> tuple[int, str, list[str]]:
    """The line, and its separator, that names the most fields. Titles may stand above it."""
    headers: list[tuple[tuple[int, ...], int, str, list[str]]] = []
    for (line, data), separator in product(enumerate(top, 1), _SEPARATORS):
        try:
            names = next(csv.reader([data.decode()], delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise RowError(line, f"this is not valid CSV ({error}).") from None
        merit = sum(map(bool, layout.candidates(names).values())), len(names), -len(headers)
        headers.append((merit, line, separator, names))
    return max(headers)[1:]


def _parse_whole(block: bytes, separator: str, width: int, lines: int) -> pl.DataFrame | None:
    if block.startswith(BOM_UTF8):  # Polars would drop it.
        return None
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    try:
        cells = pl.read_csv(block, has_header=False, separator=separator, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    separators = np.count_nonzero(np.frombuffer(block, np.uint8) == ord(separator))
    if b'"' in block:
        if f'{separator} "'.encode() in block:
            return None
        quoted = cells.select(pl.all().str.count_matches(separator, literal=True).sum())
        separators -= sum(quoted.row(0))
    return cells if cells.height == lines and separators == lines * (width - 1) else None


def _parse_by_row(
    block: bytes, first_line: int, text: Text, separator: str, header: list[str]
) -> tuple[Ints, pl.DataFrame]:
    width, own = len(header), block.splitlines(keepends=True)
    # Separators at the end of the header name no columns, so rows need not have them.
    least = max((place for place, name in enumerate(header) if name.strip()), default=0) + 1
    # The block may end inside a quoted cell. The parser's limit on a cell bounds the rest.
    source = map(bytes.decode, chain(own, iter(lambda: text.block(0), b"")))
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True)
    lines, rows = [], []
    while (line := first_line + reader.line_num) < first_line + len(own):
        try:
            row = next(reader)
        except csv.Error as error:
            raise RowError(line, f"this is not valid CSV ({error}). Check its quotes.") from None
        if "".join(row).strip():
            if len(row) < least or "".join(row[width:]).strip():
                raise RowError(
                    line,
                    f"the row has {len(row)} cells where the header has {width}. It may be cut "
                    f"short, or a value with {separator!r} in it may need quotes.",
                )
            lines.append(line)
            rows.append(row if len(row) == width else (row + [""] * width)[:width])
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    return np.array(lines, np.int64), pl.DataFrame(rows, schema, orient="row")
