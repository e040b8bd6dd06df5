"""One worker with millions of pending cases: memory, disk, restarts and a rebuild from Kafka.

python -m benchmarks.faults.scale
"""

import argparse
import shutil
import time
from pathlib import Path

from benchmarks.faults.harness import (
    CheckFailed,
    bytes_under,
    own_broker,
    print_conditions,
    print_table,
    progress,
    topic_bytes,
)
from benchmarks.faults.traffic import Pool
from benchmarks.faults.workers import role_processes
from tests.support.deployment import Deployment, eventually

MEMORY_TARGET_MB = 600
REBUILD_TARGET = 120_000
PROBES = 1000
PATIENCE_S = 1200
# Two of the roles' reports.
_STAYS_READY_S = 2


class Scale:
    def __init__(self, broker, deployment):
        self._broker, self._deployment, self._pool = broker, deployment, Pool()
        params = deployment.directory / "params.json"
        self._pool.policy.save(params)
        self._worker = deployment.worker("--params", params, window="60d").wait_until_ready()
        self._cases = 0
        self._probed = set()
        self._peak_mb = {}

    def measure(self, cases):
        """Grows the state to this many cases, and returns a column of the table."""
        worker, self._peak_mb = self._worker, {}
        self._fill(cases)
        self._note_memory()
        if worker.stop() != 0:
            raise CheckFailed("The worker did not stop cleanly.")
        store_bytes = bytes_under(worker.data_dir)
        ledger_bytes = topic_bytes(self._broker, self._deployment.names.ledger)
        after_stop_s, _ = self._start("a stop")

        # New cases leave the store with writes that it has not flushed, as a crash would find it.
        self._fill(cases + min(cases // 10, 50_000))
        worker.kill()
        after_kill_s, _ = self._start("a kill -9")

        worker.stop()
        shutil.rmtree(worker.data_dir)
        after_wipe_s, rebuilding_s = self._start("a wipe")
        return {
            **{f"Peak memory, {role}": f"{mb:.0f} MB" for role, mb in self._peak_mb.items()},
            f"Every process under {MEMORY_TARGET_MB} MB": _verdict(
                max(self._peak_mb.values()) < MEMORY_TARGET_MB
            ),
            "Ready after a stop": f"{after_stop_s:.1f} s",
            "Ready after a kill -9": f"{after_kill_s:.1f} s",
            "Ready after a wipe of its disk": f"{after_wipe_s:.1f} s",
            "Rebuild, cases a second": round(self._cases / rebuilding_s),
            f"Rebuild at {REBUILD_TARGET:,} or more": _verdict(
                self._cases / rebuilding_s >= REBUILD_TARGET
            ),
            "The store, bytes a case": round(store_bytes / cases),
            "Ledger, bytes a case": round(ledger_bytes / cases),
        }

    def _fill(self, cases):
        progress(f"Growing to {cases:,} pending cases")
        producer = self._deployment.producer(linger_ms=100, compression_type="lz4")
        topic, evidence = self._deployment.names.evidence, self._pool.evidence
        for start in range(self._cases, cases, 50_000):
            for number in range(start, min(start + 50_000, cases)):
                producer.produce(topic, evidence(number))
            producer.flush()
        self._cases = cases
        self._wait_for("pending_cases", cases)

    def _start(self, after):
        """The time to ready, and the part of it since the join began to look at its partitions."""
        worker, began = self._worker.start(), time.monotonic()
        restoring_from, ready_at = began, None
        while ready_at is None or time.monotonic() < ready_at + _STAYS_READY_S:
            if worker.process.poll() is not None or time.monotonic() > began + PATIENCE_S:
                raise CheckFailed(f"The worker did not get ready after {after}.")
            code, reasons = worker.get("/readyz")
            ready_at = (ready_at or time.monotonic()) if code == 200 else None
            if "join: waiting" in reasons or "join: starting" in reasons:
                restoring_from = time.monotonic()
            time.sleep(0.05)
        progress(f"Ready {ready_at - began:.1f} s after {after}")
        self._probe()
        self._note_memory()
        return ready_at - began, ready_at - restoring_from

    def _probe(self):
        """A fast start proves nothing unless cases from all over the state still pair up."""
        stride = self._cases // PROBES
        numbers = range(len(self._probed) // PROBES % stride, self._cases, stride)
        self._probed.update(numbers)
        self._deployment.send(self._deployment.names.outcomes, map(self._pool.outcome, numbers))
        self._wait_for("counted", len(self._probed), total="outcomes")
        self._wait_for("pending_cases", self._cases)

    def _wait_for(self, metric, value, **labels):
        def reached():
            if self._worker.process.poll() is not None:
                raise CheckFailed("The worker ended by itself.")
            return self._worker.metric(metric, **labels) == value

        eventually(reached, PATIENCE_S, every=0.5)

    def _note_memory(self):
        if self._worker.metric("role_restarts_total"):
            raise CheckFailed("A role was restarted.")
        for role, process in role_processes(self._worker).items():
            # Linux keeps each process's peak, so no spike falls between two samples.
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak_kib = int(status.split("VmHWM:")[1].split()[0])
            self._peak_mb[role] = max(self._peak_mb.get(role, 0), peak_kib * 1024 / 1e6)


def _verdict(met):
    return "yes" if met else "MISSED"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, nargs="+", default=[10**6, 10**7])
    sizes = sorted(parser.parse_args().cases)
    with own_broker() as (broker, folder), Deployment(broker.address, folder) as deployment:
        scale = Scale(broker, deployment)
        columns = [scale.measure(cases) for cases in sizes]
        rows = [(name, *(column[name] for column in columns)) for name in columns[0]]
        print_table(("Pending cases", *sizes), rows)
        print(
            "\nCase ids have 20 characters and come in no order. A peak is over filling, restarts "
            "and the rebuild. The rebuild is timed from when the join is given its partitions."
        )
        print_conditions()


if __name__ == "__main__":
    main()
