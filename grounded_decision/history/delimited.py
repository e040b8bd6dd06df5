"""CSV, with commas, semicolons, tabs or bars, as frames of text.

Polars parses a block whose every line is one full row. It pads short rows and does not number
lines, so any other block goes to the standard library's parser.
"""

import csv
import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, product

import polars as pl

from grounded_decision.history.blocks import Block, count_of, parsed_ahead
from grounded_decision.history.cells import unprotected
from grounded_decision.history.layout import LINE, Layout, RowError

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_LINES = 50


@dataclass(frozen=True)
class _Header:
    line: int
    separator: str
    names: list[str]


class _OpenQuoteError(RowError):
    pass


def read_frames(blocks: Iterator[Block], layout: Layout) -> Iterator[pl.DataFrame]:
    first = next(blocks)
    first.check_text()
    top = first.data.splitlines(keepends=True)
    header = _find_header(top[:_HEADER_WITHIN_LINES], layout)
    places = layout.locate(
        [(name,) for name in unprotected(pl.Series(header.names, dtype=pl.String))]
    )
    body = Block.of(b"".join(top[header.line :]), first.first_line + header.line)
    parsed = parsed_ahead(chain([body], blocks), lambda block: _parse_whole(block, header, places))
    for block, frame in parsed:
        while frame is None:
            try:
                frame = _parse_by_row(block, header, places)
            except _OpenQuoteError:
                # The block may end inside a quoted cell. The parser's cell limit bounds this.
                following, _ = next(parsed, (None, None))
                if following is None:
                    raise
                block = Block.of(block.data + following.data, block.first_line)
        yield frame


def _find_header(top: list[bytes], layout: Layout) -> _Header:
    """The line, and its separator, that names the most fields. Titles may stand above it."""

    def merit(header: _Header) -> tuple[int, int]:
        found = layout.candidates([(name,) for name in header.names])
        return sum(map(bool, found.values())), len(header.names)

    def headers() -> Iterator[_Header]:
        for (line, text), separator in product(enumerate(top, 1), _SEPARATORS):
            try:
                names = next(
                    csv.reader([text.decode()], delimiter=separator, skipinitialspace=True)
                )
            except csv.Error as error:
                raise RowError(line, f"this is not valid CSV ({error}).") from None
            yield _Header(line, separator, names)

    return max(headers(), key=merit)


def _parse_whole(block: Block, header: _Header, places: Mapping[str, int]) -> pl.DataFrame | None:
    width = len(header.names)
    try:
        cells = pl.read_csv(
            block.data,
            has_header=False,
            separator=header.separator,
            schema=dict.fromkeys(map(str, range(width)), pl.String),
        )
    except pl.exceptions.PolarsError:
        return None
    if cells.height != block.lines:
        return None
    separators = count_of(header.separator, block.data)
    if b'"' in block.data:
        if f'{header.separator} "'.encode() in block.data:
            return None
        quoted = cells.select(pl.all().str.count_matches(header.separator, literal=True).sum())
        separators -= sum(quoted.row(0))
    if separators != cells.height * (width - 1):
        return None
    frame = pl.DataFrame({key: cells.to_series(place) for key, place in places.items()})
    if frame["case_id"].str.strip_chars().fill_null("").eq("").any():
        return None  # Only the whole row shows whether it is blank.
    return frame.with_row_index(LINE, block.first_line)


def _parse_by_row(block: Block, header: _Header, places: Mapping[str, int]) -> pl.DataFrame:
    width = len(header.names)
    # Separators at the end of the header name no columns, so rows need not have them.
    least = max(place for place, name in enumerate(header.names) if name.strip()) + 1
    text = io.StringIO(block.text(), newline="")
    reader = csv.reader(text, delimiter=header.separator, skipinitialspace=True, strict=True)
    lines, rows = [], []
    line = block.first_line
    try:
        for row in reader:
            if "".join(row).strip():
                if len(row) < least or "".join(row[width:]).strip():
                    raise RowError(
                        line,
                        f"the row has {len(row)} cells where the header has {width}. "
                        f"It may be cut short, or a value with {header.separator!r} in it "
                        "may need quotes.",
                    )
                lines.append(line)
                rows.append(row)
            line = block.first_line + reader.line_num
    except csv.Error as error:
        kind = _OpenQuoteError if "end of data" in str(error) else RowError
        raise kind(line, f"this is not valid CSV ({error}). Check its quotes.") from None
    cells = {key: [row[place] for row in rows] for key, place in places.items()}
    frame = pl.DataFrame(cells, dict.fromkeys(places, pl.String))
    return frame.with_columns(pl.Series(LINE, lines, pl.UInt32))
