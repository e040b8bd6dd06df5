"""A text file as blocks of whole lines, so that memory does not grow with the file."""

import codecs
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import numpy as np

from grounded_decision.history.layout import RowError

BLOCK_BYTES = 4 << 20
MAX_LINE_BYTES = 4 << 20
_THREADS = 3
_CACHED_BYTES = 1 << 19

_Parsed = TypeVar("_Parsed")


@dataclass(frozen=True)
class Block:
    data: bytes
    first_line: int
    lines: int

    @classmethod
    def of(cls, data: bytes, first_line: int) -> "Block":
        return cls(data, first_line, _line_ends(data) + (not data.endswith((b"\n", b"\r"))))

    def check_text(self) -> None:
        if not self.data.isascii():
            self.text()

    def text(self) -> str:
        try:
            return self.data.decode()
        except UnicodeDecodeError as error:
            raise RowError(
                self.first_line + _line_ends(self.data[: error.start]),
                'the text is not UTF-8. Save the file as UTF-8 (in Excel, "CSV UTF-8").',
            ) from None


@contextmanager
def _threads(count: int) -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(count)
    try:
        yield pool
    finally:
        # After a fault in the file, the garbage collector ends a generator at any point of any
        # thread, where waiting for another can deadlock.
        pool.shutdown(wait=False, cancel_futures=True)


def parsed_ahead(
    blocks: Iterator[Block], parse: Callable[[Block], _Parsed]
) -> Iterator[tuple[Block, _Parsed]]:
    """Each block with its result, in order. Threads parse while the next blocks are read."""
    pending: deque[tuple[Block, Future[_Parsed]]] = deque()
    with _threads(_THREADS) as pool:
        while True:
            pending.extend(
                (b, pool.submit(parse, b)) for b in islice(blocks, _THREADS + 1 - len(pending))
            )
            if not pending:
                return
            block, parsing = pending.popleft()
            yield block, parsing.result()


def read_pieces(read: Callable[[int], bytes], *, ahead: bool) -> Iterator[bytes]:
    """With `ahead`, a thread reads and inflates the next piece while this one is parsed."""
    if not ahead:
        yield from iter(lambda: read(BLOCK_BYTES), b"")
        return
    with _threads(1) as pool:
        reading = pool.submit(read, BLOCK_BYTES)
        while piece := reading.result():
            reading = pool.submit(read, BLOCK_BYTES)
            yield piece


def read_blocks(pieces: Iterator[bytes]) -> Iterator[Block]:
    line = 1
    # `rest` is the start of a line, which `data` continues.
    rest, data = b"", next(pieces, b"").removeprefix(codecs.BOM_UTF8)
    while data:
        room = MAX_LINE_BYTES - len(rest)
        if len(data) > room and not (rest.endswith(b"\r") or _after_last_line(data, room + 1)):
            raise RowError(
                line,
                f"the line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB. "
                "A history has one case on each line.",
            )
        more = next(pieces, b"")
        # A final CR is left for the next block, in case it is the first half of a CRLF.
        cut = _after_last_line(data, len(data) - data.endswith(b"\r")) if more else len(data)
        if cut or rest.endswith(b"\r"):
            block = Block.of(b"".join((rest, memoryview(data)[:cut])), line)
            line, rest = line + block.lines, b""
            yield block
        rest, data = rest + data[cut:], more


def _after_last_line(data: bytes, end: int) -> int:
    return data.rfind(b"\n", 0, end) + 1 or data.rfind(b"\r", 0, end) + 1


def _line_ends(data: bytes) -> int:
    lone_returns = data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0
    return count_of("\n", data) + lone_returns


def count_of(character: str, data: bytes) -> int:
    # Several times as fast as bytes.count, and other threads can run meanwhile.
    codes, wanted = np.frombuffer(data, np.uint8), ord(character)
    starts = range(0, len(codes), _CACHED_BYTES)
    return int(sum(np.count_nonzero(codes[at : at + _CACHED_BYTES] == wanted) for at in starts))
