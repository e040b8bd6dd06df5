"""Progress on standard error, for work that turns out to be long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Where there is no terminal to redraw, a log gets a line at most this often.
_LOG_EVERY_S = 5.0


@contextmanager
def activity(first: str) -> Iterator[Callable[[str], None]]:
    """Gives a function to call with what is being done now."""
    if not sys.stderr.isatty():
        yield _log_lines()
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(first)
        yield lambda text: progress.update(task, description=text)


def _log_lines() -> Callable[[str], None]:
    last = time.monotonic()

    def log(text: str) -> None:
        nonlocal last
        if time.monotonic() - last >= _LOG_EVERY_S:
            last = time.monotonic()
            print(text, file=sys.stderr)

    return log
