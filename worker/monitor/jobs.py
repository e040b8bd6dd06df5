"""Runs the due re-learning attempts one at a time, each in a process of its own."""

import asyncio
import logging
import os
from collections import Counter
from contextlib import suppress

from aiokafka.errors import KafkaError

from grounded_decision.loop.relearn.attempt import Attempt
from grounded_decision.loop.relearn.steps import crashed, finished_record, started_record
from worker.config import WorkerConfig
from worker.runtime.clock import now_ms
from worker.runtime.processes import Exit, spawn
from worker.topics.control import ControlLog

MAX_CRASHES = 3
_RETRY_AFTER_S = 2
log = logging.getLogger(__name__)


class Jobs:
    def __init__(self, config: WorkerConfig, control: ControlLog) -> None:
        self._config, self._control = config, control
        self._running: asyncio.Task[None] | None = None
        self._crashes: Counter[tuple[str, int, int]] = Counter()

    def start_next(self, due: list[Attempt]) -> None:
        if self._running is not None and self._running.done():
            finished, self._running = self._running, None
            finished.result()
        if due and self._running is None:
            self._running = asyncio.create_task(self._run(due[0]))

    def cancel(self) -> None:
        """The next owner finds the attempt in the control log and runs it again."""
        if self._running is not None:
            self._running.cancel()
            self._running = None

    async def _run(self, attempt: Attempt) -> None:
        state = self._control.state
        is_repair = state.segments[attempt.segment].alarm or not state.certified(attempt.segment)
        child = await spawn("worker.monitor.job", (self._config, attempt))
        try:
            if not is_repair:
                # Decisions come first for the processor, unless they are waiting for this job.
                with suppress(OSError):
                    os.setpriority(os.PRIO_PROCESS, child.pid, 10)
            status = await child.wait()
        finally:
            if child.returncode is None:
                child.kill()
        try:
            await self._control.catch_up()
            if status not in (Exit.DONE, Exit.INTERRUPTED):
                await self._note_crash(attempt, status)
        except KafkaError as error:
            log.warning("The broker does not answer: %s", error)
        if status != Exit.DONE:
            await asyncio.sleep(_RETRY_AFTER_S)

    async def _note_crash(self, attempt: Attempt, status: int) -> None:
        log.warning("Re-learning attempt %d ended with status %d.", attempt.number, status)
        self._crashes[attempt.key] += 1
        if self._crashes[attempt.key] >= MAX_CRASHES:
            del self._crashes[attempt.key]
            state, result = self._control.state, crashed(f"exit status {status}")
            # A start that is already in the log makes this one a repeat, which is ignored.
            await self._control.append(started_record(attempt, "", state, now_ms()))
            await self._control.append(finished_record(attempt, result, state, now_ms()))
