"""The cost of a command as a user runs it, start-up included."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

FORMATS = ("jsonl", "jsonl.gz", "csv", "parquet")
_NOTHING_CERTIFIED = 2


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float


def measure(command: str, folder: Path, repeats: int = 1, module: str = "worker") -> Cost:
    """A process starts with its parent's peak memory, so the caller must stay small."""
    seconds, cpu_seconds, peaks = [], [], []
    for _ in range(repeats):
        with tempfile.TemporaryFile("w+") as errors:
            start = time.perf_counter()
            process = subprocess.Popen(
                [sys.executable, "-m", module, *command.split()],
                cwd=folder,
                stdout=subprocess.DEVNULL,
                stderr=errors,
            )
            _, status, usage = os.wait4(process.pid, 0)
            seconds.append(time.perf_counter() - start)
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode not in (0, _NOTHING_CERTIFIED):
                errors.seek(0)
                sys.exit(f"`{command}` exited with {process.returncode}: {errors.read()}")
        cpu_seconds.append(usage.ru_utime + usage.ru_stime)
        # Linux counts in KiB and macOS in bytes.
        peaks.append(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
    return Cost(min(seconds), min(cpu_seconds), max(peaks) / 1e6)
