"""TLS and SASL: the settings, their checks, and what aiokafka is given."""

import asyncio
import inspect
import pkgutil
import ssl
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import AuthenticationFailedError

from grounded_decision.errors import UserError

MAX_SECRET_BYTES = 64 * 1024


class NoTokenError(AuthenticationFailedError):  # type: ignore[misc]
    """A Kafka error, because any other would end aiokafka's background tasks in silence."""


def read_secret(path: Path) -> str:
    """The file's text, without the line end that an editor adds."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_SECRET_BYTES + 1)
        secret = content.decode("utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise UserError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError("is not UTF-8 text") from None
    if len(content) > MAX_SECRET_BYTES:
        raise UserError(f"is larger than {MAX_SECRET_BYTES} bytes")
    if not secret:
        raise UserError("is empty")
    return secret


@dataclass(frozen=True, kw_only=True)
class Tls:
    """The server's certificate and host name are always verified."""

    # None trusts the system's authorities.
    ca: Path | None = None
    certificate: Path | None = None
    # None if the certificate's file holds the key too.
    key: Path | None = None
    key_password: str | None = field(default=None, repr=False)

    def context(self) -> ssl.SSLContext:
        return _context(self)


@cache
def _context(tls: Tls) -> ssl.SSLContext:
    for path in filter(None, (tls.ca, tls.certificate, tls.key)):
        try:
            path.open("rb").close()
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        context = ssl.create_default_context(cafile=tls.ca)
    except ssl.SSLError:
        raise UserError(f"{tls.ca} holds no certificate in PEM form.") from None
    if tls.certificate is None:
        return context
    key = tls.key or tls.certificate

    def no_password() -> NoReturn:
        # OpenSSL would ask on the terminal, and a service would wait there for ever.
        raise UserError(f"The key in {key} is encrypted, and no password was given for it.")

    try:
        context.load_cert_chain(tls.certificate, tls.key, tls.key_password or no_password)
    except ssl.SSLError as error:
        if error.reason == "KEY_VALUES_MISMATCH":
            raise UserError(f"The key in {key} does not belong to {tls.certificate}.") from None
        raise UserError(
            f"Cannot load the certificate in {tls.certificate} with the key in {key}. Both must "
            f"be in PEM form{', and the password must be right' if tls.key_password else ''}."
        ) from None
    return context


@dataclass(frozen=True, kw_only=True)
class Sasl:
    # As Kafka spells it: PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER.
    mechanism: str
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    token_file: Path | None = None
    # module:function
    token_provider: str | None = None

    def client_options(self) -> dict[str, Any]:
        if self.mechanism != "OAUTHBEARER":
            return {"sasl_plain_username": self.username, "sasl_plain_password": self.password}
        if self.token_provider is not None:
            source, hook = self.token_provider, _load_hook(self.token_provider)
        else:
            source, hook = "--sasl-token-file", self._token_in_file
        return {"sasl_oauth_token_provider": _Tokens(source, hook)}

    def _token_in_file(self) -> str:
        assert self.token_file is not None
        return read_secret(self.token_file)


def client_security(tls: Tls | None, sasl: Sasl | None) -> dict[str, Any]:
    options: dict[str, Any] = {
        "security_protocol": ("SASL_" if sasl else "") + ("SSL" if tls else "PLAINTEXT"),
        "ssl_context": tls and tls.context(),
    }
    return (
        options | {"sasl_mechanism": sasl.mechanism, **sasl.client_options()} if sasl else options
    )


def _load_hook(name: str) -> Callable[[], Any]:
    try:
        hook: Callable[[], Any] = pkgutil.resolve_name(name)
    except ValueError:
        raise UserError("Write --sasl-token-provider as module:function.") from None
    except Exception as error:
        detail = error if isinstance(error, ImportError | AttributeError) else type(error).__name__
        raise UserError(
            f"Cannot load --sasl-token-provider: {detail}. "
            "Its module must be installed, or on PYTHONPATH."
        ) from None
    if not callable(hook):
        raise UserError(f"--sasl-token-provider {name} is not a function. Write module:function.")
    return hook


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """Asks anew for each connection, so an expired session is followed by a fresh token."""

    def __init__(self, source: str, hook: Callable[[], Any]) -> None:
        self._source, self._hook = source, hook

    async def token(self) -> str:
        try:
            token = await asyncio.to_thread(self._hook)
            if inspect.isawaitable(token):
                token = await token
        except UserError as error:
            raise NoTokenError(f"{self._source} {error}") from None
        except Exception as error:
            # Only its type: the text of a failed request for a token can hold a client secret.
            raise NoTokenError(f"{self._source} raised {type(error).__name__}") from None
        if not (isinstance(token, str) and token.strip()):
            raise NoTokenError(f"{self._source} must return the token alone, as a str")
        return token.strip()
