"""TLS and SASL: the settings, their checks, and what aiokafka is given."""

import ssl
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

from grounded_decision.errors import UserError
from worker.kafka.client.tokens import Tokens, load_provider

MAX_SECRET_BYTES = 64 * 1024
# OpenSSL's X509_V_ERR codes.
_WRONG_HOST = (62, 64)
_UNKNOWN_AUTHORITY = (2, 7, 18, 19, 20, 21)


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


def verify_as_kafka_does(context: ssl.SSLContext) -> None:
    """Python 3.13 began to demand optional extensions, which Strimzi's certificates lack."""
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT


def advise_on_trust(error: ssl.SSLCertVerificationError, option: str, ca: Path | None) -> str:
    if error.verify_code in _WRONG_HOST:
        return "Use a host name that the certificate lists."
    if error.verify_code not in _UNKNOWN_AUTHORITY:
        return "Have the certificate or its authority's issued anew, or check this machine's clock."
    return f"{option} {ca} lacks its authority." if ca else f"Give its authority in {option}."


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
    verify_as_kafka_does(context)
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
    # file.py:function or module:function
    token_provider: str | None = None

    def client_options(self) -> dict[str, Any]:
        if self.mechanism != "OAUTHBEARER":
            return {"sasl_plain_username": self.username, "sasl_plain_password": self.password}
        if self.token_provider is not None:
            source, hook = self.token_provider, load_provider(self.token_provider)
        else:
            source, hook = "--sasl-token-file", self._token_in_file
        return {"sasl_oauth_token_provider": Tokens(source, hook)}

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
