"""The entry point of a role's process."""

import asyncio
import gc
import signal
from contextlib import nullcontext, suppress
from typing import Any, BinaryIO, NoReturn

import faust
import msgspec
import uvloop

from worker.config import WorkerConfig
from worker.kafka.admin import permissions
from worker.kafka.client.reader import open_reader
from worker.kafka.serde.registry import Registry
from worker.logs import configure_logging
from worker.runtime.batch_loop import POLL_MS, BatchLoop
from worker.runtime.end_offsets import EndOffsets
from worker.runtime.processes import (
    Exit,
    RestartNeeded,
    exit_status,
    leave,
    pipe_to_parent,
    receive_orders,
)
from worker.runtime.role import Context, Role
from worker.topics.control import open_control_log
from worker.topics.cutoffs import open_cutoffs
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


def _send_report(batches: BatchLoop, pipe: BinaryIO) -> None:
    with suppress(BrokenPipeError):
        pipe.write(msgspec.json.encode(batches.report()) + b"\n")
        pipe.flush()


async def _keep_reporting(batches: BatchLoop, pipe: BinaryIO) -> None:
    while True:
        _send_report(batches, pipe)
        with suppress(TimeoutError):
            await asyncio.wait_for(batches.news.wait(), REPORT_EVERY_S)
        batches.news.clear()


async def _run_app(app: faust.App) -> None:
    await app.start()
    await app.wait_until_stopped()
    raise RestartNeeded(f"Faust stopped: {app.crash_reason!r}") from app.crash_reason


async def _serve(name: str, config: WorkerConfig, pipe: BinaryIO) -> NoReturn:
    loop, connection = asyncio.get_running_loop(), config.connection
    async with (
        open_control_log(connection, config.names.control) as control,
        connection.open(connection.admin()) as admin,
        open_reader(connection, POLL_MS) as reader,
        (
            open_cutoffs(connection, config.names.cutoffs) if name == "decide" else nullcontext()
        ) as cutoffs,
    ):
        end_offsets = EndOffsets(control, config.names.inputs(name))
        await end_offsets.confirm_control()
        registry = Registry(config.registry) if config.registry else None
        role = _role_type(name)(Context(config, control, end_offsets, admin, registry, cutoffs))
        batches, terminated = BatchLoop(role, reader), asyncio.Event()
        loop.add_signal_handler(signal.SIGTERM, terminated.set)
        # Batches make many short-lived objects and no cycles, so full collections only cost time.
        gc.freeze()
        gc.set_threshold(200_000, 10, 10)

        work = (
            terminated.wait(),
            _run_app(batches.app),
            end_offsets.keep_looking_up(),
            batches.watch(),
            _keep_reporting(batches, pipe),
            connection.watch_logins(),
            *([cutoffs.follow()] if cutoffs else []),
        )
        tasks: list[asyncio.Future[Any]] = [batches.failure, *map(asyncio.create_task, work)]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        error = next(filter(None, (task.exception() for task in done)), None)
        if error is not None:
            needed = grants_needed(config.names, [name], config.exactly_once)
            error = await permissions.sharpen(error, connection, needed)
        status = Exit.DONE if error is None else exit_status(error)
        ending = batches.stop() if error is None else batches.abandon()
        await asyncio.wait(
            [asyncio.ensure_future(ending)],
            timeout=_STOP_TIMEOUT_S if error is None else _ABANDON_TIMEOUT_S,
        )
        role.close()
        _send_report(batches, pipe)
        leave(status)


def main() -> None:
    pipe = pipe_to_parent()
    name, config = receive_orders()
    configure_logging(name, config.log_level, config.log_format)
    # Faust makes the loop of its consumer's thread through the policy.
    asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
    try:
        asyncio.run(_serve(name, config, pipe))
    except Exception as error:
        leave(exit_status(error))


if __name__ == "__main__":
    main()
