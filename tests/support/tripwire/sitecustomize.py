"""On a worker's PYTHONPATH, makes its process die or freeze at an exact moment, once.

A test arms it by writing a signal's number to the file named after the moment in $TRIPWIRES.
The files named every-commit-* stay armed.
"""

import asyncio
import logging
import os
from pathlib import Path

from aiokafka import AIOKafkaProducer

from worker.kafka.client.outbox import Outbox

WIRES = Path(os.environ["TRIPWIRES"])
# Whether the latest outbox has decisions, and not just a watermark.
has_decisions = False


def trip(moment):
    try:
        number = int((WIRES / moment).read_text())
        (WIRES / moment).unlink()
    except (FileNotFoundError, ValueError):
        return
    os.kill(os.getpid(), number)


def trip_before(method):
    original = getattr(AIOKafkaProducer, method)

    async def tripping(self):
        if has_decisions:
            trip(f"before-{method}")
            if (WIRES / "every-commit-times-out").exists():
                raise TimeoutError
            if (WIRES / "every-commit-hangs").exists():
                await asyncio.Event().wait()
        return await original(self)

    setattr(AIOKafkaProducer, method, tripping)


def note_decisions(outbox, is_filled=Outbox.__bool__):
    global has_decisions
    has_decisions = any(topic.endswith("decisions") for topic, _ in outbox._queues)
    return is_filled(outbox)


def trip_at_log(record):
    if "learns from" in record.msg:
        trip("attempt-logged")
    return True


Outbox.__bool__ = note_decisions
trip_before("begin_transaction")
trip_before("commit_transaction")
logging.getLogger("__main__").addFilter(trip_at_log)
if "STALLED_AFTER_S" in os.environ:
    from worker.runtime import batch_loop

    batch_loop.STALLED_AFTER_S = int(os.environ["STALLED_AFTER_S"])
