"""A large file of JSON Lines, read in stretches by several processes.

It reports no fault. At the first, the caller reads the file in order, and so names the right line.
"""

import codecs
import io
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import polars as pl

from grounded_decision.cases.layout import Layout
from grounded_decision.errors import UserError
from grounded_decision.history.checking import Check, Checked
from grounded_decision.history.objects import ObjectReader, first_blocks, line_blocks
from grounded_decision.history.text import MAX_LINE_CHARACTERS, Text, open_text

_STRETCH_BYTES = 8 << 20
_BYTES_FOR_A_PROCESS = 16 << 20
# More would wait for the one that gathers their results.
_MOST_PROCESSES = 8

_Span = tuple[int, int]


class _Stretch(NamedTuple):
    # Its lines are numbered from 1.
    parts: list[Checked]
    lines: int
    # The keys of the fields that some case must have, and none of these has.
    awaited: set[str]


def read_in_stretches(
    path: Path, layout: Layout, encoding: str, check: Check, progress: Callable[[int], object]
) -> list[Checked] | None:
    """None if the file is small, is not plain JSON Lines in UTF-8, or has a fault."""
    try:
        size = path.stat().st_size if path.is_file() else 0
        # Polars knows of a container's limits.
        processes = min(size // _BYTES_FOR_A_PROCESS, pl.thread_pool_size(), _MOST_PROCESSES)
        if processes < 2 or codecs.lookup(encoding).name != "utf-8":
            return None
        if not (spans := _spans(path, size)):
            return None
        with path.open("rb") as file, open_text(file, encoding) as text:
            reader = ObjectReader(first_blocks(line_blocks(text)), layout)
        parts: list[Checked] = []
        lines, rows, awaited = 0, 0, set(reader.awaited)
        with _mapped(partial(_read, path, reader, check), spans, processes) as stretches:
            for stretch in stretches:
                if stretch is None:
                    return None
                parts += [replace(part, lines=part.lines + lines) for part in stretch.parts]
                lines, awaited = lines + stretch.lines, awaited & stretch.awaited
                progress(rows := rows + sum(len(part.lines) for part in stretch.parts))
    # The last two are of a machine that gives no more processes, or ends one.
    except (UserError, OSError, NotImplementedError, BrokenProcessPool):
        return None
    return None if awaited else parts


def _spans(path: Path, size: int) -> list[_Span]:
    """The first byte of each stretch, and that of the next. Each starts a line."""
    with path.open("rb") as file:
        edges = [len(codecs.BOM_UTF8) * file.peek(4).startswith(codecs.BOM_UTF8)]
        if not file.peek(4).startswith(b"{", edges[0]):
            return []
        while file.seek(edges[-1] + _STRETCH_BYTES) < size:
            if not file.readline(MAX_LINE_CHARACTERS).endswith(b"\n") and file.tell() < size:
                return []
            edges.append(file.tell())
    return list(pairwise(dict.fromkeys([*edges, size])))


def _read(path: Path, reader: ObjectReader, check: Check, span: _Span) -> _Stretch | None:
    with path.open("rb") as file:
        data = file.read(span[1] - file.seek(span[0]))
    try:
        text = Text.of(io.BytesIO(data), "utf-8")
        parts = [check(lines, reader.part(lines, records)) for lines, records in line_blocks(text)]
    except UserError:
        return None
    return _Stretch(parts, text.next_line - 1, set(reader.awaited))


@contextmanager
def _mapped(
    read: Callable[[_Span], _Stretch | None], spans: list[_Span], processes: int
) -> Iterator[Iterator[_Stretch | None]]:
    # A fork need not import anything. It runs numpy and msgspec alone, which take no locks.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    pool = ProcessPoolExecutor(processes, context, _serve_parent)
    try:
        yield pool.map(read, spans)
    finally:
        pool.shutdown(cancel_futures=True)


def _serve_parent() -> None:
    """The terminal and Ctrl-C are the parent's, and this process ends if that one is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.stdout = sys.stderr = io.StringIO()

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
