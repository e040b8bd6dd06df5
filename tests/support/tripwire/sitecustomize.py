"""On a worker's PYTHONPATH, makes its process die or freeze at an exact moment, once.

A test arms it by writing a signal's number to the file named after the moment in $TRIPWIRES.
The files named every-commit-* stay armed.
"""

import asyncio
import logging
import os
from pathlib import Path

from aiokafka import AIOKafkaProducer

WIRES = Path(os.environ["TRIPWIRES"])


def trip(moment):
    wire = WIRES / moment
    try:
        number = int(wire.read_text())
        wire.unlink()
    except (FileNotFoundError, ValueError):
        return
    os.kill(os.getpid(), number)


def trip_before(method):
    original = getattr(AIOKafkaProducer, method)

    async def tripping(self):
        trip(f"before-{method}")
        if (WIRES / "every-commit-times-out").exists():
            raise TimeoutError
        if (WIRES / "every-commit-hangs").exists():
            await asyncio.Event().wait()
        return await original(self)

    setattr(AIOKafkaProducer, method, tripping)


def trip_at_log(record):
    if "learns from" in record.msg:
        trip("attempt-logged")
    return True


trip_before("begin_transaction")
trip_before("commit_transaction")
logging.getLogger("__main__").addFilter(trip_at_log)
if "STALLED_AFTER_S" in os.environ:
    from worker.kafka import stage

    stage.STALLED_AFTER_S = int(os.environ["STALLED_AFTER_S"])
