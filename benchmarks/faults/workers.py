"""Workers, their network and their broker, and the things that can be done to them."""

import itertools
import shutil
import signal
import subprocess
import time
from collections import Counter
from contextlib import suppress
from functools import partial

import psutil
from confluent_kafka import ConsumerGroupTopicPartitions, IsolationLevel, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from tests.support.deployment import Worker
from worker.runtime.faust_app import SESSION_TIMEOUT_MS
from worker.topics.names import ROLES

PARTITIONS = 6
FREEZE_S = SESSION_TIMEOUT_MS / 1000 + 3
SLOW_BYTES_PER_S, SLOW_S = 256 * 1024, 15
# Each would also change an option, had it got that far.
_REFUSED_STARTS = {
    "above --max-risk": ["--max-risk", "1%"],
    "--shorten-outcome-window": ["--outcome-window", "1s"],
    "writes its decisions": ["--app", "another-app"],
}


def role_processes(worker):
    """By name, which the order of their start tells as long as none has been restarted."""
    supervisor = psutil.Process(worker.process.pid)
    children = sorted(supervisor.children(), key=lambda child: (child.create_time(), child.pid))
    return {"supervisor": supervisor, **dict(zip(ROLES, children, strict=True))}


def offsets(deployment, topic, spec, isolation=IsolationLevel.READ_UNCOMMITTED):
    partitions = [TopicPartition(topic, number) for number in range(PARTITIONS)]
    # A client that knew the broker before a restart would ask with an old leader epoch.
    admin = AdminClient({"bootstrap.servers": deployment.broker, "log_level": 0})
    asked = admin.list_offsets(
        dict.fromkeys(partitions, spec), isolation_level=isolation, request_timeout=30
    )
    return [asked[partition].result().offset for partition in partitions]


