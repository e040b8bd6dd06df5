"""Dead letters as JSON Lines that a person can mend, and sending the mended ones again."""

import asyncio
import re
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import msgspec
from aiokafka.errors import KafkaError

from grounded_decision.errors import UserError
from grounded_decision.events import MAX_RECORD_BYTES, name_format
from worker.kafka.client.connection import Connection
from worker.kafka.client.failures import as_user_error
from worker.kafka.client.reading import read_topic
from worker.kafka.serde.registry import Registry, RegistryOptions
from worker.operator.validation import as_json, evidence_faults, open_registry, outcome_faults
from worker.operator.views import printable
from worker.topics.control import read_control
from worker.topics.names import Names

MAX_FILE_BYTES = 2**30
_LISTED_AT_ONCE = 1000
_SHOWN = 20
_ABSENT = msgspec.Raw()
# JSON may hold these as they are, but they steer a terminal or break an editor's line.
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029]")
Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class Letter(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    """One line of the file. All but the cause describe the original record."""

    topic: str
    partition: Count | None = None
    offset: Count | None = None
    timestamp_ms: Count | None = None
    cause: str | None = None
    cut_from_bytes: int | None = None
    key_cut_from_bytes: int | None = None
    key: str | None = None
    key_base64: bytes | None = None
    # An object, or as a string any other text.
    value: msgspec.Raw = _ABSENT
    value_base64: bytes | None = None
    # What the Schema Registry makes of value_base64. For reading only.
    decoded: msgspec.Raw = _ABSENT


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
            letters = [letter for letter in map(_letter, records) if topic in (None, letter.topic)]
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


async def resend(
    connection: Connection, names: Names, path: Path, registry_options: RegistryOptions | None
) -> Counter[str]:
    """Sends every letter of the file, or none if any is bad. Returns the counts by topic."""
    letters, problems = _read(path)
    control = await read_control(connection, names)
    names = names.as_logged(control.topics)
    policy = control.policy
    for number, letter in letters.items():
        if problem := _unsendable(letter, names):
            problems[number] = problem
    async with (
        open_registry(registry_options) as registry,
        connection.open(connection.producer(enable_idempotence=True)) as producer,
    ):
        for topic in (names.evidence, names.outcomes):
            own = [
                n for n, letter in letters.items() if letter.topic == topic and n not in problems
            ]
            if not own:
                continue
            values, unread = await as_json([_value(letters[number]) for number in own], registry)
            is_evidence = topic == names.evidence
            faults = evidence_faults(values, policy) if is_evidence else outcome_faults(values)
            partitions = await producer.partitions_for(topic)
            for position, number in enumerate(own):
                if cause := unread.get(position) or faults.get(position):
                    problems[number] = cause
                elif (partition := letters[number].partition) and partition not in partitions:
                    problems[number] = f"{topic} has no partition {partition}"
        if problems:
            raise UserError(_refusal(path, problems))
        await _send(producer, letters)
    return Counter(letter.topic for letter in letters.values())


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


def _letter(record: Any) -> Letter:
    headers = {name: (value or b"").decode(errors="replace") for name, value in record.headers}
    letter = Letter(topic=headers.get("topic", ""), cause=headers.get("cause"))
    for name in ("partition", "offset", "timestamp_ms", "cut_from_bytes", "key_cut_from_bytes"):
        if re.fullmatch("[0-9]{1,18}", text := headers.get(name, "")):
            setattr(letter, name, int(text))
    if (key := _text(record.key)) is not None:
        letter.key = key
    else:
        letter.key_base64 = record.key
    if (text := _text(record.value)) is not None:
        letter.value = _object(text) or msgspec.Raw(msgspec.json.encode(text))
    else:
        letter.value_base64 = record.value
    return letter


def _text(data: bytes | None) -> str | None:
    """None for binary data, which a zero byte marks even where it is valid UTF-8."""
    with suppress(UnicodeDecodeError):
        return None if data is None or b"\0" in data else data.decode()
    return None


def _object(text: str) -> msgspec.Raw | None:
    """On one line, with its numbers spelt as they were. Deep nesting is left as text."""
    if text.lstrip().startswith("{") and text.count("{") + text.count("[") < 100:
        with suppress(msgspec.DecodeError):
            return msgspec.Raw(msgspec.json.format(text, indent=-1))
    return None


async def _add_decoded(letters: list[Letter], registry: Registry | None) -> None:
    values, _ = await as_json([letter.value_base64 for letter in letters], registry)
    for letter, value in zip(letters, values, strict=True):
        if value != letter.value_base64:
            letter.decoded = _object(_text(value) or "") or _ABSENT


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
    for field in ("cut_from_bytes", "key_cut_from_bytes"):
        if getattr(letter, field) is not None:
            return f"the record was cut; restore it from its source, then remove `{field}`"
    if letter.topic not in (names.evidence, names.outcomes):
        return f"`topic` must be {names.evidence} or {names.outcomes}"
    if letter.value and letter.value_base64 is not None:
        return "it has both `value` and `value_base64`; keep one"
    if letter.key is not None and letter.key_base64 is not None:
        return "it has both `key` and `key_base64`; keep one"
    try:
        _value(letter)
    except (msgspec.DecodeError, ValueError):
        return "`value` is not valid text"
    return None


def _value(letter: Letter) -> bytes | None:
    if not (raw := bytes(letter.value)):
        return letter.value_base64
    return msgspec.json.decode(raw, type=str).encode() if raw.startswith(b'"') else raw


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
            sends[number] = await producer.send(
                letter.topic,
                _value(letter),
                letter.key_base64 if letter.key is None else letter.key.encode(),
                letter.partition,
                letter.timestamp_ms,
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
