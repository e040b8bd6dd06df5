"""The read-only port: /metrics, /healthz and /readyz."""

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from grounded_decision.errors import UserError
from worker.metrics.collector import WorkerCollector
from worker.supervisor.children import Child


@asynccontextmanager
async def serving(host: str, port: int, children: Sequence[Child]) -> AsyncIterator[None]:
    """`children` may be filled in later. The worker is not ready while it is empty."""
    registry = CollectorRegistry()
    registry.register(WorkerCollector(children))

    async def metrics(request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(body=encode(registry), headers={"Content-Type": content_type})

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
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise UserError(
                f"Cannot listen on {host}:{port}: {cause}. Choose another --port or --host."
            ) from None
        yield
    finally:
        await runner.cleanup()


def _verdict(problems: list[str]) -> web.Response:
    return web.Response(status=503 if problems else 200, text="\n".join(problems or ["ok"]) + "\n")
