"""What the three runs share: a broker of their own, a folder, and Markdown."""

import contextlib
import os
import platform
import shutil
import signal
import sys
import tempfile
import time
from decimal import Decimal
from pathlib import Path

from tests.support.broker import KAFKA_VERSION, QUICK_JVM, LocalBroker

_BEGAN = time.monotonic()
_SKIPPED_MARKERS = "Couldn't find leader endpoint for partitions"


class CheckFailed(Exception):
    """The run showed a fault in the worker."""


@contextlib.contextmanager
def own_broker(properties=None):
    """Gives a broker and a folder. After a failure the logs stay and the data goes."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="grounded-decision-faults-"))
    try:
        with LocalBroker(folder / "kafka", None, properties, (*QUICK_JVM, "-Xmx1g")) as broker:
            yield broker, folder
    except Exception as error:
        for data in list(folder.rglob("data")):
            shutil.rmtree(data, ignore_errors=True)
        progress(f"The logs are in {folder}.")
        logs = (log.read_text(errors="replace") for log in folder.glob("kafka/broker.log"))
        if any(_SKIPPED_MARKERS in log for log in logs):
            progress("The broker skipped transaction markers (KAFKA-20734), which stalls readers.")
        if isinstance(error, CheckFailed):
            sys.exit(f"FAILED: {error}")
        raise
    except KeyboardInterrupt:
        shutil.rmtree(folder)
        sys.exit(130)
    shutil.rmtree(folder)


def progress(text):
    print(f"{time.strftime('%T')} {text}", file=sys.stderr, flush=True)


def bytes_under(folder, pattern="**/*"):
    total = 0
    for path in folder.glob(pattern):
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_size if path.is_file() else 0
    return total


def topic_bytes(broker, topic):
    return bytes_under(broker.directory / "data", f"{topic}-[0-9]*/*.log")


def print_table(columns, rows):
    print()
    for cells in (columns, ["---"] * len(columns), *rows):
        shown = (f"{cell:,}" if isinstance(cell, int | Decimal) else cell for cell in cells)
        print("| " + " | ".join(shown) + " |", flush=True)


def print_conditions():
    print(
        f"\nApache Kafka {KAFKA_VERSION} on one node, Python {platform.python_version()}, and "
        f"{os.cpu_count()} cores for everything. The run took {time.monotonic() - _BEGAN:.0f} s."
    )
