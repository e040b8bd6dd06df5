"""One role's process: starting it, hearing its reports, and starting it again when it dies."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

import msgspec

from grounded_decision.errors import UserError
from worker.config import WorkerConfig
from worker.runtime.processes import Exit, spawn
from worker.topics.status import REPORT_MAX_AGE_S, RoleReport

# This many crashes within the time end the worker: it must not stay up half dead.
MAX_CRASHES, CRASH_MEMORY_S = 5, 120
# A role is unhealthy once this many runs in a row got their partitions and got nothing done.
MAX_FRUITLESS_RUNS = 3
# A process that has reported nothing for this long is hung, and is killed.
HUNG_AFTER_S = 120
_STOP_TIMEOUT_S = 25
_REPORTS = msgspec.json.Decoder(RoleReport)
log = logging.getLogger(__name__)


class Child:
    def __init__(self, role: str, config: WorkerConfig, on_report: Callable[[], None]) -> None:
        self.role, self._config, self._on_report = role, config, on_report
        self.names = config.names
        self._process: asyncio.subprocess.Process | None = None
        self._stopping = asyncio.Event()
        self._last = RoleReport(role, not_ready="starting")
        self._heard_at = time.monotonic()
        self._earlier_counts: Counter[tuple[str, str]] = Counter()
        self._had_partitions = self._has_worked = False
        self._fruitless_runs = 0
        self.restarts = 0

    @property
    def report(self) -> RoleReport:
        if time.monotonic() - self._heard_at > REPORT_MAX_AGE_S and self._last.not_ready is None:
            return RoleReport(self.role, not_ready="not responding")
        # Starting again goes on, since the cause may pass, but it must not look like health.
        is_stalled = self._fruitless_runs >= MAX_FRUITLESS_RUNS
        return msgspec.structs.replace(self._last, stalled=is_stalled)

    @property
    def counters(self) -> Counter[tuple[str, str]]:
        """Since the worker started, through any restarts of the role."""
        counts = self._earlier_counts.copy()
        counts.update({(name, label): count for name, label, count in self._last.counters})
        return counts

    async def keep_running(self) -> None:
        """Returns once stopped, and raises if the role cannot go on."""
        crashes: list[float] = []
        pause_s = 0.0
        while not self._stopping.is_set():
            started_at = time.monotonic()
            status, now = await self._run_once(), time.monotonic()
            if self._stopping.is_set():
                return
            if status == Exit.REFUSED:
                raise UserError(f"The {self.role} role stopped, for the reason logged above.")
            if status != Exit.INTERRUPTED:
                crashes = [at for at in crashes if now - at < CRASH_MEMORY_S] + [now]
                if len(crashes) >= MAX_CRASHES:
                    raise UserError(f"The {self.role} role keeps crashing; see the log above.")
            pause_s = 0.1 if now - started_at > 15 else min(max(2 * pause_s, 0.1), 3)
            log.warning("The %s role ended with status %d; starting it again.", self.role, status)
            self.restarts += 1
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), pause_s)

    def stop(self) -> None:
        self._stopping.set()
        if (process := self._process) and process.returncode is None:
            process.terminate()
            asyncio.get_running_loop().call_later(_STOP_TIMEOUT_S, self._kill)

    def _kill(self) -> None:
        if self._process and self._process.returncode is None:
            self._process.kill()

    async def _run_once(self) -> int:
        process = self._process = await spawn(
            "worker.supervisor.role_process", (self.role, self._config)
        )
        assert process.stdout is not None
        self._had_partitions = self._has_worked = False
        if self._stopping.is_set():
            self.stop()
        try:
            while line := await asyncio.wait_for(process.stdout.readline(), HUNG_AFTER_S):
                # A line can be cut short by a kill, or be printed while Python starts.
                with suppress(msgspec.DecodeError):
                    self._hear(_REPORTS.decode(line))
        except TimeoutError:
            log.error("The %s role has been silent for %d s.", self.role, HUNG_AFTER_S)
            self._kill()
        status = await process.wait()
        if self._last.stalled:
            self._fruitless_runs = MAX_FRUITLESS_RUNS
        elif self._had_partitions and not self._has_worked:
            self._fruitless_runs += 1
        self._earlier_counts = self.counters
        self._hear(
            RoleReport(self.role, not_ready="stopped" if self._stopping.is_set() else "restarting")
        )
        return status

    def _hear(self, report: RoleReport) -> None:
        self._last, self._heard_at = report, time.monotonic()
        self._had_partitions |= bool(report.partitions)
        self._has_worked |= report.has_worked
        if report.has_worked:
            self._fruitless_runs = 0
        self._on_report()
