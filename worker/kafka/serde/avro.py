"""Avro records as the JSON events that they stand for."""

import io
import json
import math
import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import fastavro
import msgspec
from fastavro.read import LOGICAL_READERS
from fastavro.schema import SchemaParseException

from grounded_decision.cases.spelling import spell
from grounded_decision.events import MAX_NESTING, MAX_RECORD_BYTES, MAX_TEXT_CHARACTERS

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_AS_THEY_ARE = frozenset({int, bool, type(None)})
# Stands for a flawed value. It is of the wrong type for any field that is read.
_FLAWED: dict[str, Any] = {}
_encode = msgspec.json.Encoder(decimal_format="number", enc_hook=lambda _: _FLAWED).encode


class AvroReader:
    def __init__(self, schemas: Sequence[str]) -> None:
        """The last of `schemas` is the writer's; each comes after those that it refers to."""
        named: dict[str, Any] = {}
        for number, text in enumerate(schemas):
            # fastavro keeps referenced types only on a record. One of one field adds no bytes.
            value = {"name": "value", "type": json.loads(text, object_hook=_for_reading)}
            wrapper = {"type": "record", "name": f"_Wrapper{number}", "fields": [value]}
            self._schema = fastavro.parse_schema(wrapper, named)

    def __call__(self, payload: bytes) -> bytes:
        """Raises ValueError with what is wrong."""
        stream = io.BytesIO(payload)
        try:
            wrapper: Any = fastavro.schemaless_reader(
                stream, self._schema, handle_unicode_errors="surrogateescape"
            )
            datum = wrapper["value"]
            text = _encode(_as_json(datum, True))
        except RecursionError:
            raise ValueError(f"the record is nested more than {MAX_NESTING} levels deep") from None
        except Exception:
            # Wrong bytes fail in many ways, and some of the messages quote them.
            raise ValueError("the bytes do not fit their Avro schema") from None
        if stream.tell() != len(payload):
            raise ValueError("the record is longer than its Avro schema allows")
        # JSON is wordier, and a long array that nobody reads must not push it over the limit.
        return text if len(text) <= MAX_RECORD_BYTES else _encode(_as_json(datum, False))


def _for_reading(part: dict[str, Any]) -> dict[str, Any]:
    """Without what reading has no use for, since fastavro refuses flaws there that Java lets by."""
    for unused in ("default", "aliases"):
        part.pop(unused, None)
    if part.get("logicalType") == "decimal":
        try:
            fastavro.parse_schema(part)
        except SchemaParseException:
            # As the specification says of an invalid logical type.
            del part["logicalType"]
    return part


def _as_json(value: Any, with_arrays: bool) -> Any:
    kind = type(value)
    if kind is dict:
        return {
            name: each if type(each) in _AS_THEY_ARE else _as_json(each, with_arrays)
            for name, each in value.items()
            if name.isascii() or _is_text(name)
        }
    if kind is float:
        # JSON has no NaN, and null would pass for a field that was left out.
        return value if math.isfinite(value) else str(value)
    if kind is str:
        return value if value.isascii() or _is_text(value) else _FLAWED
    if kind is list:
        return [_as_json(each, True) for each in value] if with_arrays else _FLAWED
    if kind is bytes:
        return spell(value) if len(value) <= MAX_TEXT_CHARACTERS else _FLAWED
    return value


def _is_text(text: str) -> bool:
    return not re.search("[\udc80-\udcff]", text)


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
