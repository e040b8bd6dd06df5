"""Chosen paths of many JSON objects as columns, with all else skipped.

A struct generated from the paths decodes them. Only an object that it refuses is parsed whole, by
a parser that also takes the NaN which Python's producers write.
"""

import json
from collections.abc import Callable, Collection, Sequence
from functools import cache, lru_cache
from typing import Any

import msgspec

from grounded_decision.cases.mapping import Path, value_at


def parse_object(record: bytes, **options: Any) -> dict[str, Any]:
    """Raises ValueError, whose message quotes nothing of the record."""
    try:
        document = json.loads(record.decode(errors="surrogateescape"), **options)
    except json.JSONDecodeError as error:
        raise ValueError(f"this is not valid JSON ({error.msg}, column {error.colno})") from None
    except (RecursionError, ValueError):
        raise ValueError("the JSON is nested too deeply or has a huge number") from None
    if not isinstance(document, dict):
        raise ValueError("this is not a JSON object")
    return document


@lru_cache(maxsize=64)
def path_decoder(
    paths: tuple[Path, ...], unparsed: tuple[Path, ...] = ()
) -> msgspec.json.Decoder[Any] | None:
    """None if a name needs escaping in JSON, which msgspec's structs do not allow.

    Those of the paths that are `unparsed` give their JSON text.
    """
    names = "".join(name for path in paths for name in path)
    plain = names.isprintable() and '"' not in names and "\\" not in names
    return msgspec.json.Decoder(_struct(paths, unparsed)) if plain else None


def _struct(paths: Collection[Path], unparsed: Collection[Path], above: Path = ()) -> Any:
    fields = []
    for place, name in enumerate(dict.fromkeys(path[0] for path in paths)):
        inner = [path[1:] for path in paths if path[0] == name]
        leaf: Any = msgspec.Raw if (*above, name) in unparsed else Any
        kind = leaf if () in inner else _struct(inner, unparsed, (*above, name))
        default = None if () in inner else kind()
        fields.append((f"field_{place}", kind, msgspec.field(name=name, default=default)))
    return msgspec.defstruct("Object", fields, frozen=True, gc=False, omit_defaults=True)


class JsonColumns:
    def __init__(
        self, paths: tuple[Path, ...], records: Sequence[bytes], unparsed: tuple[Path, ...] = ()
    ) -> None:
        # Why a record is no JSON object, by its place. All its values are None.
        self.faults: dict[int, str] = {}
        self._count = len(records)
        self._irregular: dict[int, dict[str, Any]] = {}
        # For each object on the paths, its struct in each record and the one that stands for none.
        self._objects: dict[Path, tuple[list[Any], Any]] = {}
        decoder = path_decoder(paths, unparsed)
        for place in range(len(records)) if decoder is None else self._decode(decoder, records):
            try:
                self._irregular[place] = parse_object(records[place])
            except ValueError as error:
                self.faults[place] = str(error)

    def __getitem__(self, path: Path) -> list[Any]:
        """The value in each record, or None."""
        column = self._regular(path)
        for place, document in self._irregular.items():
            column[place] = value_at(document, path)
        return column

    def _decode(self, decoder: msgspec.json.Decoder[Any], records: Sequence[bytes]) -> list[int]:
        """Returns the places of those that the struct refuses."""
        objects: list[Any] = []
        blank = decoder.type()
        decoded, refused = map(decoder.decode, records), []
        while len(objects) < len(records):
            try:
                objects.extend(decoded)
            except (msgspec.DecodeError, ValueError, RecursionError):
                refused.append(len(objects))
                objects.append(blank)
        self._objects[()] = objects, blank
        return refused

    def _regular(self, path: Path) -> list[Any]:
        for depth, name in enumerate(path):
            objects, blank = self._objects.get(path[:depth], ([], None))
            if is_all(objects, blank):
                break
            if path[: depth + 1] not in self._objects:
                read = _column_reader(blank.__struct_encode_fields__.index(name))
                values, (default,), rest = read(objects), read([blank]), path[depth + 1 :]
                if default is None:
                    return [value_at(value, rest) for value in values] if rest else values
                self._objects[path[: depth + 1]] = values, default
        return [None] * self._count


@cache
def _column_reader(place: int) -> Callable[[list[Any]], list[Any]]:
    # Python reads a slot that the code names twice as fast as attrgetter does.
    reader: Callable[..., list[Any]] = eval(f"lambda rows: [row.field_{place:d} for row in rows]")
    return reader


def is_all(values: list[Any], value: Any) -> bool:
    # Counting is fast only where the values are the very same object.
    return not values or (values[0] is value is values[-1] and values.count(value) == len(values))
