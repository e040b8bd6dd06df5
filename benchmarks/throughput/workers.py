"""A running engine: its processes, what they use, and what it has counted."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
import uuid
from pathlib import Path

import numpy as np
import psutil
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.throughput.engines import command_of
from benchmarks.throughput.topics import Topics
from benchmarks.throughput.workload import WINDOW_SECONDS, Totals
from tests.support.broker import free_port
from worker.runtime.processes import _TUNING

COMMAND = Path(sys.executable).with_name("grounded-decision")
PATIENCE_SECONDS = 120
# A peer keeps a row of totals for each partition, so that its threads share none.
_TOTALS_ROW = 16


@contextlib.contextmanager
def running(engine, broker, workload, partitions, **options):
    """A Worker on topics and a directory of its own, all removed afterwards."""
    with (
        Topics(broker, f"bench-{uuid.uuid4().hex[:8]}", partitions) as topics,
        tempfile.TemporaryDirectory(prefix="bench-") as directory,
    ):
        kind = OurWorker if engine.is_ours else PeerWorker
        worker = kind(engine, topics, workload, Path(directory), **options)
        try:
            yield worker
        except Exception as error:
            error.add_note(f"The end of {engine.title}'s log:\n{worker.log.read_text()[-3000:]}")
            raise
        finally:
            worker.stop()


class Worker:
    """An engine's process and all its descendants."""

    # How often its totals may be read while it is timed.
    totals_every_seconds = 0

    def __init__(self, engine, topics, directory, command, environment):
        self.engine, self.topics = engine, topics
        self.log = directory / "log"
        # Resident memory: the highest sum over its processes, and the highest of any one.
        self.peak_bytes = self.peak_process_bytes = 0
        # Stray settings in the caller's shell would change what is measured.
        prefixes = ("GROUNDED_DECISION_", "BYTEWAX_")
        inherited = {k: v for k, v in os.environ.items() if not k.upper().startswith(prefixes)}
        with self.log.open("w") as log:
            self._process = psutil.Popen(
                command, env=inherited | environment, stdout=log, stderr=log, process_group=0
            )

    def processes(self):
        return [self._process, *self._process.children(recursive=True)]

    def cpu_seconds(self, processes=None):
        """User and system time of all threads and processes, with children that have ended."""
        found = _each(processes or self.processes(), psutil.Process.cpu_times)
        return sum(sum(times[:4]) for times in found)

    def wait_until(self, condition, every_seconds=0.02, extra_seconds=0):
        """Poll `condition`, and note the peaks of memory."""
        processes, deadline = self.processes(), time.monotonic() + PATIENCE_SECONDS + extra_seconds
        while True:
            if self._process.poll() is not None:
                raise RuntimeError(f"{self.engine.title} ended with {self._process.returncode}")
            resident = [memory.rss for memory in _each(processes, psutil.Process.memory_info)]
            self.peak_bytes = max(self.peak_bytes, sum(resident))
            self.peak_process_bytes = max([self.peak_process_bytes, *resident])
            if condition():
                return
            if time.monotonic() > deadline:
                raise TimeoutError(f"{self.engine.title} did not finish")
            time.sleep(every_seconds)

    def stop(self):
        # The topics and the state are thrown away, so there is nothing to finish.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()


class OurWorker(Worker):
    # A scrape costs it CPU.
    totals_every_seconds = 0.5

    def __init__(
        self, engine, topics, workload, directory, whole_job, settles=False, steers=True, extra=()
    ):
        self._ports = [free_port() for _ in range(engine.threads)]
        self._app = ["--broker", topics.broker, "--app", topics.app]
        options = {
            "--evidence-topic": topics.evidence,
            "--outcomes-topic": topics.outcomes,
            "--decisions-topic": topics.decisions,
            "--outcome-window": f"{WINDOW_SECONDS}s" if settles else "1d",
            "--start-from": "earliest",
        } | ({} if whole_job else {"--role": "decide"})
        # Steering does all its work, but may hold nothing: every decision is checked.
        options |= {"--max-hold-rate": "0.0001%"} if steers else {"--steer": "off"}
        pairs = [*options.items(), *(("--params", path) for path in workload.params_paths)]
        words = [str(word) for pair in pairs for word in pair]
        commands = [
            [
                str(COMMAND),
                "run",
                *self._app,
                *words,
                *extra,
                "--port",
                str(port),
                "--data-dir",
                str(directory / str(port)),
            ]
            for port in self._ports
        ]
        together = ["sh", "-c", " & ".join([*map(shlex.join, commands), "wait"])]
        super().__init__(engine, topics, directory, together if commands[1:] else commands[0], {})

    def is_ready(self):
        try:
            for port in self._ports:
                self._get("/readyz", port)
        except OSError:
            return False
        return True

    def totals(self):
        wanted = ("grounded_decision_counted{", "grounded_decision_pending_cases{")
        lines = [
            line
            for line in self._get("/metrics", *self._ports).splitlines()
            if line.startswith(wanted)
        ]
        found = dict.fromkeys((*Totals._fields, "pending"), 0)
        for family in text_string_to_metric_families("\n".join(lines)):
            for sample in family.samples:
                if (total := sample.labels.get("total", "pending")) in found:
                    found[total] += int(sample.value)
        found["settled"] = found["cases"] - found.pop("pending")
        return Totals(**found)

    def control(self, *words):
        """Run another of the product's commands on this app, and return what it prints."""
        command = [COMMAND, *words, *self._app]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def _get(self, path, port):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{port}{path}", timeout=30) as response:
            return response.read().decode()


class PeerWorker(Worker):
    def __init__(self, engine, topics, workload, directory, whole_job, low_latency=False):
        self._totals_file = directory / "totals"
        np.zeros((topics.partitions, _TOTALS_ROW), np.int64).tofile(self._totals_file)
        (directory / "data").mkdir()
        (params,), (fingerprint,) = workload.params_paths, workload.fingerprints
        config = {
            "broker": topics.broker,
            "app": topics.app,
            "evidence_topic": topics.evidence,
            "outcomes_topic": topics.outcomes,
            "decisions_topic": topics.decisions,
            "by_case_topic": topics.by_case,
            "settled_topic": topics.settled,
            "partitions": topics.partitions,
            "whole_job": whole_job,
            "window_ms": WINDOW_SECONDS * 1000,
            "params": str(params),
            "fingerprint": fingerprint,
            "data_dir": str(directory / "data"),
            "totals_file": str(self._totals_file),
            "totals_row": _TOTALS_ROW,
            "commit_interval_ms": engine.commit_interval_ms,
            "snapshot_interval_s": engine.snapshot_interval_s,
            "threads": engine.threads,
            "low_latency": low_latency,
        }
        # Python peers get the settings of malloc that the worker gives its own processes.
        tuning = {} if engine.has_jit else _TUNING
        environment = {"BENCHMARK_JOB": json.dumps(config), **tuning}
        super().__init__(engine, topics, directory, command_of(engine, directory), environment)

    def is_ready(self):
        """A peer has no probe; the warm-up events show when it works."""
        return True

    def totals(self):
        return Totals(*self._sums()[: len(Totals._fields)])

    def has_unsaved_state(self):
        """Of a peer that takes snapshots: whether it has changed a case since its last began."""
        return bool(self._sums()[len(Totals._fields)])

    def _sums(self):
        return np.fromfile(self._totals_file, np.int64).reshape(-1, _TOTALS_ROW).sum(0).tolist()


def _each(processes, reading):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            yield reading(process)
