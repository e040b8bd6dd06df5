"""Sends a worker new cases and outcomes, and knows what must come of them."""

import functools
import operator
import time

import numpy as np

from benchmarks.throughput.topics import Backlog, Form
from benchmarks.throughput.workload import NO_CASES, Totals, WrongOutput

LOAD_CASES = 500_000
# In cases a second. An engine that is slower than this is given up.
SLOWEST_RATE = 30_000
# A worker is quiet once it has used less than this share of a core for this long.
QUIET_SHARE, QUIET_SECONDS = 0.2, 0.3


class Traffic:
    def __init__(self, worker, workload, whole_job):
        self.worker, self.workload, self.topics = worker, workload, worker.topics
        self._whole_job = whole_job
        self._random = np.random.default_rng(0)
        self._totals = Totals()

    def upcoming(self, count):
        return np.arange(self._totals.cases, self._totals.cases + count)

    def new_cases(self, count):
        new = self.upcoming(count)
        self._totals = self.workload.totals(self._totals, decided=new)
        return new

    def records(self, new, answered=NO_CASES, settled=NO_CASES):
        """By topic. The outcomes come in no order."""
        self._totals = self.workload.totals(self._totals, answered=answered, settled=settled)
        return {
            self.topics.evidence: self.workload.evidence(new),
            self.topics.outcomes: self.workload.outcomes(self._random.permutation(answered)),
        }

    def decision_ends(self):
        return self.topics.ends(self.topics.decisions, self.topics.partitions)

    def finish(self, starts, decisions):
        """When the decisions were committed and, in the whole job, all was counted."""
        worker, processes = self.worker, self.worker.processes()
        wait_until = functools.partial(worker.wait_until, extra_seconds=decisions / SLOWEST_RATE)
        wait_until(lambda: sum(self.decision_ends()) >= sum(starts) + decisions)
        busy_until = looked_at = read_at = time.perf_counter()
        used = worker.cpu_seconds(processes)

        def is_counted():
            nonlocal busy_until, looked_at, read_at, used
            now, now_used = time.perf_counter(), worker.cpu_seconds(processes)
            # Totals are reported a while after they are reached, and that wait is no work.
            if now_used - used > 2 * QUIET_SHARE * (now - looked_at):
                busy_until = now
            looked_at, used = now, now_used
            if now - read_at < worker.totals_every_seconds:
                return False
            read_at, found = now, worker.totals()
            return found == self._totals or any(map(operator.gt, found, self._totals))

        if self._whole_job:
            try:
                wait_until(is_counted, every_seconds=0.1)
            finally:
                # After a time-out too, since it says what is missing.
                self.verify_totals()
        return busy_until

    def verify_totals(self):
        if self._whole_job and (found := self.worker.totals()) != self._totals:
            raise WrongOutput(f"expected {self._totals}, got {found}")

    def load(self, count, answered=False):
        """Put cases through, untimed, and return them. Only the totals are checked."""
        self.worker.wait_until(self.worker.is_ready, every_seconds=0.1)
        cases, starts = self.upcoming(count), self.decision_ends()
        form = Form(batch_sizes=(max(1, min(1000, count // self.topics.partitions)),))
        with Backlog(self.topics, form) as backlog:
            for done in range(0, count, LOAD_CASES):
                new = self.new_cases(min(LOAD_CASES, count - done))
                backlog.stage(self.records(new, new if answered else NO_CASES))
                backlog.release()
        self.finish(starts, count)
        if not self._whole_job:
            # Transaction markers take offsets too, so only the records prove that all are there.
            self.topics.read(self.topics.decisions, starts, count)
        return cases

    def wait_for_quiet(self):
        """Outlast the work that an engine puts off, such as compactions."""
        worker = self.worker

        def is_quiet():
            before = worker.cpu_seconds()
            time.sleep(QUIET_SECONDS)
            return worker.cpu_seconds() - before < QUIET_SHARE * QUIET_SECONDS

        worker.wait_until(is_quiet, every_seconds=0)
