"""Child processes that get their orders over a pipe and cannot outlive their parent."""

import asyncio
import logging
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from enum import IntEnum
from typing import Any, BinaryIO, NoReturn

from aiokafka.errors import KafkaError

from grounded_decision.errors import UserError
from worker.kafka.client.connection import UnreachableError
from worker.kafka.client.failures import explain

_ORPHAN_GRACE_S = 3
_TUNING = {
    # A pool of BLAS threads would only spin; no child does linear algebra.
    "OPENBLAS_NUM_THREADS": "1",
    # glibc would hand each batch's buffers back to the kernel, and fault them in for the next.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20),
}
log = logging.getLogger(__name__)


class Exit(IntEnum):
    DONE = 0
    # Starting again cannot help until someone mends the cause.
    REFUSED = 65
    CRASHED = 70
    # The broker was away or the process was fenced: start it again.
    INTERRUPTED = 75


class RestartNeeded(Exception):
    """Ends the process as INTERRUPTED."""


@asynccontextmanager
async def deadline(seconds: float, what: str, spent_s: float = 0) -> AsyncIterator[None]:
    """aiokafka tries most things again without end, where a new process might well succeed."""
    try:
        async with asyncio.timeout(seconds - spent_s):
            yield
    except TimeoutError:
        raise RestartNeeded(f"{what} took over {seconds:g} s") from None


async def spawn(module: str, orders: object) -> asyncio.subprocess.Process:
    """The pipe keeps secrets out of the process list, and its closing tells of our death."""
    child = await asyncio.create_subprocess_exec(
        # -P: a folder named `worker` in the user's directory must not shadow this package.
        *(sys.executable, "-P", "-m", module),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        limit=2**24,
        env=_TUNING | dict(os.environ),
    )
    assert child.stdin is not None
    child.stdin.write(pickle.dumps(orders))
    return child


def pipe_to_parent() -> BinaryIO:
    """Takes standard output for our own use. Whatever a user's code prints goes to the log."""
    pipe = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return pipe


def receive_orders() -> Any:
    # Ctrl-C reaches the whole process group, and the parent decides the order of stopping.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    orders = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_follow_parent, daemon=True).start()
    return orders


def exit_status(error: BaseException) -> Exit:
    """Logs why the process ends."""
    error = explain(error) or error
    if isinstance(error, UnreachableError | RestartNeeded | KafkaError | TimeoutError):
        log.warning("Interrupted: %s", error if str(error) else repr(error))
        return Exit.INTERRUPTED
    if isinstance(error, UserError):
        log.error("%s", error)
        return Exit.REFUSED
    log.error("Crashed.", exc_info=error)
    return Exit.CRASHED


def leave(status: Exit) -> NoReturn:
    """At once: Faust's threads and half-closed connections would hold up an orderly exit."""
    logging.shutdown()
    os._exit(status)


def _follow_parent() -> None:
    while os.read(sys.stdin.fileno(), 1024):
        pass
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_ORPHAN_GRACE_S)
    os._exit(Exit.INTERRUPTED)
