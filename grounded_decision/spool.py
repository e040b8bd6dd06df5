"""Values kept on disk for a while, so that memory does not grow with a long output."""

import os
import pickle
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from grounded_decision.atomic import is_stream, writing


class Spool:
    def __init__(self, file: BinaryIO, output: Path) -> None:
        self._file, self._output = file, output

    def put(self, value: object) -> int:
        """Returns the place to `get` it from."""
        with writing(self._output):
            place = self._file.seek(0, os.SEEK_END)
            pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        return place

    def get(self, place: int) -> Any:
        self._file.seek(place)
        return pickle.load(self._file)


@contextmanager
def spool_for(output: Path) -> Iterator[Spool]:
    """In a file with no name, on the output's disk, since /tmp is often in memory."""
    with writing(output):
        folder = None if is_stream(output) else output.resolve().parent
        file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
    try:
        yield Spool(file, output)
    finally:
        # On a full disk, closing would fail as the last write did, and hide that one's message.
        with suppress(OSError):
            file.close()
