"""Reading a history. The format is told from the content, so pipes work too."""

import gzip
import logging
import zlib
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from io import BufferedReader
from itertools import chain
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from grounded_decision.cases import History
from grounded_decision.errors import UserError
from grounded_decision.history import delimited, jsonl, parquet
from grounded_decision.history.blocks import read_blocks
from grounded_decision.history.convert import Converter
from grounded_decision.history.layout import (
    CASE_FIELDS,
    LINE,
    OUTCOME_FIELDS,
    TIME_FIELDS,
    Layout,
    RowError,
)
from grounded_decision.history.repeats import repeated_rows

_log = logging.getLogger(__name__)

Format = Literal["csv", "jsonl", "parquet"]


def read_history(
    path: Path | str,
    *,
    columns: Mapping[str, str] | None = None,
    fields: Sequence[str] = (),
    outcomes: Literal["required", "optional", "ignored"] = "required",
    times: bool = True,
    invalid_evidence: Literal["refuse", "keep"] = "refuse",
    repeats: Literal["once", "keep"] = "once",
    progress: Callable[[int], object] = lambda rows: None,
) -> History:
    """Read every row of a file, or raise a `UserError` with the line, the field and the cause.

    Args:
        columns: The file's own name for each field that it names differently.
        fields: Further columns to keep as text, to segment or cluster by.
        outcomes: Unless they are required, a case without one gets `UNKNOWN`.
        times: Whether to read `timestamp` and `outcome_at`.
        invalid_evidence: A row that is kept is one that the gate holds as `invalid_evidence`.
        repeats: With "once", copies of a row are left out and rows that conflict are refused.
        progress: Called now and then with the number of rows read so far.

    Rows kept as invalid or left out as copies are logged as warnings.
    """
    layout = Layout(
        wanted=CASE_FIELDS + OUTCOME_FIELDS * (outcomes != "ignored") + TIME_FIELDS * times,
        required=("case_id", "proposed_action", "label_score")
        + ("action_was_correct",) * (outcomes == "required"),
        extra=[field for field in dict.fromkeys(fields) if field != "proposed_action"],
        renamed=columns or {},
    )
    converter = Converter(layout, from_csv=False, keep_invalid=invalid_evidence == "keep")
    parts, lines, rows, unit = [], [], 0, "line"
    try:
        with Path(path).open("rb") as file, closing(_frames(file, Path(path), layout)) as frames:
            for format_, frame in frames:
                unit = "row" if format_ == "parquet" else "line"
                converter.from_csv = format_ == "csv"
                if frame.height:
                    parts.append(converter.convert(frame))
                    lines.append(frame[LINE].to_numpy())
                    progress(rows := rows + frame.height)
        if not parts:
            raise UserError("the file has no cases.")
        history, line_of = History.concatenate(parts), np.concatenate(lines)
        parts.clear()
        copies = repeated_rows(history, line_of, unit) if repeats == "once" else line_of[:0]
    except RowError as error:
        raise UserError(f"{path}, {unit} {error.line}: {error}") from None
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError(f"{path}: the gzip file is damaged or cut short ({error}).") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror or error}.") from None
    if first := converter.first_invalid:
        _log.warning(
            f"{path}: rows with invalid evidence, which are held: {converter.invalid_rows:,}. "
            f"The first is {unit} {first.line}: {first}"
        )
    if len(copies):
        _log.warning(
            f"{path}: rows that repeat an earlier case, which counts once: {len(copies):,}. "
            f"The first is {unit} {line_of[copies[0]]}."
        )
        history = history.take(np.delete(np.arange(len(history)), copies))
    return history


def _frames(
    file: BufferedReader, path: Path, layout: Layout
) -> Generator[tuple[Format, pl.DataFrame], None, None]:
    start = file.peek(4)[:4]
    if start == b"PAR1":
        yield from (("parquet", frame) for frame in parquet.read_frames(path, layout))
        return
    if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise UserError('this is a workbook or a zip archive. Save the table as "CSV UTF-8".')
    with closing(
        read_blocks(gzip.GzipFile(fileobj=file) if start[:2] == b"\x1f\x8b" else file)
    ) as blocks:
        first = next((block for block in blocks if not block.data.isspace()), None)
        if first is None:
            return
        if first.data.lstrip().removeprefix(b"[").lstrip().startswith(b"{"):
            yield from (("jsonl", f) for f in jsonl.read_frames(chain([first], blocks), layout))
        else:
            yield from (("csv", f) for f in delimited.read_frames(chain([first], blocks), layout))
