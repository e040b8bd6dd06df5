"""Counts the dead letters by cause, and writes them out."""

import re
from collections import Counter
from collections.abc import AsyncIterator
from typing import Any, BinaryIO

import msgspec

from grounded_decision.events import MAX_RECORD_BYTES
from worker.kafka.client.connection import Connection
from worker.kafka.client.reading import read_topic
from worker.kafka.serde.registry import Registry, RegistryOptions, open_registry
from worker.operator.dead_letters.letter import Letter, as_object, as_text, letter_of
from worker.operator.views import printable
from worker.topics.names import Names

_LISTED_AT_ONCE = 1000
_SHOWN = 20
# JSON may hold these as they are, but they steer a terminal or break an editor's line.
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029]")


async def list_letters(
    connection: Connection,
    names: Names,
    file: BinaryIO | None,
    *,
    since_ms: int | None,
    topic: str | None,
    registry_options: RegistryOptions | None,
) -> Counter[tuple[str, str]]:
    """Writes each letter to the file, if there is one, and counts them by topic and cause."""
    causes: Counter[tuple[str, str]] = Counter()
    async with open_registry(registry_options) as registry:
        async for records in _in_batches(connection, names, since_ms):
            letters = [
                letter for letter in map(letter_of, records) if topic in (None, letter.topic)
            ]
            causes.update((letter.topic, letter.cause or "") for letter in letters)
            if file is not None:
                await _add_decoded(letters, registry)
                lines = msgspec.json.Encoder().encode_lines(letters).decode()
                file.write(_UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", lines).encode())
    return causes


def summary(causes: Counter[tuple[str, str]]) -> list[str]:
    if not causes:
        return ["There are no dead letters."]
    lines = [
        printable(f"{count:>9,}  {topic}: {cause}")
        for (topic, cause), count in causes.most_common(_SHOWN)
    ]
    more = [f"{'':>9}  and {len(causes) - _SHOWN:,} more causes"] if len(causes) > _SHOWN else []
    return [*lines, *more, f"{causes.total():>9,}  in all"]


async def _in_batches(
    connection: Connection, names: Names, since_ms: int | None
) -> AsyncIterator[list[Any]]:
    records = []
    async for record in read_topic(connection, names.dead_letters, since_ms=since_ms):
        records.append(record)
        if len(records) == _LISTED_AT_ONCE or len(record.value or b"") > MAX_RECORD_BYTES:
            yield records
            records = []
    yield records


async def _add_decoded(letters: list[Letter], registry: Registry | None) -> None:
    if registry is not None:
        values, _ = await registry.to_json([letter.value_base64 for letter in letters])
        for letter, value in zip(letters, values, strict=True):
            if value != letter.value_base64:
                letter.decoded = as_object(as_text(value) or "") or letter.decoded
