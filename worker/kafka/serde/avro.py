"""Avro records as the JSON events that they stand for."""

import io
import math
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import fastavro
import msgspec
from fastavro.read import LOGICAL_READERS

from grounded_decision.cases.table import EVIDENCE_FIELDS
from grounded_decision.events import MAX_NESTING

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_AS_THEY_ARE = frozenset({str, int, bool, type(None)})
_NEVER_READ = frozenset({dict, list, tuple, bytes})
_encode = msgspec.json.Encoder(decimal_format="number", enc_hook=lambda _: {}).encode


class AvroReader:
    def __init__(self, schemas: Sequence[str]) -> None:
        """The last of `schemas` is the writer's; each comes after those that it refers to."""
        named: dict[str, Any] = {}
        for text in schemas:
            self._schema = fastavro.parse_schema(msgspec.json.decode(text), named)

    def __call__(self, payload: bytes) -> tuple[bytes | None, str | None]:
        """The event if the bytes can be read, and what is wrong with them."""
        stream = io.BytesIO(payload)
        try:
            datum = fastavro.schemaless_reader(stream, self._schema)
        except RecursionError:
            return None, f"the record is nested more than {MAX_NESTING} levels deep"
        except Exception:
            # Wrong bytes fail in many ways, and some of the messages quote them.
            return None, "the bytes do not fit their Avro schema"
        if stream.tell() != len(payload):
            return None, "the record is longer than its Avro schema allows"
        if type(datum) is not dict:
            return None, "the Avro value is not a record"
        event, fault = _flat(datum), None
        if type(evidence := datum.get("evidence")) is dict:
            flat = event["evidence"] = _flat(evidence)
            if flat != evidence:
                fault = _not_a_number(evidence)
        return _encode(event), fault


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value if type(value) in _AS_THEY_ARE else _scalar(value)
        for name, value in record.items()
    }


def _scalar(value: Any) -> Any:
    if type(value) is float:
        # JSON has no NaN, and null would pass for a field that was left out.
        return value if math.isfinite(value) else str(value)
    # No event has such a field, so only its being of the wrong type matters.
    return {} if type(value) in _NEVER_READ else value


def _not_a_number(evidence: dict[str, Any]) -> str | None:
    for name in EVIDENCE_FIELDS:
        if type(value := evidence.get(name)) is float and not math.isfinite(value):
            return f"`evidence.{name}` is NaN or infinite"
    return None


def _from_nanoseconds(data: int, *_: object) -> datetime:
    return _EPOCH + timedelta(microseconds=data // 1000)


def _or_as_stored(reader: Callable[..., Any]) -> Callable[..., Any]:
    """A field that is ignored must not fail its record, as a date past the year 9999 would."""

    def read(data: Any, *schemas: Any) -> Any:
        try:
            return reader(data, *schemas)
        except (ArithmeticError, ValueError):
            return data

    return read


# A case id stays as it was spelt, or it would not match its outcome.
LOGICAL_READERS.pop("string-uuid", None)
LOGICAL_READERS.update(
    {name: _or_as_stored(reader) for name, reader in LOGICAL_READERS.items()}
    | dict.fromkeys(("long-timestamp-nanos", "long-local-timestamp-nanos"), _from_nanoseconds)
)
