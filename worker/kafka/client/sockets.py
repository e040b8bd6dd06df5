"""aiokafka's connection to one broker, with what it lacks added.

aiokafka keeps a connection that has gone silent, and asks for its metadata over it for ever. It
ignores the lifetime of a SASL session, so the broker cuts the connection under a request, and not
every request is tried again. It also keeps the reason for a failed login to itself.
"""

import asyncio
import math
import time
import weakref
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any

from aiokafka import conn, errors
from aiokafka.protocol.admin import (
    CreateTopicsRequest,
    DeleteRecordsRequest,
    SaslAuthenticateRequest,
)
from aiokafka.protocol.group import JoinGroupRequest, SyncGroupRequest
from aiokafka.util import wait_for

# Short, so that one dead address in the list does not hide the others.
HANDSHAKE_TIMEOUT_S = 5
# The rest of a session is left for requests that wait behind a slow one.
_USABLE_SHARE = 0.8
_LAST_ANSWER_WITHIN_S = 30
# A connection is given up when it awaits an answer and no byte has moved for this long.
SILENT_AFTER_S = 8
# The broker answers these only when others have done their part; the request time-out bounds them.
_PATIENT = {
    request.API_KEY
    for request in (JoinGroupRequest, SyncGroupRequest, CreateTopicsRequest, DeleteRecordsRequest)
}
_open: "weakref.WeakSet[Socket]" = weakref.WeakSet()


class InBuffers:
    """A request whose body is encoded already. `request` gives its header and reads its answer."""

    request: Any
    buffers: list[bytes]


class Socket(conn.AIOKafkaConnection):  # type: ignore[misc]
    # How many could not be opened, in this process.
    failures = 0
    _retires_at = math.inf
    _closing: asyncio.TimerHandle | None = None
    _transport: asyncio.WriteTransport | None = None
    _listening: asyncio.TimerHandle | None = None
    _is_oauth = False

    async def connect(self) -> Any:
        try:
            async with asyncio.timeout(HANDSHAKE_TIMEOUT_S):
                reader, writer = await super().connect()
        except Exception:
            Socket.failures += 1
            raise
        self._transport = writer.transport
        _open.add(self)
        return reader, writer

    def connected(self) -> bool:
        """Asked before each request. After a no, the client forgets this one and opens another."""
        return time.monotonic() < self._retires_at and bool(super().connected())

    def send(self, request: Any, expect_response: bool = True) -> Any:
        if isinstance(request, InBuffers):
            answer = self._send_uncopied(request)
        else:
            answer = super().send(request, expect_response)
        if self._listening is None:
            self._listening = self._loop.call_later(1, self._listen, None, 0)
        return self._read_login(answer) if isinstance(request, SaslAuthenticateRequest) else answer

    def _send_uncopied(self, body: InBuffers) -> Any:
        if self._transport is None or self._transport.is_closing():
            raise errors.KafkaConnectionError(f"No connection to {self.host}:{self.port}")
        request, number = body.request.prepare(self._versions), self._next_correlation_id()
        header = request.build_request_header(number, self._client_id).encode()
        size = len(header) + sum(map(len, body.buffers))
        self._transport.writelines([size.to_bytes(4) + header, *body.buffers])
        self._requests.append((number, request, answer := self._loop.create_future()))
        return wait_for(answer, self._request_timeout)

    def authenticator_oauth(self) -> Any:
        self._is_oauth = True
        return super().authenticator_oauth()

    async def _read_login(self, answer: Awaitable[Any]) -> Any:
        response = await answer
        # RFC 7628 sends its refusal as a challenge, which aiokafka takes for a welcome.
        if self._is_oauth and response.sasl_auth_bytes:
            raise errors.SaslAuthenticationFailed
        if lifetime_s := getattr(response, "session_lifetime_ms", 0) / 1000:
            self._retires_at = time.monotonic() + _USABLE_SHARE * lifetime_s
            self._closing = asyncio.get_running_loop().call_later(
                lifetime_s + _LAST_ANSWER_WITHIN_S, self.close, conn.CloseReason.IDLE_DROP
            )
        return response

    def close(self, reason: Any = None, exc: BaseException | None = None) -> Any:
        for timer in filter(None, (self._closing, self._listening)):
            timer.cancel()
        transport, self._transport = self._transport, None
        if transport is not None and not transport.is_closing():
            # Closing would wait to send what is buffered, and under TLS for the broker's goodbye.
            transport.abort()
        return super().close(reason, exc)

    def _listen(self, before: object, silent_s: int) -> None:
        """Counts its own turns, so that a process that was busy or frozen blames no connection."""
        self._listening = None
        if not self._requests or self._transport is None:
            return
        now = self._last_action, len(self._reader._buffer), self._transport.get_write_buffer_size()
        is_patient = getattr(self._requests[0][1], "API_KEY", None) in _PATIENT
        silent_s = silent_s + 1 if now == before and not is_patient else 0
        self._listening = self._loop.call_later(1, self._listen, now, silent_s)
        if silent_s >= SILENT_AFTER_S:
            # Whatever silenced this one has most likely silenced the others to the same broker.
            for other in list(_open):
                if (other.host, other.port) == (self.host, self.port):
                    with suppress(RuntimeError):  # its loop has ended
                        other._loop.call_soon_threadsafe(other._close_if_silent)

    def _close_if_silent(self) -> None:
        if time.monotonic() - self._last_action > SILENT_AFTER_S:
            self.close(conn.CloseReason.CONNECTION_TIMEOUT, TimeoutError())


# aiokafka has no setting for this; each of its clients looks the class up by this name.
conn.AIOKafkaConnection = Socket
# At its own 64 KiB, a large answer would need many turns of the loop, each behind a batch's work.
conn.READER_LIMIT = 16 * 2**20
