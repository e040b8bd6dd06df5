"""A text file as blocks of whole lines, so that memory does not grow with the file."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, Self

import numpy as np
from isal import igzip_threaded

from grounded_decision.errors import UserError

BLOCK_CHARACTERS = 4 << 20
MAX_LINE_CHARACTERS = 4 << 20
_START_CHARACTERS = 1000
ENCODING_ADVICE = 'Give its encoding, such as --encoding windows-1252, or save it as "CSV UTF-8".'


class RowError(UserError):
    """A fault at one place in a file. The reader adds the file's name."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


@contextmanager
def open_text(file: io.BufferedReader, encoding: str) -> Iterator["Text"]:
    stream: Any = file
    if file.peek(2).startswith(b"\x1f\x8b"):
        # A thread that waits on a pipe could not be interrupted.
        stream = igzip_threaded.open(file, threads=int(file.seekable()))  # type: ignore[no-untyped-call]
    with stream:
        if stream.peek(3).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            encoding = "utf-16"
        elif stream.peek(3).startswith(codecs.BOM_UTF8):
            encoding = "utf-8-sig"
        yield Text.of(stream, encoding)


class Text:
    """Gives UTF-8, whatever the file's own encoding, and counts the lines that it has given."""

    def __init__(self, stream: io.TextIOWrapper) -> None:
        self._stream = stream
        # The first characters, which tell the format.
        self.start = self._unread = stream.read(_START_CHARACTERS)
        self.next_line = 1

    @classmethod
    def of(cls, stream: BinaryIO, encoding: str) -> Self:
        return cls(io.TextIOWrapper(stream, encoding, "surrogateescape", newline=""))

    def block(self, characters: int | None = None) -> bytes:
        """About that many characters, up to the end of a line. Empty at the end of the file."""
        text = self._unread + self._stream.read(
            BLOCK_CHARACTERS if characters is None else characters
        )
        line_start, self._unread = max(text.rfind("\n"), text.rfind("\r")) + 1, ""
        text += self._stream.readline(MAX_LINE_CHARACTERS + 2)
        if len(text[line_start:].rstrip("\r\n")) > MAX_LINE_CHARACTERS:
            raise RowError(
                self.next_line + _line_ends(self._encoded(text[:line_start])),
                f"the line is longer than the limit of {MAX_LINE_CHARACTERS >> 20} MiB. "
                "A history has one case on each line.",
            )
        data = self._encoded(text)
        self.next_line += _lines(data)
        return data

    def whole(self) -> bytes:
        return self._encoded(self._unread + self._stream.read())

    def _encoded(self, text: str) -> bytes:
        try:
            return text.encode()
        except UnicodeEncodeError as error:
            line = self.next_line + _line_ends(text[: error.start].encode())
            name = self._stream.encoding.upper().removesuffix("-SIG")
            raise RowError(line, f"the text is not {name}. {ENCODING_ADVICE}") from None


def _lines(data: bytes) -> int:
    return _line_ends(data) + (data[-1:] not in b"\r\n")


def _line_ends(data: bytes) -> int:
    lone_returns = data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0
    # Several times as fast as bytes.count.
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))) + lone_returns
