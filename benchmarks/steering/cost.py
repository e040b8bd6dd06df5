"""What steering costs at start-up, in the monitor and in messages.

From the checkout: python -m benchmarks.steering.cost
Its share of a worker's CPU is in: python -m benchmarks.throughput --scenarios steering
"""

import time

from benchmarks.feature_files import history_of
from benchmarks.monitor.table import header, row
from grounded_decision.learn import RiskTarget
from grounded_decision.learn.segments import learn_policy
from grounded_decision.loop.control import fold
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.records.control import encode_record
from grounded_decision.loop.records.counts import Progress
from grounded_decision.loop.records.cutoffs import CUTOFFS
from tests.support.control_log import ControlLog, changed
from tests.support.drawn_counts import NO_COUNTS, busy_segments
from tests.support.drift import DRIFTS, real
from tests.support.episodes import SHARED_HISTORIES

LOOKS, VERSIONS = 20, 50


def seconds_to_read(payloads):
    state, began = ControlState(), time.process_time()
    for offset, payload in enumerate(payloads):
        fold.apply(state, offset, payload)
    return time.process_time() - began


def start_up():
    header("The control log, which every process reads", "Stream", "Records a year", "MB", "CPU-s")
    streams = {"recurrent": DRIFTS["recurrent"].draw()}
    streams |= {"flights": real("flights")} if SHARED_HISTORIES.is_dir() else {}
    for name, stream in streams.items():
        payloads = list(map(encode_record, stream.replay().log))
        seconds, years = seconds_to_read(payloads), (stream.days[-1] - stream.days[0]) / 365
        megabytes = sum(map(len, payloads)) / 1e6
        row(f"`{name}`", *(f"{x / years:.3g}" for x in (len(payloads), megabytes, seconds)))


def published_versions():
    header("Published params in that log", "Segments", "kB a version", "CPU-ms a version")
    history = history_of(10**6)
    for segment_by in (None, "merchant"):
        params, log = learn_policy(history, RiskTarget(0.05), segment_by=segment_by), ControlLog()
        for seed in range(VERSIONS):
            log.publish(changed(params, seed=seed))
        cost_ms = 1000 * seconds_to_read(log.payloads) / VERSIONS
        row(len(params.segments), round(len(log.payloads[-1]) / 1000), f"{cost_ms:.1f}")


def segments():
    columns = "Segments", "Snapshot, kB", "Cut-offs, bytes", "A look at all, CPU-ms"
    header("Steering's part of the monitor", *columns)
    for count in (1, 64):
        monitor, log = busy_segments(count)
        began = time.process_time()
        for _ in range(LOOKS):
            log.now_ms += log.state.settings.cohort_ms
            monitor.update(0, NO_COUNTS, Progress(monitor.settled_through, log.now_ms, log.now_ms))
            monitor.step(log.state, log.now_ms)
        look_ms = 1000 * (time.process_time() - began) / LOOKS
        cutoffs = CUTOFFS.encode(monitor.cutoffs(log.now_ms))
        row(count, round(len(monitor.snapshot()) / 1000), len(cutoffs), f"{look_ms:.1f}")


if __name__ == "__main__":
    segments()
    start_up()
    published_versions()
