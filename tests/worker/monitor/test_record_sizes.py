"""Each of the monitor's records fits in a Kafka message, at the limits of segments and models."""

from dataclasses import replace
from itertools import repeat

import numpy as np

from grounded_decision.explain.status import explained
from grounded_decision.loop.monitor.monitor import Monitor
from grounded_decision.loop.monitor.snapshot import SNAPSHOTS
from grounded_decision.loop.records.counts import CELLS, COUNTS, COUNTS_RECORDS, Progress, Snapshot
from grounded_decision.loop.records.cutoffs import CUTOFFS
from grounded_decision.loop.records.settings import DAY_MS
from grounded_decision.policy.models import MAX_MODELS
from grounded_decision.policy.policy import MAX_SEGMENTS, Policy
from grounded_decision.policy.weights import Weights
from tests.support.control_log import START_MS, ControlLog, learned
from tests.support.drawn_counts import slice_counts
from worker.kafka.client.outbox import MAX_BATCH_BYTES
from worker.topics.status import WORKER_REPORTS, RoleReport, WorkerReport


def busy_monitor():
    """Two outcome windows of weighed traffic fill every window and every cell of every slice."""
    rng, log, monitor = (
        np.random.default_rng(0),
        ControlLog(steer="tighten", audit_rate=0.5),
        Monitor(1),
    )
    names = [rng.bytes(50).hex() for _ in range(MAX_SEGMENTS)]
    weighed = replace(learned(max_risk=1e-4), weights=Weights("amount", 5000.0, typical=99.0))
    for model in range(MAX_MODELS):
        log.publish(Policy(dict.fromkeys(names, replace(weighed, model=f"v{model}")), "country"))
    settings, activation = log.state.settings, log.state.activation
    ends = (
        START_MS // settings.slice_ms + np.arange(1, 2 * DAY_MS // settings.slice_ms)
    ) * settings.slice_ms
    cohorts = (START_MS // settings.cohort_ms + np.arange(1, 1000)) * settings.cohort_ms
    for segment in range(MAX_SEGMENTS):
        counts = np.zeros(len(cohorts), COUNTS)
        counts["cohort"], counts["activation"], counts["segment"] = cohorts, activation, segment
        counts["cases"] = rng.integers(2500, 12_500, counts["cases"].shape)
        counts["weights"] = counts["cases"] * rng.integers(10**4, 8 * 10**5, counts["cases"].shape)
        cells = rng.integers(1, 10**10, (len(ends), CELLS))
        slices = map(slice_counts, ends, repeat(activation), cells, repeat(segment))
        monitor.update(0, counts, slices=list(slices))
    log.now_ms = int(ends[-1])
    progress = Progress(log.now_ms - DAY_MS, log.now_ms, log.now_ms)
    monitor.update(0, np.zeros(0, COUNTS), progress)
    for record in monitor.step(log.state, log.now_ms):
        log.append(record)
    return monitor, log


def test_the_snapshot_the_cutoffs_and_the_status_fit_with_room_to_spare():
    monitor, log = busy_monitor()
    status = explained(monitor.status(log.state, log.now_ms), log.state)
    state = SNAPSHOTS.decode(snapshot := monitor.snapshot())
    assert len(log.state.in_force) == MAX_MODELS
    assert len(state.steering) == len(state.segments) == MAX_SEGMENTS
    assert all(segment.trials >= 250_000 and segment.steering for segment in status.segments)
    records = {
        "snapshot": COUNTS_RECORDS.encode(Snapshot(snapshot)),
        "cutoffs": CUTOFFS.encode(monitor.cutoffs(log.now_ms)),
        "status": WORKER_REPORTS.encode(
            WorkerReport("w", 0, [RoleReport("monitor", status=status)])
        ),
    }
    assert [name for name in records if len(records[name]) > 0.9 * MAX_BATCH_BYTES] == []
