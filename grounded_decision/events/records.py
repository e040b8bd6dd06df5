"""Reading any bytes as JSON within the stated limits, and naming what is not."""

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import Annotated, TypeVar

import msgspec

MAX_RECORD_BYTES = 256 * 1024
MAX_NESTING = 200
MAX_TEXT_CHARACTERS = 512
Text = Annotated[str, msgspec.Meta(max_length=MAX_TEXT_CHARACTERS)]
Name = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_TEXT_CHARACTERS)]
Whole = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
# A whole number is read as its text, as in a history.
CaseId = Name | Whole
_MAGIC = (
    (b"Obj\x01", "an Avro container file"),
    (b"\x1f\x8b", "gzip inside the record; compress on the producer instead"),
    (b"\xef\xbb\xbf", "a byte order mark before the JSON"),
    ((b"\xff\xfe", b"\xfe\xff"), "UTF-16 text; send UTF-8"),
)
_JSON_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_Event = TypeVar("_Event")
encode_event = msgspec.json.Encoder().encode


def decode_each(
    decoder: msgspec.json.Decoder[_Event], records: Sequence[bytes | None]
) -> tuple[list[_Event | None], dict[int, str]]:
    decode = decoder.decode
    decoded: list[_Event | None] = []
    faults = {}
    for record in records:
        try:
            if not record:
                raise ValueError("the record has no value")
            # Shorter records cannot both close their brackets and pass a limit.
            if len(record) > 2 * MAX_NESTING:
                _check_limits(record)
            decoded.append(decode(record))
        except (msgspec.DecodeError, ValueError) as error:
            looks_like = name_format(record or b"")
            faults[len(decoded)] = f"not plain JSON: {looks_like}" if looks_like else str(error)
            decoded.append(None)
    return decoded, faults


def name_format(record: bytes) -> str | None:
    """What a record that is not plain JSON looks like, where its first bytes tell."""
    if record[:1] == b"\x00" and len(record) >= 5:
        schema = int.from_bytes(record[1:5])
        return f"Schema Registry framing (schema id {schema}); set --schema-registry"
    return next((name for magic, name in _MAGIC if record.startswith(magic)), None)


def _check_limits(record: bytes) -> None:
    if len(record) > MAX_RECORD_BYTES:
        raise ValueError(f"the record has {len(record)} bytes; the limit is {MAX_RECORD_BYTES}")
    if record.count(b"[") + record.count(b"{") > MAX_NESTING:
        brackets = _JSON_STRING.sub(b"", record).translate(None, _NOT_BRACKETS)
        depths = accumulate(1 if bracket in b"[{" else -1 for bracket in brackets)
        if any(depth > MAX_NESTING for depth in depths):
            raise ValueError(f"the record is nested more than {MAX_NESTING} levels deep")
