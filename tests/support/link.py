"""A network on 127.0.0.1 between workers and a broker, that can be silenced, slowed or cut."""

import asyncio
import contextlib
import itertools
import math
import threading
import time

from tests.support.broker import free_port

_CHUNK_BYTES = 2**16


class Link:
    """Give `listener` to the broker as properties, and `address` to its clients."""

    def __init__(self, beside=None):
        """`beside` is another link to the same listener."""
        self._port, self._broker_port = free_port(), beside._broker_port if beside else free_port()
        self.address = f"127.0.0.1:{self._port}"
        self.listener = {
            "listeners": f"LINK://127.0.0.1:{self._broker_port}",
            "advertised.listeners": f"LINK://{self.address}",
            "listener.security.protocol.map": "LINK:PLAINTEXT",
        }
        # In each direction, for all connections together. None is as fast as can be.
        self.bytes_per_s = None
        self._free_at = {"up": 0.0, "down": 0.0}
        self._silent_before = 0.0
        self._bytes_up, self._cuts, self._cut_at = 0, iter(()), math.inf
        self._connections = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._serving = self._loop.create_task(self._serve())
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._serving.cancel)
            self._thread.join()

    def silence_open_connections(self):
        """As when a firewall forgets them: nothing passes, and neither end is told."""
        self._silent_before = time.monotonic()

    def cut_after(self, sizes):
        """Closes a connection once each of these numbers of bytes has reached the broker."""
        self._bytes_up, self._cuts = 0, itertools.accumulate(sizes)
        self._cut_at = next(self._cuts)

    def _run(self):
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(asyncio.wait([self._serving]))

    async def _serve(self):
        with contextlib.closing(await asyncio.start_server(self._connect, "127.0.0.1", self._port)):
            await asyncio.Event().wait()

    async def _connect(self, from_client, to_client):
        opened_at = time.monotonic()
        # The loop holds tasks weakly, and nothing else holds a silent one.
        self._connections.add(task := asyncio.current_task())
        task.add_done_callback(self._connections.discard)
        with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(to_client):
            from_broker, to_broker = await asyncio.open_connection("127.0.0.1", self._broker_port)
            with contextlib.closing(to_broker):
                await asyncio.gather(
                    self._carry(from_client, to_broker, "up", opened_at),
                    self._carry(from_broker, to_client, "down", opened_at),
                )

    async def _carry(self, source, sink, direction, opened_at):
        while data := await source.read(_CHUNK_BYTES // 8 if self.bytes_per_s else _CHUNK_BYTES):
            if opened_at < self._silent_before:
                continue
            if rate := self.bytes_per_s:
                now = time.monotonic()
                self._free_at[direction] = max(self._free_at[direction], now) + len(data) / rate
                await asyncio.sleep(self._free_at[direction] - now)
            sink.write(data)
            await sink.drain()
            self._bytes_up += len(data) * (direction == "up")
            if self._bytes_up >= self._cut_at:
                self._cut_at = next(self._cuts, math.inf)
                raise ConnectionResetError
        if opened_at >= self._silent_before:
            sink.close()
