"""The read-only port: /metrics, /healthz and /readyz."""

import asyncio
import os
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing

from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from grounded_decision.errors import UserError
from worker.metrics.collector import WorkerCollector
from worker.supervisor.children import Child

# Well below the usual limit of 1,024 open files, and above what is accepted at one go.
MAX_CONNECTIONS = 256
CONNECTION_LIFE_S = 10


@asynccontextmanager
async def serving(host: str, port: int, children: Sequence[Child]) -> AsyncIterator[None]:
    """`children` may be filled in later. The worker is not ready while it is empty."""
    registry = CollectorRegistry()
    registry.register(WorkerCollector(children))

    async def metrics(request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return _last(web.Response(body=encode(registry), headers={"Content-Type": content_type}))

    async def health(_: web.Request) -> web.Response:
        stalled = [child.role for child in children if child.report.stalled]
        return _verdict([f"{role}: input is waiting and nothing moves" for role in stalled])

    async def readiness(_: web.Request) -> web.Response:
        reports = [child.report for child in children]
        waiting = [f"{report.role}: {report.not_ready}" for report in reports if report.not_ready]
        return _verdict(waiting if children else ["setting up"])

    app = web.Application()
    app.add_routes(
        [web.get("/metrics", metrics), web.get("/healthz", health), web.get("/readyz", readiness)]
    )
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        with closing(await _listen(runner, host, port)):
            yield
    finally:
        await runner.cleanup()


async def _listen(runner: web.AppRunner, host: str, port: int) -> asyncio.Server:
    """A new connection ousts the oldest, so idle ones can neither pile up nor shut a probe out."""
    loop = asyncio.get_running_loop()
    newest: deque[web.RequestHandler] = deque()

    def drop(connection: web.RequestHandler) -> None:
        if connection.transport is not None:
            connection.transport.abort()

    def accept() -> web.RequestHandler:
        assert runner.server is not None
        if len(newest) == MAX_CONNECTIONS:
            drop(newest.popleft())
        newest.append(connection := runner.server())
        loop.call_later(CONNECTION_LIFE_S, drop, connection)
        return connection

    try:
        return await loop.create_server(accept, host, port)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise UserError(
            f"Cannot listen on {host}:{port}: {cause}. Choose another --port or --host."
        ) from None


def _last(response: web.Response) -> web.Response:
    """A connection that was kept for the next request could reach its end in the middle of it."""
    response.force_close()
    return response


def _verdict(problems: list[str]) -> web.Response:
    text = "\n".join(problems or ["ok"]) + "\n"
    return _last(web.Response(status=503 if problems else 200, text=text))
