"""Output files that appear whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from grounded_decision.errors import UserError


@contextmanager
def atomic_output(path: Path | str) -> Iterator[BinaryIO]:
    """A file that replaces `path` when the block ends, and vanishes if the block fails."""
    path = Path(path)
    with writing(path):
        if is_stream(path):
            # Renaming over /dev/stdout or a pipe would replace it and deliver nothing.
            with path.open("wb") as stream:
                yield stream
        else:
            with _replacing(path.resolve()) as file:
                yield file


def is_stream(path: Path) -> bool:
    return path.exists() and not path.is_file()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Words the system's errors as failures to write this file."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}.") from error


def write_atomically(path: Path | str, data: bytes) -> None:
    with atomic_output(path) as file:
        file.write(data)


@contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    draft = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
