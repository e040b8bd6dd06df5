"""JSON Lines and JSON arrays, read as events are."""

from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO
from itertools import chain, compress, islice
from typing import Any

import msgspec
import numpy as np

from grounded_decision.cases.assembly import Part
from grounded_decision.cases.frames import SAMPLE_ROWS
from grounded_decision.cases.json_columns import JsonColumns, is_all, parse_object
from grounded_decision.cases.layout import Layout
from grounded_decision.cases.mapping import Path, leaves, parse_path
from grounded_decision.cases.schema import GRAPH_FIELDS
from grounded_decision.cases.table import Ints
from grounded_decision.errors import UserError
from grounded_decision.history.text import RowError, Text

# Few enough objects that they stay in the processor's cache while each field is read in turn.
_PIECES_IN_A_BLOCK = 4
# The memory for a larger piece would be asked of the system anew each time.
_PIECE_CHARACTERS = 1 << 16
_ARRAY_PART_ROWS = 2_000

_Records = tuple[Ints, list[bytes]]


def line_blocks(text: Text) -> Iterator[_Records]:
    while True:
        first_line, records = text.next_line, list[bytes]()
        for piece in islice(iter(lambda: text.block(_PIECE_CHARACTERS), b""), _PIECES_IN_A_BLOCK):
            # `readlines` is several times as fast, but knows one kind of line end.
            records += piece.splitlines(True) if b"\r" in piece else BytesIO(piece).readlines()
        if not records:
            return
        lines = np.arange(first_line, first_line + len(records))
        if any(map(bytes.isspace, records)):
            filled = [not record.isspace() for record in records]
            lines, records = lines[filled], list(compress(records, filled))
        if records:
            yield lines, records


def line_parts(text: Text, layout: Layout) -> Iterator[tuple[Ints, Part]]:
    return _parts(line_blocks(text), layout)


def array_parts(text: Text, layout: Layout) -> Iterator[tuple[Ints, Part]]:
    try:
        items = msgspec.json.decode(text.whole(), type=list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError) as error:
        raise UserError(f"the JSON array cannot be read ({error}).") from None
    starts = range(0, len(items), _ARRAY_PART_ROWS)
    blocks = ((at, list(map(bytes, items[at : at + _ARRAY_PART_ROWS]))) for at in starts)
    return _parts(((at + 1 + np.arange(len(block)), block) for at, block in blocks), layout)


def _parts(blocks: Iterator[_Records], layout: Layout) -> Iterator[tuple[Ints, Part]]:
    if first := first_blocks(blocks):
        reader = ObjectReader(first, layout)
        for lines, records in chain(first, blocks):
            yield lines, reader.part(lines, records)
        reader.check_complete()


def first_blocks(blocks: Iterator[_Records]) -> list[_Records]:
    """Enough to find the fields in."""
    first: list[_Records] = []
    while sum(len(lines) for lines, _ in first) < SAMPLE_ROWS and (block := next(blocks, None)):
        first.append(block)
    return first


class ObjectReader:
    """Reads the objects of one file."""

    def __init__(self, first: list[_Records], layout: Layout) -> None:
        # Names are matched loosely in these rows. A field first seen later must be spelt exactly.
        sample: dict[Path, list[Any]] = {}
        rows = chain.from_iterable(zip(*block, strict=True) for block in first)
        for line, record in islice(rows, SAMPLE_ROWS):
            for path, value in leaves(_parsed(line, record)):
                sample.setdefault(path, []).append(value)
        seen, names = list(sample), [".".join(path) for path in sample]
        # These may be absent from any row, but not from all.
        sparse = {
            key: f for key, f in layout.needed.items() if key in (*layout.named, layout.outcome)
        }
        lenient = replace(layout, optional=[*layout.optional, *sparse.values()])
        paths = {key: seen[place] for key, place in lenient.locate(names, lambda: sample).items()}
        if paths.keys() & {"label", "action_was_correct"}:
            sparse.pop(layout.outcome, None)
        awaited = {key: field for key, field in sparse.items() if key not in paths}
        nested = any(path[0] == "evidence" and len(path) > 1 for path in seen)
        # An object that has the name of an optional field is something else of the user's.
        unsought = ["probability", "label"]
        unsought += [key for key, f in layout.named.items() if any(at[0] == f for at in seen)]
        for key, field in layout.sought.items():
            if key not in unsought or key in awaited:
                inside = ("evidence",) * (nested and key in GRAPH_FIELDS)
                paths.setdefault(key, (*inside, *parse_path(layout.mapping.get(field, field))))
        # The fields that some object must have, and none has had so far.
        self.awaited, self._paths = awaited, paths
        self._layout, self._names = layout, names
        self._unused = {path: each for path, each in sample.items() if path not in paths.values()}

    def part(self, lines: Ints, records: list[bytes]) -> Part:
        objects = JsonColumns(tuple(self._paths.values()), records)
        for row in sorted(objects.faults):
            _parsed(lines[row], records[row])  # Raises, with the column of the fault.
        columns = {key: objects[path] for key, path in self._paths.items()}
        self.awaited = {key: f for key, f in self.awaited.items() if is_all(columns[key], None)}
        return Part(len(records), columns, lambda key, row: columns[key][row])

    def check_complete(self) -> None:
        if self.awaited:
            raise self._layout.missing(list(self.awaited.values()), self._names, self._unused)


def _parsed(line: int, record: bytes) -> dict[str, Any]:
    try:
        return parse_object(record.rstrip(b"\r\n"))
    except ValueError as error:
        advice = "A history has one whole object on each line."
        raise RowError(int(line), f"{error}. {advice}") from None
