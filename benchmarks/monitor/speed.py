"""Times `replay` against `decide` on the same files, and one second of the monitor's work.

From the checkout, on a quiet machine: python -m benchmarks.monitor.speed
"""

import resource
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.monitor.table import header, row
from grounded_decision.history import write_history
from grounded_decision.learn import RiskTarget, learn_policy
from grounded_decision.loop.monitor.monitor import Monitor
from grounded_decision.loop.records.counts import Progress
from grounded_decision.simulate import simulate
from tests.support.control_log import START_MS, ControlLog, policy
from tests.support.streams import counts

CASES = 10**6
RUNS = 3
PARTITIONS, OPEN_COHORTS = 32, 1500


def cpu_seconds(*arguments):
    def spent():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = spent()
    command = [sys.executable, "-m", "worker", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return spent() - before


def replay_against_decide(folder):
    header(
        f"{CASES:,} simulated cases; CPU-seconds, median of {RUNS}",
        *("History", "Format", "`decide`", "`replay`", "Ratio"),
    )
    params = folder / "params.json"
    learn_policy(simulate(5000, seed=1), RiskTarget(0.05)).save(params)
    drifting = simulate(CASES, drift_at=0.3)
    dense = replace(drifting, timestamp_ms=START_MS + np.arange(CASES))
    for name, history, window, delay in (
        ("Two years, no drift", simulate(CASES), "1d", "1h"),
        ("Two years, drift and re-learning", drifting, "1d", "1h"),
        ("17 minutes, drift and re-learning", dense, "10s", "1s"),
    ):
        for suffix in ("jsonl", "parquet"):
            write_history(history, path := folder / f"history.{suffix}")
            common = (path, "--params", params)
            timing = ("--outcome-window", window, "--outcome-delay", delay)
            runs = [
                (cpu_seconds("decide", *common), cpu_seconds("replay", *common, *timing))
                for _ in range(RUNS)
            ]
            decide, replay = map(statistics.median, zip(*runs, strict=True))
            row(name, suffix, f"{decide:.1f}", f"{replay:.1f}", f"{replay / decide:.1f}")


def monitor_second(segments):
    rng = np.random.default_rng(0)
    log, monitor = ControlLog(policy(*map(str, range(segments)))), Monitor(PARTITIONS)
    cohorts = START_MS + 86_400 * np.arange(1, OPEN_COHORTS + 1)

    def second(changed, settled_through):
        cohort = changed.repeat(segments)
        segment = np.arange(len(cohort)) % segments
        reports = [
            counts(cohort, 1, segment, right=24, wrong=rng.poisson(1, len(cohort)))
            for _ in range(PARTITIONS)
        ]
        start = time.process_time()
        for partition, rows in enumerate(reports):
            monitor.update(partition, rows, Progress(int(settled_through)))
        assert not monitor.step(log.state, START_MS)
        monitor.due_attempts(log.state)
        monitor.status(log.state, START_MS)
        return 1000 * (time.process_time() - start)

    second(cohorts, 0)
    busy = [second(np.sort(rng.choice(cohorts, 100, replace=False)), c) for c in cohorts[:9]]
    idle = [second(cohorts[:0], cohorts[8]) for _ in range(9)]
    row(segments, *(f"{statistics.median(times):.1f}" for times in (idle, busy)))


def main():
    header(
        f"CPU-milliseconds for one turn of the monitor: {PARTITIONS} partitions, "
        f"{OPEN_COHORTS:,} open cohorts",
        *("Segments", "Nothing changed", "100 cohorts changed in each partition, one settled"),
    )
    for segments in (1, 50):
        monitor_second(segments)
    with tempfile.TemporaryDirectory() as folder:
        replay_against_decide(Path(folder))


if __name__ == "__main__":
    main()
