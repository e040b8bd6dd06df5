"""The entry point of a role's process."""

import asyncio
import gc
import signal
import sys
from contextlib import suppress
from typing import Any, NoReturn

import msgspec
import uvloop

from worker.config import WorkerConfig
from worker.kafka.admin import permissions
from worker.kafka.client.private_aiokafka import speed_up_this_process
from worker.kafka.serde.registry import Registry
from worker.logs import configure_logging
from worker.runtime.batch_loop import Stage
from worker.runtime.end_offsets import Soundings
from worker.runtime.processes import Exit, RestartNeeded, exit_status, leave, receive_orders
from worker.runtime.role import Context, Role
from worker.topics.control import open_control_log
from worker.topics.requirements import grants_needed
from worker.topics.status import REPORT_EVERY_S

_STOP_TIMEOUT_S = 15
_ABANDON_TIMEOUT_S = 3


def _role_type(name: str) -> type[Role]:
    if name == "decide":
        from worker.decide.role import DecideRole

        return DecideRole
    if name == "join":
        from worker.join.role import JoinRole

        return JoinRole
    from worker.monitor.role import MonitorRole

    return MonitorRole


def _send_report(stage: Stage) -> None:
    with suppress(BrokenPipeError):
        sys.stdout.buffer.write(msgspec.json.encode(stage.report()) + b"\n")
        sys.stdout.buffer.flush()


async def _keep_reporting(stage: Stage) -> None:
    while True:
        _send_report(stage)
        with suppress(TimeoutError):
            await asyncio.wait_for(stage.news.wait(), REPORT_EVERY_S)
        stage.news.clear()


async def _run_app(stage: Stage) -> None:
    await stage.app.start()
    await stage.app.wait_until_stopped()
    raise RestartNeeded(f"Faust stopped: {stage.app.crash_reason!r}") from stage.app.crash_reason


async def _serve(name: str, config: WorkerConfig) -> NoReturn:
    loop, connection = asyncio.get_running_loop(), config.connection
    async with (
        open_control_log(connection, config.names.control) as control,
        connection.open(connection.admin()) as admin,
    ):
        soundings = Soundings(control, config.names.inputs(name))
        await soundings.confirm_control()
        registry = Registry(config.registry) if config.registry else None
        role = _role_type(name)(Context(config, control, soundings, admin, registry))
        stage, terminated = Stage(role), asyncio.Event()
        loop.add_signal_handler(signal.SIGTERM, terminated.set)
        # Batches make many short-lived objects and no cycles, so full collections only cost time.
        gc.freeze()
        gc.set_threshold(200_000, 10, 10)

        work = (
            terminated.wait(),
            _run_app(stage),
            soundings.keep_taking(),
            _keep_reporting(stage),
            connection.watch_logins(),
        )
        tasks: list[asyncio.Future[Any]] = [stage.failure, *map(asyncio.create_task, work)]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        error = next(filter(None, (task.exception() for task in done)), None)
        if error is not None:
            needed = grants_needed(config.names, [name], config.exactly_once)
            error = await permissions.sharpen(error, connection, needed)
        status = Exit.DONE if error is None else exit_status(error)
        ending = stage.stop() if error is None else stage.abandon()
        await asyncio.wait(
            [asyncio.ensure_future(ending)],
            timeout=_STOP_TIMEOUT_S if error is None else _ABANDON_TIMEOUT_S,
        )
        role.close()
        _send_report(stage)
        leave(status)


def main() -> None:
    name, config = receive_orders()
    configure_logging(name, config.log_level, config.log_format)
    speed_up_this_process()
    # The consumer's thread would otherwise wait 5 ms for its turn at each fetch.
    sys.setswitchinterval(0.001)
    # Faust makes that thread's loop through the policy.
    asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
    try:
        asyncio.run(_serve(name, config))
    except Exception as error:
        leave(exit_status(error))


if __name__ == "__main__":
    main()
