"""A dead letter as a line of JSON, and the record that such a line stands for."""

import re
from contextlib import suppress
from typing import Annotated, Any

import msgspec

from grounded_decision.events import Record
from worker.runtime.dead_letters import OWN_HEADER

CUTS = ("cut_from_bytes", "key_cut_from_bytes", "headers_cut_from_bytes")
_ABSENT = msgspec.Raw()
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
    headers_cut_from_bytes: int | None = None
    headers: dict[str, str] = {}
    headers_base64: dict[str, bytes] = {}
    key: str | None = None
    key_base64: bytes | None = None
    # An object, or as a string any other text.
    value: msgspec.Raw = _ABSENT
    value_base64: bytes | None = None
    # What the Schema Registry makes of value_base64. For reading only.
    decoded: msgspec.Raw = _ABSENT


def letter_of(record: Any) -> Letter:
    headers = {name: (value or b"").decode(errors="replace") for name, value in record.headers}
    letter = Letter(topic=headers.get("topic", ""), cause=headers.get("cause"))
    for name in ("partition", "offset", "timestamp_ms", *CUTS):
        if re.fullmatch("[0-9]{1,18}", text := headers.get(name, "")):
            setattr(letter, name, int(text))
    for name, value in dict(record.headers).items():
        if name.startswith(OWN_HEADER) and value is not None:
            if (header := as_text(value)) is not None:
                letter.headers[name.removeprefix(OWN_HEADER)] = header
            else:
                letter.headers_base64[name.removeprefix(OWN_HEADER)] = value
    if (key := as_text(record.key)) is not None:
        letter.key = key
    else:
        letter.key_base64 = record.key
    if (text := as_text(record.value)) is not None:
        letter.value = as_object(text) or msgspec.Raw(msgspec.json.encode(text))
    else:
        letter.value_base64 = record.value
    return letter


def as_text(data: bytes | None) -> str | None:
    """None for binary data, which a zero byte marks even where it is valid UTF-8."""
    with suppress(UnicodeDecodeError):
        return None if data is None or b"\0" in data else data.decode()
    return None


def as_object(text: str) -> msgspec.Raw | None:
    """On one line, with its numbers spelt as they were. Deep nesting is left as text."""
    if text.lstrip().startswith("{") and text.count("{") + text.count("[") < 100:
        with suppress(msgspec.DecodeError):
            return msgspec.Raw(msgspec.json.format(text, indent=-1))
    return None


def record_of(letter: Letter) -> Record:
    """Raises ValueError if its value is not valid text."""
    raw = bytes(letter.value)
    value = msgspec.json.decode(raw, type=str).encode() if raw.startswith(b'"') else raw
    key = letter.key_base64 if letter.key is None else letter.key.encode()
    headers = {name: text.encode() for name, text in letter.headers.items()} | letter.headers_base64
    return Record(key, value or letter.value_base64 or b"", list(headers.items()))
