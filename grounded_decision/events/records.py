"""Kafka records as columns, within the stated limits."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple, Protocol, cast

import msgspec

from grounded_decision.cases.json_columns import JsonColumns, parse_object
from grounded_decision.cases.mapping import (
    HEADER,
    KEY,
    Path,
    leaves,
    value_at,
)
from grounded_decision.cases.spelling import spell
from grounded_decision.events.paths import is_in_value

MAX_RECORD_BYTES = 256 * 1024
MAX_NESTING = 200
_MAGIC = (
    (b"Obj\x01", "an Avro container file"),
    (b"\x1f\x8b", "gzip inside the record; compress on the producer instead"),
    (b"\xef\xbb\xbf", "a byte order mark before the JSON"),
    ((b"\xff\xfe", b"\xfe\xff"), "UTF-16 text; send UTF-8"),
)
_JSON_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_PLAIN_TEXT = bytes(set(range(32, 127)) - set(b'"{'))
encode_event = msgspec.json.Encoder(decimal_format="number").encode

Values = Sequence[bytes | None]


class Envelope(Protocol):
    """What a record has beside its value."""

    @property
    def key(self) -> bytes | None: ...
    @property
    def headers(self) -> Sequence[tuple[str, bytes | None]]: ...


class Record(NamedTuple):
    key: bytes | None
    value: bytes
    headers: Sequence[tuple[str, bytes]] = ()


_BARE = Record(None, b"")


class RecordColumns:
    """Paths in the values, keys and headers of some records."""

    def __init__(
        self,
        paths: Iterable[Path],
        values: Values,
        records: Sequence[Envelope],
        unparsed: tuple[Path, ...] = (),
    ) -> None:
        self._records = records or [_BARE] * len(values)
        self.values = cast("Sequence[bytes]", values)
        try:
            longest = max(map(len, self.values), default=0)
        except TypeError:
            self.values, longest = [each or b"" for each in values], MAX_RECORD_BYTES
        self._json = JsonColumns(_in_values(*paths), self.values, unparsed)
        # Why a record cannot be read, by its place.
        self.faults = self._json.faults
        # Shorter records cannot both close their brackets and pass a limit.
        for place in range(len(values)) if longest > 2 * MAX_NESTING else list(self.faults):
            if cause := _excess(values[place]):
                self.faults[place] = cause
        for place in self.faults:
            if looks_like := name_format(values[place] or b""):
                self.faults[place] = f"not plain JSON: {looks_like}"

    def __getitem__(self, path: Path) -> list[Any]:
        return self._json[path] if is_in_value(path) else self._beside(path)

    def first(self, paths: Sequence[Path]) -> list[Any]:
        """For each record, the first of these paths that has a value."""
        column = self[paths[0]] if paths else [None] * len(self.values)
        for path in paths[1:]:
            if all(column) or None not in column:
                break
            pairs = zip(column, self[path], strict=True)
            column = [other if value is None else value for value, other in pairs]
        return column

    def take(self, places: Sequence[int]) -> tuple[Values, Sequence[Envelope]]:
        return [self.values[at] for at in places], [self._records[at] for at in places]

    def whole(self, place: int) -> dict[str, Any]:
        try:
            return parse_object(self.values[place])
        except ValueError:
            return {}

    def sample(self, places: Iterable[int]) -> dict[Path, list[Any]]:
        """All that these records hold, to suggest a mapping from."""
        found: dict[Path, list[Any]] = {}
        for place in places:
            record = self._records[place]
            headers = {name: _from_bytes(value) for name, value in record.headers}
            beside = {KEY: _from_bytes(record.key), HEADER: headers}
            for path, value in leaves(self.whole(place) | beside):
                found.setdefault(path, []).append(value)
        return found

    def _beside(self, path: Path) -> list[Any]:
        if path[0] == KEY:
            data = [record.key for record in self._records]
        else:
            data = [dict(record.headers).get(path[-1]) for record in self._records]
        inner = path[1:] if path[0] == KEY else ()
        with suppress(TypeError):
            joined = b"".join(data)  # type: ignore[arg-type]
            if not inner and not joined.translate(None, _PLAIN_TEXT):
                return list(map(bytes.decode, data))  # type: ignore[arg-type]
        return [value_at(_from_bytes(each), inner) for each in data]


@lru_cache(maxsize=64)
def _in_values(*paths: Path) -> tuple[Path, ...]:
    return tuple(filter(is_in_value, paths))


def name_format(record: bytes) -> str | None:
    """What a record that is not plain JSON looks like, where its first bytes tell."""
    if record[:1] == b"\x00" and len(record) >= 5:
        schema = int.from_bytes(record[1:5])
        return f"Schema Registry framing (schema id {schema}); set --schema-registry"
    return next((name for magic, name in _MAGIC if record.startswith(magic)), None)


def _from_bytes(data: bytes | None) -> Any:
    """A key or a header as text, or as JSON if it is a quoted string or an object."""
    if data and data[:1] in b'"{' and len(data) <= MAX_RECORD_BYTES:
        with suppress(msgspec.DecodeError, ValueError, RecursionError):
            return msgspec.json.decode(data)
    if data is None or (text := data.decode(errors="surrogateescape")).isprintable():
        return text if data else None
    # Other bytes have no spelling that the same id would have elsewhere.
    return spell(data) if len(data) == 16 and not is_framed_key(data) else None


def is_framed_key(key: bytes | None) -> bool:
    """A binary id can start with a zero byte too, but hardly with a small schema id after it."""
    return key is not None and len(key) > 5 and 0 < int.from_bytes(key[:5]) < 2**20


def _excess(record: bytes | None) -> str | None:
    if not record:
        return "the record has no value"
    if len(record) > MAX_RECORD_BYTES:
        return f"the record has {len(record)} bytes; the limit is {MAX_RECORD_BYTES}"
    if len(record) > 2 * MAX_NESTING and record.count(b"[") + record.count(b"{") > MAX_NESTING:
        brackets = _JSON_STRING.sub(b"", record).translate(None, _NOT_BRACKETS)
        depths = accumulate(1 if bracket in b"[{" else -1 for bracket in brackets)
        if any(depth > MAX_NESTING for depth in depths):
            return f"the record is nested more than {MAX_NESTING} levels deep"
    return None
