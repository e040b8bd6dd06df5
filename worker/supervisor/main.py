"""Sets up, starts the roles, and stops them all when told to or when one cannot go on."""

import asyncio
import logging
import signal
from contextlib import aclosing
from datetime import timedelta

from grounded_decision.durations import format_duration
from worker.config import WorkerConfig
from worker.supervisor.children import Child
from worker.supervisor.http import serving
from worker.supervisor.publisher import Publisher
from worker.supervisor.setup import set_up
from worker.supervisor.start_checks import Setup

log = logging.getLogger(__name__)


async def supervise(config: WorkerConfig, setup: Setup, host: str, port: int) -> None:
    children: list[Child] = []
    news, told_to_stop = asyncio.Event(), asyncio.Event()
    async with serving(host, port, children):
        config = await set_up(config, setup)
        _say_what_repair_needs(setup)
        log.info("Metrics are at http://%s:%d/metrics", host, port)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, told_to_stop.set)

        async with aclosing(Publisher(config, children)) as publisher:
            children += [Child(role, config, news.set) for role in setup.roles]
            roles = [asyncio.create_task(child.keep_running()) for child in children]
            others = [
                asyncio.create_task(publisher.keep_publishing(news)),
                asyncio.create_task(told_to_stop.wait()),
            ]
            done, _ = await asyncio.wait([*roles, *others], return_when=asyncio.FIRST_COMPLETED)
            log.info("Stopping.")
            for task in others:
                task.cancel()
            for child in children:
                child.stop()
            await asyncio.gather(*roles, return_exceptions=True)
            await publisher.publish()
            for task in done:
                task.result()


def _say_what_repair_needs(setup: Setup) -> None:
    settings = setup.settings
    if "monitor" in setup.roles and settings.relearn and settings.alarm_holds():
        window = format_duration(timedelta(milliseconds=settings.outcome_window_ms))
        log.info(
            "After an alarm, repair takes at least one outcome window (%s), "
            "and needs outcomes for held cases too.",
            window,
        )
