"""Runs the demo from start to end, and clears up after it however it ends."""

import asyncio
import json
import signal
import time
from collections.abc import Callable
from contextlib import aclosing, suppress
from dataclasses import asdict

import aiohttp
from rich.console import Console

from grounded_decision.cases.table import UNKNOWN, History
from grounded_decision.errors import UserError
from grounded_decision.loop.monitor.status import Status
from worker.demo.brokers import DemoBroker, borrowed_broker, embedded_broker
from worker.demo.story import Story
from worker.demo.terminal_view import TerminalView
from worker.demo.traffic import OUTCOME_DELAY_S, TIME_SCALES, DemoTraffic
from worker.demo.worker_process import DemoWorker, running_worker
from worker.demo.worker_readings import read_worker
from worker.kafka.client.failures import run_on_kafka
from worker.operator.feed import Pace, play
from worker.operator.overview import TOTALS

_PATIENCE_S = 90


class _WorkerFailure(Exception):
    """The worker did not do its part."""


def run_demo(traffic: DemoTraffic, address: str | None, *, began: float, as_json: bool) -> int:
    """`began` is when the user asked, by `time.monotonic`. Returns the exit status."""
    story = Story(traffic.learned_from, traffic.drift_after)
    runner = _DemoRunner(traffic, story, Console(stderr=as_json), began)
    if stopped_by := run_on_kafka(runner.run(address)):
        return 128 + stopped_by
    if as_json:
        assert story.latest is not None
        status = story.latest.status
        summary = {name: getattr(status, name) for name in (*TOTALS, "params", "risk_status")}
        events = [asdict(event) for event in story.events]
        print(json.dumps(summary | {"traffic": traffic.description, "story": events}))
    return 0


class _DemoRunner:
    def __init__(self, traffic: DemoTraffic, story: Story, console: Console, began: float) -> None:
        self._traffic, self._story, self._console = traffic, story, console
        self._began = began
        self._new_reading = asyncio.Event()

    async def run(self, address: str | None) -> int | None:
        """Returns the number of the signal that cut it short, if one did."""
        loop, traffic = asyncio.get_running_loop(), self._traffic
        # A signal cancels nothing by itself, so no number of them can break off the clearing up.
        signals: asyncio.Queue[int] = asyncio.Queue()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(number, signals.put_nowait, number)
        async with (
            borrowed_broker(address) if address else embedded_broker() as broker,
            running_worker(broker, traffic.policy, TIME_SCALES) as worker,
        ):
            heading = (
                f"grounded-decision demo: the real worker, on {traffic.description}",
                f"Broker: {broker.description}. Outcomes come {OUTCOME_DELAY_S} s after each case.",
                f"Metrics: {worker.url}/metrics",
            )
            view = TerminalView(self._console, self._story, heading)
            stopped = asyncio.create_task(signals.get())
            work = (self._watch(broker, worker, view), self._play(broker), _outlive(worker))
            tasks: list[asyncio.Task[object]] = [stopped, *map(asyncio.create_task, work)]
            try:
                with view.shown():
                    done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                    if stopped not in done:
                        done.pop().result()
            except _WorkerFailure as failure:
                raise UserError(f"{failure} The worker's log ends:\n{worker.log}") from None
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
            return stopped.result() if stopped in done else None

    async def _watch(self, broker: DemoBroker, worker: DemoWorker, view: TerminalView) -> None:
        with suppress(aiohttp.ClientError):
            async with aclosing(read_worker(broker, worker.url)) as stream:
                async for reading in stream:
                    at_s = round(time.monotonic() - self._began, 1)
                    view.update(reading, self._story.observe(reading, at_s), at_s)
                    self._new_reading.set()
        raise _WorkerFailure("The worker stopped answering.")

    async def _play(self, broker: DemoBroker) -> None:
        traffic, story, sent, known = self._traffic, self._story, 0, 0
        # Few batches, since a reader of the embedded broker falls behind on many small ones.
        pace = Pace(traffic.rate, OUTCOME_DELAY_S, step_s=0.25)

        async def send(cases: History) -> None:
            nonlocal sent, known
            await play(broker.connection, broker.names, cases, pace)
            sent += len(cases)
            known += int((cases.action_was_correct != UNKNOWN).sum())

        await self._until(lambda status: True, "get ready")
        await send(traffic.cases)
        for encore in traffic.encores:
            if story.missing:
                await send(encore)
        await self._until(
            lambda status: (status.cases, status.outcomes) == (sent, known), "count all cases"
        )
        if traffic.drift_after is not None and story.missing:
            raise _WorkerFailure(f"These stages never came: {', '.join(story.missing)}.")

    async def _until(self, holds: Callable[[Status], bool], what: str) -> None:
        try:
            async with asyncio.timeout(_PATIENCE_S):
                while not (self._story.latest and holds(self._story.latest.status)):
                    self._new_reading.clear()
                    await self._new_reading.wait()
        except TimeoutError:
            raise _WorkerFailure(f"The worker did not {what} within {_PATIENCE_S} s.") from None


async def _outlive(worker: DemoWorker) -> None:
    raise _WorkerFailure(f"The worker ended with status {await worker.process.wait()}.")
