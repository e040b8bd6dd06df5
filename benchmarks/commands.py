"""Time the commands that work on files, as a user runs them, with their peak memory.

python benchmarks/commands.py [--sizes 1000 1000000] [--repeats 3]

Each figure is the best of the repeats, start-up included.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

FORMATS = ("jsonl", "jsonl.gz", "csv", "parquet")


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s ({self.cpu_seconds:.1f} CPU), {self.megabytes:,.0f} MB"


def measure(command: str, folder: Path, repeats: int) -> Cost:
    seconds, cpu_seconds, peaks = [], [], []
    for _ in range(repeats):
        with tempfile.TemporaryFile("w+") as errors:
            start = time.perf_counter()
            process = subprocess.Popen(
                [sys.executable, "-m", "worker", *command.split()],
                cwd=folder,
                stdout=subprocess.DEVNULL,
                stderr=errors,
            )
            _, status, usage = os.wait4(process.pid, 0)
            seconds.append(time.perf_counter() - start)
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode:
                errors.seek(0)
                sys.exit(f"`{command}` exited with {process.returncode}: {errors.read()}")
        cpu_seconds.append(usage.ru_utime + usage.ru_stime)
        # Linux counts in KiB and macOS in bytes.
        peaks.append(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
    return Cost(min(seconds), min(cpu_seconds), max(peaks) / 1e6)


def commands(size: int) -> dict[str, str]:
    learn = "--max-risk 0.05"
    return {
        **{f"`simulate`, {end}": f"simulate --cases {size} -o h.{end}" for end in FORMATS},
        "`learn --segment-by --cluster-by`, parquet": (
            "learn h.parquet --max-risk 0.1 --segment-by country --cluster-by ring"
        ),
        "`learn --report`, parquet": f"learn h.parquet {learn} --report report.html",
        **{f"`learn`, {end}": f"learn h.{end} {learn}" for end in FORMATS},
        **{f"`decide`, {end}": f"decide h.{end} --params params.json" for end in FORMATS[::3]},
        "`explain`": "explain params.json",
        "`--help`": "--help",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", type=int, nargs="+", default=[10**3, 10**6])
    parser.add_argument("--repeats", type=int, default=3, help="sizes above 10^6 run once")
    options = parser.parse_args()
    rows: dict[str, list[str]] = {}
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as folder:
            for title, command in commands(size).items():
                result = measure(command, Path(folder), options.repeats if size <= 10**6 else 1)
                print(f"{size:,} cases: {title}: {result}", file=sys.stderr)
                rows.setdefault(title, []).append(str(result))
    print("| Command |", " | ".join(f"{size:,} cases" for size in options.sizes), "|")
    print("| --- |" + " ---: |" * len(options.sizes))
    for title, results in rows.items():
        print(f"| {title} |", " | ".join(results), "|")


if __name__ == "__main__":
    main()
