"""The directory of a join's stores, which one process has to itself."""

import fcntl
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from grounded_decision.errors import UserError


def lock_directory(directory: Path) -> IO[bytes]:
    """It is ours until the result is closed."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock = (directory / "lock").open("wb")
    except OSError as error:
        raise UserError(f"Cannot write to --data-dir {directory}: {error.strerror}.") from None
    # The process before this one may still be flushing.
    for _ in range(50):
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return lock
        time.sleep(0.1)
    raise UserError(f"Another worker is using {directory}. Give each its own --data-dir.")
