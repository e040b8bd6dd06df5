"""Times one second of the monitor's work.

From the checkout, on a quiet machine: python -m benchmarks.monitor.speed
"""

import os
import statistics
import time

# As in a worker. Threads that wait for work would count as CPU time.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from benchmarks.monitor.table import header, row
from grounded_decision.loop.monitor.monitor import Monitor
from grounded_decision.loop.records.counts import Progress
from tests.support.control_log import START_MS, ControlLog, policy
from tests.support.streams import counts

PARTITIONS, OPEN_COHORTS = 32, 1500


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


if __name__ == "__main__":
    main()
