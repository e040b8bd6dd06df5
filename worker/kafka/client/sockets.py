"""aiokafka's connection to one broker, with what a secured cluster needs added.

aiokafka ignores the lifetime of a SASL session, so the broker cuts the connection under a request,
and not every request is tried again. It also keeps the reason for a failed login to itself.
"""

import asyncio
import math
import time
from collections.abc import Awaitable
from typing import Any

from aiokafka import conn, errors
from aiokafka.protocol.admin import SaslAuthenticateRequest

# Short, so that one dead address in the list does not hide the others.
HANDSHAKE_TIMEOUT_S = 5
# The rest of a session is left for requests that wait behind a slow one.
_USABLE_SHARE = 0.8
_LAST_ANSWER_WITHIN_S = 30


class Socket(conn.AIOKafkaConnection):  # type: ignore[misc]
    # How many could not be opened, in this process.
    failures = 0
    _retires_at = math.inf
    _closing: asyncio.TimerHandle | None = None
    _encrypted: asyncio.WriteTransport | None = None
    _is_oauth = False

    async def connect(self) -> Any:
        try:
            async with asyncio.timeout(HANDSHAKE_TIMEOUT_S):
                reader, writer = await super().connect()
        except Exception:
            Socket.failures += 1
            raise
        if writer.get_extra_info("sslcontext"):
            self._encrypted = writer.transport
        return reader, writer

    def connected(self) -> bool:
        """Asked before each request. After a no, the client forgets this one and opens another."""
        return time.monotonic() < self._retires_at and bool(super().connected())

    def send(self, request: Any, expect_response: bool = True) -> Any:
        answer = super().send(request, expect_response)
        return self._read_login(answer) if isinstance(request, SaslAuthenticateRequest) else answer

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
        if self._closing is not None:
            self._closing.cancel()
        encrypted, self._encrypted = self._encrypted, None
        if encrypted is not None and not encrypted.is_closing():
            # TLS would wait for a goodbye, which the broker sends only after a fetch's long poll.
            encrypted.abort()
        return super().close(reason, exc)


# aiokafka has no setting for this; each of its clients looks the class up by this name.
conn.AIOKafkaConnection = Socket
