"""`grounded-decision run` as the demo's child. It ends when the demo does, however that ends."""

import asyncio
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from grounded_decision.policy.policy import Policy
from worker.demo.brokers import DemoBroker

_STOP_TIMEOUT_S = 5
_LOG_LINES = 60


@dataclass(frozen=True)
class DemoWorker:
    process: asyncio.subprocess.Process
    url: str
    log_file: Path

    @property
    def log(self) -> str:
        return "\n".join(self.log_file.read_text(errors="replace").splitlines()[-_LOG_LINES:])


@asynccontextmanager
async def running_worker(
    broker: DemoBroker, policy: Policy, time_scales: Mapping[str, str]
) -> AsyncIterator[DemoWorker]:
    with (
        tempfile.TemporaryDirectory(prefix="grounded-decision-demo-") as scratch,
        tempfile.NamedTemporaryFile(dir=scratch) as log,
    ):
        params, port = Path(scratch, "params.json"), _free_port()
        policy.save(params)
        options = {
            "broker": broker.connection.broker,
            "app": broker.names.app,
            **{f"{role}-topic": topic for role, topic in broker.names.user_topics.items()},
            "params": params,
            **time_scales,
            "data-dir": Path(scratch, "data"),
            "port": port,
        }
        arguments = ["run", *(f"--{name}={value}" for name, value in options.items())]
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "worker.cli.tethered"),
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=_without_options(),
            # Out of the terminal's reach, so that the demo decides the order of stopping.
            start_new_session=True,
        )
        try:
            assert process.stdin is not None
            process.stdin.write(pickle.dumps([*arguments, *broker.options]))
            yield DemoWorker(process, f"http://127.0.0.1:{port}", Path(log.name))
        finally:
            await _stop(process)


def _without_options() -> dict[str, str]:
    """Variables meant for a real deployment must not reach this worker, misspelt or not."""
    return {
        name: value for name, value in os.environ.items() if not name.upper().startswith("GROUNDED")
    }


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port: int = listener.getsockname()[1]
        return port


async def _stop(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError, TimeoutError):
        process.terminate()
        await asyncio.wait_for(process.wait(), _STOP_TIMEOUT_S)
    # macOS refuses to signal a group that has only zombies left.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    await process.wait()
