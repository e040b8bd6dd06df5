"""The options of the commands that talk to Kafka or to a Schema Registry."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal
from urllib.parse import urlsplit

from cyclopts import Group, Parameter, Token

from grounded_decision.errors import UserError
from worker.cli.config import PREFIX
from worker.topics.names import DEFAULT_APP, Names

if TYPE_CHECKING:
    from worker.kafka.client.connection import Connection
    from worker.kafka.client.security import Sasl, Tls
    from worker.kafka.serde.registry import RegistryOptions

KAFKA = Parameter(group=Group.create_ordered("Kafka"))
SECURITY = Parameter(group=Group.create_ordered("TLS and SASL"))
REGISTRY = Parameter(group=Group.create_ordered("Schema Registry"))


class _Typed(str):
    """A secret from the command line. Refused later, since cyclopts would quote it."""


def _secret_token(_hint: object, tokens: Sequence[Token]) -> str:
    return _Typed() if tokens[0].source == "cli" else str(tokens[0].value)


# An option only so that it can come from the environment or from --config.
Secret = Annotated[
    str | None, Parameter(show=False, converter=_secret_token, allow_leading_hyphen=True)
]
Mechanism = Literal["plain", "scram-sha-256", "scram-sha-512", "oauthbearer"]


def _lower_case(_hint: object, tokens: Sequence[Token]) -> str:
    return tokens[0].value.lower()


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class KafkaOptions:
    broker: Annotated[str, KAFKA]
    """The brokers' addresses as host:port, separated by commas."""

    app: Annotated[str, KAFKA] = DEFAULT_APP
    """The deployment's name, which prefixes its consumer groups and internal topics."""

    tls: Annotated[bool | None, SECURITY] = None
    """Encrypt, and verify the brokers. On whenever another TLS or SASL option is given."""

    tls_ca: Annotated[Path | None, SECURITY] = None
    """The authorities to trust, in PEM form. Default: the system's."""

    tls_cert: Annotated[Path | None, SECURITY] = None
    """This client's certificate, for mutual TLS."""

    tls_key: Annotated[Path | None, SECURITY] = None
    """Its key, if that is in a file of its own."""

    tls_key_password_file: Annotated[Path | None, SECURITY] = None
    """Holds the key's password. Or set GROUNDED_DECISION_TLS_KEY_PASSWORD."""

    tls_key_password: Secret = field(default=None, repr=False)

    sasl_mechanism: Annotated[Mechanism | None, SECURITY, Parameter(converter=_lower_case)] = None
    """How to log in."""

    sasl_username: Annotated[str | None, SECURITY] = None
    """For plain and scram."""

    sasl_password_file: Annotated[Path | None, SECURITY] = None
    """Holds the password. Or set GROUNDED_DECISION_SASL_PASSWORD."""

    sasl_password: Secret = field(default=None, repr=False)

    sasl_token_file: Annotated[Path | None, SECURITY] = None
    """For oauthbearer: holds the token, and is read again for each connection."""

    sasl_token_provider: Annotated[str | None, SECURITY, Parameter(metavar="FILE:FUNCTION")] = None
    """For oauthbearer: a function in a .py file or a module, which returns a token."""

    def connection(self) -> "Connection":
        from worker.kafka.client.connection import Connection

        sasl = self._sasl()
        connection = Connection(self.broker, self.app, self._tls(sasl is not None), sasl)
        connection.client_options()
        return connection

    def names(self) -> Names:
        return Names(self.app)

    def _tls(self, logs_in: bool) -> "Tls | None":
        from worker.kafka.client.security import Tls

        password = _secret("tls-key-password", self.tls_key_password, self.tls_key_password_file)
        tls = _checked_tls("tls", self.tls_ca, self.tls_cert, self.tls_key, password)
        if self.tls is False:
            if tls != Tls():
                raise UserError("--no-tls contradicts the other --tls options. Leave one out.")
            return None
        return tls if self.tls or logs_in or tls != Tls() else None

    def _sasl(self) -> "Sasl | None":
        from worker.kafka.client.security import Sasl

        password = _secret("sasl-password", self.sasl_password, self.sasl_password_file)
        login = [self.sasl_username, password]
        tokens = [self.sasl_token_file, self.sasl_token_provider]
        mechanisms = "plain, scram-sha-256, scram-sha-512 or oauthbearer"
        match self.sasl_mechanism:
            case None if any(login + tokens):
                raise UserError(f"Give --sasl-mechanism too: {mechanisms}.")
            case None:
                return None
            case "oauthbearer":
                if any(login) or all(tokens) or not any(tokens):
                    raise UserError(
                        "oauthbearer takes either --sasl-token-file or --sasl-token-provider, "
                        "and no user name or password."
                    )
            case "plain" | "scram-sha-256" | "scram-sha-512":
                if any(tokens) or not all(login):
                    raise UserError(
                        f"{self.sasl_mechanism} takes --sasl-username and a password, from "
                        f"{_sources('sasl-password')}, and no token."
                    )
            case _:
                raise UserError(f"--sasl-mechanism must be {mechanisms}.")
        return Sasl(
            mechanism=self.sasl_mechanism.upper(),
            username=self.sasl_username,
            password=password,
            token_file=self.sasl_token_file,
            token_provider=self.sasl_token_provider or None,
        )


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class SchemaRegistryOptions:
    schema_registry: Annotated[str | None, REGISTRY, Parameter(metavar="URL")] = None
    """Read Avro and JSON Schema records through this registry. Separate several by commas."""

    schema_registry_username: Annotated[str | None, REGISTRY] = None
    """The user or API key, for basic authentication."""

    schema_registry_password_file: Annotated[Path | None, REGISTRY] = None
    """Holds the password. Or set GROUNDED_DECISION_SCHEMA_REGISTRY_PASSWORD."""

    schema_registry_password: Secret = field(default=None, repr=False)

    schema_registry_ca: Annotated[Path | None, REGISTRY] = None
    """The authorities to trust, in PEM form. Default: the public ones."""

    schema_registry_cert: Annotated[Path | None, REGISTRY] = None
    """This client's certificate, for mutual TLS."""

    schema_registry_key: Annotated[Path | None, REGISTRY] = None
    """Its key, if that is in a file of its own."""

    schema_registry_key_password_file: Annotated[Path | None, REGISTRY] = None
    """Holds the key's password. Or set GROUNDED_DECISION_SCHEMA_REGISTRY_KEY_PASSWORD."""

    schema_registry_key_password: Secret = field(default=None, repr=False)

    def options(self) -> "RegistryOptions | None":
        if self == SchemaRegistryOptions():
            return None
        from worker.kafka.serde.registry import RegistryOptions

        password = _secret(
            "schema-registry-password",
            self.schema_registry_password,
            self.schema_registry_password_file,
        )
        key_password = _secret(
            "schema-registry-key-password",
            self.schema_registry_key_password,
            self.schema_registry_key_password_file,
        )
        files = self.schema_registry_ca, self.schema_registry_cert, self.schema_registry_key
        tls = _checked_tls("schema-registry", *files, key_password)
        if not self.schema_registry:
            if any((*files, self.schema_registry_username, password)):
                raise UserError("Give the registry's address too, as --schema-registry URL.")
            return None
        if bool(self.schema_registry_username) != bool(password):
            raise UserError(
                "--schema-registry-username goes with a password, from "
                f"{_sources('schema-registry-password')}."
            )
        return RegistryOptions(
            url=",".join(map(_checked_url, self.schema_registry.split(","))),
            username=self.schema_registry_username or None,
            password=password,
            tls=tls,
        )


