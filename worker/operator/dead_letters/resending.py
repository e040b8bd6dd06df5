"""Checks mended dead letters as the worker would, and sends them again."""

import asyncio
from collections import Counter
from pathlib import Path
from typing import Any

import msgspec
from aiokafka.errors import KafkaError

from grounded_decision.errors import UserError
from grounded_decision.events import name_format
from worker.kafka.client.connection import Connection
from worker.kafka.client.failures import as_user_error
from worker.kafka.serde.registry import RegistryOptions, open_registry
from worker.operator.dead_letters.letter import CUTS, Letter, record_of
from worker.operator.views import printable
from worker.topics.control import read_control
from worker.topics.inputs import read_inputs
from worker.topics.names import Names

MAX_FILE_BYTES = 2**30
_SHOWN = 20


async def resend(
    connection: Connection, names: Names, path: Path, registry_options: RegistryOptions | None
) -> Counter[str]:
    """Sends every letter of the file, or none if any is bad. Returns the counts by topic."""
    letters, problems = _read(path)
    control = await read_control(connection, names)
    names = names.as_logged(control.topics)
    for number, letter in letters.items():
        if problem := _unsendable(letter, names):
            problems[number] = problem
    async with (
        open_registry(registry_options) as registry,
        connection.open(connection.producer(enable_idempotence=True)) as producer,
    ):
        for kind in ("evidence", "outcomes"):
            topic = names.user_topics[kind]
            own = [
                n for n, letter in letters.items() if letter.topic == topic and n not in problems
            ]
            if not own:
                continue
            records = [record_of(letters[number]) for number in own]
            inputs = await read_inputs(records, kind, control.event_shape, registry)
            faults = inputs.faults(control.models)
            partitions = await producer.partitions_for(topic)
            for position, number in enumerate(own):
                if cause := faults.get(position):
                    problems[number] = cause
                elif (partition := letters[number].partition) and partition not in partitions:
                    problems[number] = f"{topic} has no partition {partition}"
        if problems:
            raise UserError(_refusal(path, problems))
        await _send(producer, letters)
    return Counter(letter.topic for letter in letters.values())


def _read(path: Path) -> tuple[dict[int, Letter], dict[int, str]]:
    """The letters and the problems, by line number."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UserError(f"{path} is larger than 1 GiB. Split it, and send each part.")
        content = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    if name_format(content[:5]):
        raise UserError(f"{path} is not JSON Lines in UTF-8.")
    decode, letters, problems = msgspec.json.Decoder(Letter).decode, {}, {}
    first_line_of: dict[object, int] = {}
    for number, line in enumerate(content.splitlines(), 1):
        if not line.strip():
            continue
        try:
            letter = decode(line)
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            problems[number] = f"not a line of `dead-letters list`: {error}"
            continue
        origin = (
            number if letter.offset is None else (letter.topic, letter.partition, letter.offset)
        )
        if (first := first_line_of.setdefault(origin, number)) == number:
            letters[number] = letter
        elif letters[first] != letter:
            problems[number] = f"line {first} mends the same record in another way"
    if not (letters or problems):
        raise UserError(f"{path} holds no dead letters.")
    return letters, problems


def _unsendable(letter: Letter, names: Names) -> str | None:
    for field in CUTS:
        if getattr(letter, field) is not None:
            return f"the record was cut; restore it from its source, then remove `{field}`"
    if letter.topic not in (names.evidence, names.outcomes):
        return f"`topic` must be {names.evidence} or {names.outcomes}"
    if letter.value and letter.value_base64 is not None:
        return "it has both `value` and `value_base64`; keep one"
    if letter.key is not None and letter.key_base64 is not None:
        return "it has both `key` and `key_base64`; keep one"
    try:
        record_of(letter)
    except (msgspec.DecodeError, ValueError):
        return "`value` is not valid text"
    return None


def _refusal(path: Path, problems: dict[int, str]) -> str:
    lines = [printable(f"  line {n}: {problems[n]}") for n in sorted(problems)[:_SHOWN]]
    if len(problems) > _SHOWN:
        lines.append(f"  and {len(problems) - _SHOWN:,} more lines")
    return "\n".join([f"Nothing was sent. Mend or delete these lines of {path}:", *lines])


async def _send(producer: Any, letters: dict[int, Letter]) -> None:
    sends, failure = {}, None
    try:
        for number, letter in letters.items():
            # Its own time keeps stale evidence stale, and an outcome older than its revision.
            key, value, headers = record_of(letter)
            sends[number] = await producer.send(
                letter.topic, value, key, letter.partition, letter.timestamp_ms, headers
            )
    except KafkaError as error:
        failure = error
    results = await asyncio.gather(*sends.values(), return_exceptions=True)
    sent = {
        n for n, result in zip(sends, results, strict=True) if not isinstance(result, Exception)
    }
    if unsent := sorted(letters.keys() - sent):
        failure = failure or next(result for result in results if isinstance(result, Exception))
        shown = ", ".join(map(str, unsent[:_SHOWN])) + (", ..." if len(unsent) > _SHOWN else "")
        raise UserError(
            f"{as_user_error(failure)} {len(sent):,} of {len(letters):,} records were sent; "
            f"not confirmed are lines {shown}."
        )
