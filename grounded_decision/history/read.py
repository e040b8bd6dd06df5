"""Reading a history. The format is told from the content, so pipes work too."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from io import BufferedReader
from itertools import chain
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
from isal import igzip, isal_zlib

from grounded_decision.cases.ids import seal_as_distinct
from grounded_decision.cases.table import UNKNOWN, History, Ints
from grounded_decision.errors import UserError
from grounded_decision.history import delimited, jsonl, parquet
from grounded_decision.history.blocks import read_blocks, read_pieces
from grounded_decision.history.convert import Converter
from grounded_decision.history.layout import (
    CASE_FIELDS,
    LINE,
    OUTCOME,
    OUTCOME_FIELDS,
    TIME_FIELDS,
    Layout,
    RowError,
)
from grounded_decision.history.repeats import look_alikes, repeated_rows

_log = logging.getLogger(__name__)

Format = Literal["csv", "jsonl", "parquet"]

_JSON_START = re.compile(rb"\s*+\[?\s*+\{")
_JSON_NAME = re.compile(r"\.(jsonl?|ndjson)(\.gz)?$", re.IGNORECASE)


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
        outcomes: A case without one gets `UNKNOWN`. If they are required, some case must have one.
        times: Whether to read `timestamp` and `outcome_at`.
        invalid_evidence: A row that is kept is one that the gate holds as `invalid_evidence`.
        repeats: With "once", copies of a row are left out and rows that conflict are refused.
        progress: Called now and then with the number of rows read so far.

    Rows kept as invalid or left out as copies are logged as warnings.
    """
    layout = Layout(
        wanted=CASE_FIELDS + OUTCOME_FIELDS * (outcomes != "ignored") + TIME_FIELDS * times,
        required=("case_id", "proposed_action", "label_score")
        + (OUTCOME,) * (outcomes == "required"),
        extra=[field for field in dict.fromkeys(fields) if field != "proposed_action"],
        renamed=columns or {},
    )
    unit = "line"
    try:
        with Path(path).open("rb") as file:
            format_, frames = _frames(file, Path(path), layout)
            unit = "row" if format_ == "parquet" else "line"
            converter = Converter(layout, format_ == "csv", invalid_evidence == "keep")
            history, lines = _gather(frames, converter, progress)
        if outcomes == "required" and (history.action_was_correct == UNKNOWN).all():
            raise UserError(
                f"{OUTCOME} is empty in all {len(history):,} cases. "
                f"If the outcomes are in another column, give --columns {OUTCOME}=COLUMN."
            )
        copies = repeated_rows(history, lines, unit) if repeats == "once" else lines[:0]
    except RowError as error:
        raise UserError(f"{path}, {unit} {error.line}: {error}") from None
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    except (EOFError, isal_zlib.error, igzip.BadGzipFile) as error:  # type: ignore[misc]
        raise UserError(f"{path}: the gzip file is damaged or cut short ({error}).") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror or error}.") from None

    if first := converter.first_invalid:
        _log.warning(
            f"{path}: rows with invalid evidence, which are held: {converter.invalid_rows:,}. "
            f"The first is {unit} {first.line}: {first}"
        )
    for name, column in {"proposed_action": history.cases.actions, **history.cases.fields}.items():
        if pair := look_alikes(column):
            _log.warning(
                f"{path}: {name} has both {pair[0]!a} and {pair[1]!a}, which are not the same."
            )
    if len(copies):
        _log.warning(
            f"{path}: rows that repeat an earlier case, which counts once: {len(copies):,}. "
            f"The first is {unit} {lines[copies[0]]}."
        )
        history = history.take(np.delete(np.arange(len(history)), copies))
    if repeats == "once":
        seal_as_distinct(history.cases.case_ids)
    return history


def _frames(
    file: BufferedReader, path: Path, layout: Layout
) -> tuple[Format, Iterator[pl.DataFrame]]:
    start = file.peek(4)[:4]
    if start == b"PAR1":
        if not file.seekable():
            raise UserError("Parquet cannot be read from a pipe. Name the file itself.")
        return "parquet", parquet.read_frames(path, layout)
    if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise UserError('this is a workbook or a zip archive. Save the table as "CSV UTF-8".')
    is_gzip = start.startswith(b"\x1f\x8b")
    stream = igzip.IGzipFile(fileobj=file) if is_gzip else file  # type: ignore[no-untyped-call]
    # A thread that waits on a pipe could not be interrupted.
    blocks = read_blocks(read_pieces(stream.read, ahead=file.seekable()))
    first = next((block for block in blocks if not block.data.isspace()), None)
    if first is None:
        raise UserError("the file is empty.")
    if _JSON_START.match(first.data) or _JSON_NAME.search(path.name):
        return "jsonl", jsonl.read_frames(chain([first], blocks), layout)
    return "csv", delimited.read_frames(chain([first], blocks), layout)


def _gather(
    frames: Iterator[pl.DataFrame], converter: Converter, progress: Callable[[int], object]
) -> tuple[History, Ints]:
    """The cases, and each one's place in the file."""
    parts, lines, rows = [], [], 0
    for frame in frames:
        if frame.height:
            parts.append(converter.convert(frame))
            lines.append(frame[LINE].to_numpy())
            rows += frame.height
            progress(rows)
    if not parts:
        raise UserError("the file has no cases.")
    return History.concatenate(parts), np.concatenate(lines)