def _sources(option: str) -> str:
    return f"{PREFIX}{option.upper().replace('-', '_')} or --{option}-file"


def _secret(option: str, value: str | None, file: Path | None) -> str | None:
    from worker.kafka.client.security import read_secret

    if isinstance(value, _Typed):
        raise UserError(
            f"--{option} would show the secret in the process list. Use {_sources(option)}."
        )
    if file is None:
        return value or None
    if value:
        raise UserError(f"Give {_sources(option)}, not both.")
    try:
        return read_secret(file)
    except UserError as error:
        # Not by its path, which may be the secret itself, given by mistake.
        raise UserError(f"--{option}-file {error}.") from None


def _checked_tls(
    prefix: str, ca: Path | None, certificate: Path | None, key: Path | None, password: str | None
) -> "Tls":
    from worker.kafka.client.security import Tls

    if certificate is None and (key or password):
        raise UserError(f"A key needs its certificate: give --{prefix}-cert too.")
    tls = Tls(ca=ca, certificate=certificate, key=key, key_password=password)
    if ca or certificate:
        tls.context()
    return tls


def _checked_url(url: str) -> str:
    if "@" in url:
        raise UserError(
            "--schema-registry must not hold a user or password. "
            f"Use --schema-registry-username, and {_sources('schema-registry-password')}."
        )
    try:
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.geturl()
    except ValueError:
        pass
    raise UserError(f"--schema-registry has {url!r}, which is no URL like https://registry:8081.")
