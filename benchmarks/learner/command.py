"""The whole `learn` command in each file format, beside MAPIE's run on 100,000 cases in memory.

python -m benchmarks.learner.command MAPIE_PYTHON [--sizes 1000000 10000000] [--repeats 5]

MAPIE_PYTHON is the interpreter of an environment with mapie. The default sizes need 3 GB of memory
and 5 GB of temporary disk space.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.commands import FORMATS, measure
from benchmarks.monitor.table import header, row

# Both run in a child: a process starts with its parent's peak memory, so this one must stay small.
MAPIE = "from benchmarks.learner.speed import mapie_wall_seconds; print(mapie_wall_seconds())"
WRITE = """
import pathlib, sys
from grounded_decision.history import write_history
from grounded_decision.simulate import simulate

history = simulate(int(sys.argv[1]))
for path in sys.argv[2:]:
    write_history(history, pathlib.Path(path))
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("mapie_python")
    parser.add_argument("--sizes", type=int, nargs="+", default=[10**6, 10**7])
    parser.add_argument("--repeats", type=int, default=5, help="sizes above 10^6 run once")
    options = parser.parse_args()
    mapie = float(subprocess.check_output([options.mapie_python, "-c", MAPIE]))
    header(
        f"MAPIE took {mapie:.2f} s for 100,000 cases by 1,200 thresholds, its imports not counted.",
        *("Format", "Cases", "`learn`", "Over MAPIE's time", "For each million", "Peak memory"),
    )
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as folder:
            files = [f"{folder}/h.{end}" for end in FORMATS]
            subprocess.run([sys.executable, "-c", WRITE, str(size), *files], check=True)
            for end in FORMATS:
                repeats = options.repeats if size <= 10**6 else 1
                cost = measure(f"learn h.{end} --max-risk 0.05", Path(folder), repeats)
                row(
                    end,
                    f"{size:,}",
                    f"{cost.seconds:.2f} s",
                    f"{cost.seconds / mapie:.2f}",
                    f"{cost.seconds / size * 1e6:.2f} s",
                    f"{cost.megabytes:,.0f} MB",
                )


if __name__ == "__main__":
    main()
