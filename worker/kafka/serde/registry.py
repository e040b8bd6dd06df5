"""Records in a Schema Registry's framing: a zero byte, a schema id, then Avro or JSON."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from grounded_decision.errors import UserError
from grounded_decision.events import MAX_RECORD_BYTES
from worker.kafka.client.security import Tls, advise_on_trust, verify_as_kafka_does

if TYPE_CHECKING:
    from confluent_kafka.schema_registry import AsyncSchemaRegistryClient, Schema

# A batch waits this long, so a rebalance or SIGTERM does too. The look-up goes on behind it.
WAIT_S = 2
REQUEST_TIMEOUT_S = 5
_PREFIX_BYTES = 5
_PARALLEL_LOOK_UPS = 8
_HIGHEST_ID = 2**31 - 1
# By HTTP status and error code. The second is Apicurio's answer for a schema that it cannot parse.
_NO_SCHEMA = ((404, 40403), (400, 0))

# Gives the JSON, or raises ValueError with what is wrong.
Reader = Callable[[bytes], bytes]


class RegistryUnavailable(UserError):
    """Says nothing about the records. A command stops at this; a worker waits and tries again."""


@dataclass(frozen=True, kw_only=True)
class RegistryOptions:
    # One or more, separated by commas.
    url: str
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    tls: Tls = field(default_factory=Tls)


class Registry:
    """Use it in one event loop."""

    def __init__(self, options: RegistryOptions, wait_s: float = WAIT_S) -> None:
        self._options, self._wait_s = options, wait_s
        self._client = _new_client(options)
        # By prefix. A schema id never changes its meaning, so known ones need no registry.
        self._readers: dict[bytes, Reader] = {}
        # Only until their batch is done, as the id may be registered at any moment.
        self._unknown: dict[bytes, Reader] = {}
        self._look_up: asyncio.Task[RegistryUnavailable | None] | None = None

    async def to_json(
        self, values: list[bytes | None]
    ) -> tuple[list[bytes | None], dict[int, str]]:
        """Each record as JSON, and by position the cause for each that is bad.

        Records without the framing pass through, and a bad one stays as it was.
        """
        prefixes = {value[:_PREFIX_BYTES] for value in values if value and not value[0]}
        prefixes = {prefix for prefix in prefixes if len(prefix) == _PREFIX_BYTES}
        if not prefixes:
            return values, {}
        await self._fetch(prefixes)
        readers, self._unknown = self._unknown | self._readers, {}
        converted, faults = list(values), {}
        for position, value in enumerate(values):
            if value and (read := readers.get(value[:_PREFIX_BYTES])):
                if len(value) > MAX_RECORD_BYTES:
                    read = _refusing(
                        f"the record has {len(value)} bytes; the limit is {MAX_RECORD_BYTES}"
                    )
                try:
                    converted[position] = read(value[_PREFIX_BYTES:])
                except ValueError as error:
                    faults[position] = str(error)
        return converted, faults

    async def check(self) -> None:
        """Raises RegistryUnavailable unless the registry answers this user."""
        try:
            await self._client.get_schema_types()
        except Exception as error:
            raise self._unavailable(error) from None

    async def close(self) -> None:
        if self._look_up is not None:
            self._look_up.cancel()
        await self._client.aclose()

    async def _fetch(self, prefixes: set[bytes]) -> None:
        try:
            async with asyncio.timeout(self._wait_s):
                while missing := prefixes - self._readers.keys() - self._unknown.keys():
                    if self._look_up is None or self._look_up.done():
                        self._look_up = asyncio.create_task(self._look_up_all(missing))
                    if outage := await asyncio.shield(self._look_up):
                        raise outage
        except TimeoutError as error:
            raise self._unavailable(error) from None

    async def _look_up_all(self, prefixes: set[bytes]) -> RegistryUnavailable | None:
        """Returns its failure, since nobody may be waiting any more."""
        queue = iter(prefixes)
        turns = [self._look_up_each(queue) for _ in range(_PARALLEL_LOOK_UPS)]
        failure = next(filter(None, await asyncio.gather(*turns, return_exceptions=True)), None)
        return None if failure is None else self._unavailable(failure)

    async def _look_up_each(self, prefixes: Iterator[bytes]) -> None:
        for prefix in prefixes:
            number = int.from_bytes(prefix)
            unknown = _refusing(f"the registry gives no schema with id {number}")
            if number > _HIGHEST_ID:
                # The registry would answer as it does for a wrong address.
                self._unknown[prefix] = unknown
                continue
            try:
                schema = await self._client.get_schema(number)
            except Exception as error:
                # Only the registry's own word counts: a proxy in front of it says 404 too.
                said = getattr(error, "http_status_code", None), getattr(error, "error_code", None)
                if said not in _NO_SCHEMA:
                    raise
                self._unknown[prefix] = unknown
            else:
                self._readers[prefix] = await self._reader(number, schema)

    async def _reader(self, number: int, schema: "Schema") -> Reader:
        from worker.kafka.serde.avro import AvroReader

        if schema.schema_type == "JSON":
            return lambda payload: payload
        if schema.schema_type not in (None, "AVRO"):
            return _refusing(f"schema {number} is {schema.schema_type}; send Avro or JSON")
        schemas = await self._with_references(schema, set())
        try:
            return AvroReader(schemas)
        except Exception as error:
            return _refusing(f"schema {number} is not valid Avro: {error}")

    async def _with_references(self, schema: "Schema", seen: set[object]) -> list[str]:
        if not schema.schema_str:
            raise ValueError("the answer holds no schema")
        texts: list[str] = []
        for reference in schema.references or ():
            subject, version = str(reference.subject), reference.version or 0
            if (subject, version) not in seen:
                seen.add((subject, version))
                found = await self._client.get_version(subject, version, deleted=True)
                texts += await self._with_references(found.schema, seen)
        return [*texts, schema.schema_str]

    def _unavailable(self, error: BaseException) -> RegistryUnavailable:
        trouble = _trouble(error, self._options.tls)
        return RegistryUnavailable(f"The Schema Registry at {self._options.url} {trouble}")


@asynccontextmanager
async def open_registry(options: RegistryOptions | None) -> AsyncIterator[Registry | None]:
    """For a command, which can afford to wait longer than a worker."""
    registry = Registry(options, wait_s=2 * REQUEST_TIMEOUT_S) if options else None
    try:
        yield registry
    finally:
        if registry is not None:
            await registry.close()


def _new_client(options: RegistryOptions) -> "AsyncSchemaRegistryClient":
    # Slow to import, and most workers never need it.
    from confluent_kafka.schema_registry import AsyncSchemaRegistryClient

    tls = options.tls
    settings = {
        "url": options.url,
        "basic.auth.user.info": options.username and f"{options.username}:{options.password}",
        "ssl.ca.location": tls.ca and str(tls.ca),
        "ssl.certificate.location": tls.certificate and str(tls.certificate),
        "ssl.key.location": tls.key and str(tls.key),
        "ssl.key.password": tls.key_password,
        "timeout": REQUEST_TIMEOUT_S,
        "max.retries": 0,
    }
    client = AsyncSchemaRegistryClient({k: v for k, v in settings.items() if v is not None})
    # The client takes no context of ours.
    verify_as_kafka_does(client._rest_client.verify)
    return client


def _refusing(cause: str) -> Reader:
    def refuse(_: bytes) -> bytes:
        raise ValueError(cause)

    return refuse


def _trouble(error: BaseException, tls: Tls) -> str:
    """Never the error's own text, which can quote a request or a whole page."""
    status = getattr(error, "http_status_code", None)
    if status in (401, 403):
        return (
            f"refuses this user (HTTP {status}). Check --schema-registry-username, its password, "
            "and that it may read schemas."
        )
    if status is not None:
        return f"answers HTTP {status}. Check --schema-registry, and that the registry is up."
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, ssl.SSLCertVerificationError):
            advice = advise_on_trust(cause, "--schema-registry-ca", tls.ca)
            return f"is not trusted: {cause.verify_message.rstrip('.')}. {advice}"
        cause = cause.__cause__ or cause.__context__
    if isinstance(error, ValueError | TypeError | KeyError | AttributeError):
        return "does not answer as a registry does. Check --schema-registry."
    return "does not answer. Check --schema-registry, and that the registry is up."