class Workers:
    def __init__(self, broker, link, deployment, options, window):
        self._broker, self._link, self._deployment = broker, link, deployment
        deployment.workers_broker = link.address
        self.running = [deployment.worker(*options, window=window) for _ in range(3)]
        self._spare = Worker(self.running[0].arguments, deployment.directory / "spare")
        self._refused_starts = itertools.cycle(_REFUSED_STARTS.items())
        self.faults = Counter()
        self.wipes_after_trimming = 0
        self._ledger_is_trimmed = False
        self.misbehaviour = []

    @property
    def crashes(self):
        """Exceptions that no role expected."""
        return sum(worker.log.count("Crashed.") for worker in self._deployment.workers)

    def is_ready(self):
        self.restart_the_dead()
        return all(worker.get("/readyz")[0] == 200 for worker in self.running)

    def clean_up_eagerly(self):
        """Compaction and retention then run every few seconds, where they would take hours."""
        names, configure = self._deployment.names, self._deployment.configure_topic
        for topic in (names.counts, names.ledger, names.status):
            configure(topic, "segment.ms", 2000)
        configure(names.counts, "delete.retention.ms", 2000)
        configure(names.counts, "min.cleanable.dirty.ratio", 0.001)
        configure(names.status, "retention.ms", 60_000)

    def note_trimming(self):
        """Call it while the broker is up."""
        self._ledger_is_trimmed = all(
            offsets(self._deployment, self._deployment.names.ledger, OffsetSpec.earliest())
        )

    def counted_cases(self):
        return max(worker.metric("counted", total="cases") or 0 for worker in self.running)

    def describe(self):
        """For whoever has to find out why it is stuck."""
        deployment, latest = self._deployment, OffsetSpec.latest()
        ledger = partial(offsets, deployment, deployment.names.ledger)
        return "\n".join(
            [
                *(
                    f"{w.directory.name}: {w.get('/readyz')} {w.get('/healthz')}"
                    for w in self.running
                ),
                f"Ledger starts: {ledger(OffsetSpec.earliest())}",
                f"Stable ends: {ledger(latest, IsolationLevel.READ_COMMITTED)}",
                f"Ends: {ledger(latest)}",
                deployment.command("status", check=False).stdout,
            ]
        )

    def restart_the_dead(self):
        """As a service manager would. Only a start while the broker is away may fail."""
        for worker in self.running:
            if worker.process.poll() is not None:
                self._note_exit(worker)
                worker.start()

    def kill_and_restart(self, worker, random):
        worker.kill()
        time.sleep(random.uniform(0, 3))
        worker.start()

    def kill_a_role(self, worker, random):
        with suppress(IndexError, psutil.NoSuchProcess):
            random.choice(psutil.Process(worker.process.pid).children()).kill()
            return
        # It has no role yet.
        self.kill_and_restart(worker, random)

    def kill_the_roles(self, worker, _):
        for child in psutil.Process(worker.process.pid).children():
            child.kill()

    def kill_all_mid_commit(self, _, random):
        """Stops every worker for a moment, again and again, until one is caught in that gap."""
        for _ in range(500):
            for worker in self.running:
                worker.signal_all(signal.SIGSTOP)
            # What is on its way to the broker arrives meanwhile.
            time.sleep(0.2)
            caught = self._has_uncommitted_decisions()
            for worker in self.running:
                worker.signal_all(signal.SIGKILL if caught else signal.SIGCONT)
            if caught:
                for worker in self.running:
                    worker.kill()
                    worker.start()
                return
            time.sleep(random.uniform(0, 0.1))
        raise RuntimeError("No worker was ever caught between a send and its commit.")

    def freeze(self, worker, random):
        worker.signal_all(signal.SIGSTOP)
        time.sleep(FREEZE_S + random.uniform(0, 2))
        worker.signal_all(signal.SIGCONT)

    def leave_and_return(self, worker, random):
        self._stop(worker)
        time.sleep(random.uniform(0, 4))
        worker.start()

    def wipe(self, worker, random):
        worker.kill()
        shutil.rmtree(worker.data_dir, ignore_errors=True)
        worker.start()
        self.wipes_after_trimming += self._ledger_is_trimmed

    def join_and_leave(self, _, random):
        spare = self._spare.start()
        if spare not in self._deployment.workers:
            self._deployment.workers.append(spare)
        deadline = time.monotonic() + 15
        while spare.get("/readyz")[0] != 200 and time.monotonic() < deadline:
            time.sleep(0.2)
        time.sleep(random.uniform(0, 1))
        self._stop(spare)

    def restart_broker(self, *_):
        self._broker.stop()
        self._broker.start()

    def kill_broker(self, *_):
        self._broker.kill()
        self._broker.start()

    def silence(self, *_):
        self._link.silence_open_connections()

    def slow_link(self, *_):
        self._link.bytes_per_s = SLOW_BYTES_PER_S
        time.sleep(SLOW_S)
        self._link.bytes_per_s = None

    def quota(self, *_):
        self._broker.limit_producers(self._deployment.names.app, SLOW_BYTES_PER_S)
        time.sleep(SLOW_S)
        self._broker.limit_producers(self._deployment.names.app, None)

    def refused_start(self, *_):
        cause, (option, value) = next(self._refused_starts)
        arguments = [*self._spare.arguments, "--window", "7"]
        if option in arguments:
            arguments[arguments.index(option) + 1] = value
        else:
            arguments += [option, value]
        worker = Worker(arguments, self._deployment.directory / "refused").start()
        with suppress(subprocess.TimeoutExpired):
            worker.process.wait(90)
        worker.kill()
        if cause not in (last_words := worker.log.splitlines()[-1]):
            self.misbehaviour.append(f"A start with {option} {value} ended with: {last_words}")

    def _has_uncommitted_decisions(self):
        deployment = self._deployment
        ends = partial(offsets, deployment, deployment.names.decisions, OffsetSpec.latest())
        if "at-least-once" not in self._spare.arguments:
            return ends(IsolationLevel.READ_COMMITTED) != ends()
        # This needs a feed whose every record gets a decision.
        group = ConsumerGroupTopicPartitions(deployment.names.group("decide"))
        (asked,) = deployment.admin.list_consumer_group_offsets([group]).values()
        return sum(ends()) > sum(at.offset for at in asked.result().topic_partitions)

    def _stop(self, worker):
        try:
            if worker.stop() not in (0, -signal.SIGTERM):
                self._note_exit(worker)
        except subprocess.TimeoutExpired:
            self.misbehaviour.append("A worker did not end within a minute of SIGTERM.")
            worker.kill()

    def _note_exit(self, worker):
        last_words = worker.log.splitlines()[-1]
        if not (last_words.startswith("Error:") and self._link.address in last_words):
            status = worker.process.returncode
            self.misbehaviour.append(f"A worker ended by itself with status {status}: {last_words}")
