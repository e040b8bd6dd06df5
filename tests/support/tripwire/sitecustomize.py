"""On a worker's PYTHONPATH, makes its process die or freeze at an exact moment, once.

A test arms it by writing a signal's number to the file named after the moment in $TRIPWIRES.
The files named every-commit-* stay armed.
"""

import asyncio
import logging
import os
from pathlib import Path

from worker.kafka.client.transactions import Transactor

WIRES = Path(os.environ["TRIPWIRES"])
# Whether the latest transaction has decisions, and not just a watermark.
has_decisions = False


def trip(moment):
    try:
        number = int((WIRES / moment).read_text())
        (WIRES / moment).unlink()
    except (FileNotFoundError, ValueError):
        return
    os.kill(os.getpid(), number)


def trip_before(method, moment):
    original = getattr(Transactor, method)

    async def tripping(self, *arguments):
        if has_decisions:
            trip(moment)
            if (WIRES / "every-commit-times-out").exists():
                raise TimeoutError
            if (WIRES / "every-commit-hangs").exists():
                await asyncio.Event().wait()
        return await original(self, *arguments)

    setattr(Transactor, method, tripping)


def note_decisions(self, batches, *rest, commit=Transactor.commit):
    global has_decisions
    has_decisions = any(partition.topic.endswith("decisions") for partition, _ in batches)
    return commit(self, batches, *rest)


def trip_at_log(record):
    if "learns from" in record.msg:
        trip("attempt-logged")
    return True


Transactor.commit = note_decisions
trip_before("_begin", "before-begin_transaction")
trip_before("_end", "before-commit_transaction")
logging.getLogger("__main__").addFilter(trip_at_log)
if "STALLED_AFTER_S" in os.environ:
    from worker.runtime import batch_loop

    batch_loop.STALLED_AFTER_S = int(os.environ["STALLED_AFTER_S"])
