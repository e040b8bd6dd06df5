"""On a worker's PYTHONPATH, makes its process die or freeze at an exact moment, once.

A test arms it by writing a signal's number to the file named after the moment in $TRIPWIRES.
"""

import logging
import os
from pathlib import Path

from aiokafka import AIOKafkaProducer


def trip(moment):
    wire = Path(os.environ["TRIPWIRES"]) / moment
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
        return await original(self)

    setattr(AIOKafkaProducer, method, tripping)


def trip_at_log(record):
    if "learns from" in record.msg:
        trip("attempt-logged")
    return True


trip_before("begin_transaction")
trip_before("commit_transaction")
logging.getLogger("__main__").addFilter(trip_at_log)
