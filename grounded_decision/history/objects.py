"""JSON Lines and JSON arrays, read as events are."""

from collections.abc import Iterator
from dataclasses import replace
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
_BLOCK_CHARACTERS = 1 << 18
_ARRAY_PART_ROWS = 2_000

_Records = tuple[Ints, list[bytes]]


def line_parts(text: Text, layout: Layout) -> Iterator[tuple[Ints, Part]]:
    def blocks() -> Iterator[_Records]:
        while (first_line := text.next_line) and (block := text.block(_BLOCK_CHARACTERS)):
            records = (
                block.splitlines() if b"\r" in block else block.removesuffix(b"\n").split(b"\n")
            )
            lines = np.arange(first_line, first_line + len(records))
            if not all(filled := list(map(bytes.strip, records))):
                lines, records = lines[list(map(bool, filled))], list(compress(records, filled))
            if records:
                yield lines, records

    return _parts(blocks(), layout)


def array_parts(text: Text, layout: Layout) -> Iterator[tuple[Ints, Part]]:
    try:
        items = msgspec.json.decode(text.whole(), type=list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError) as error:
        raise UserError(f"the JSON array cannot be read ({error}).") from None
    starts = range(0, len(items), _ARRAY_PART_ROWS)
    blocks = ((at, list(map(bytes, items[at : at + _ARRAY_PART_ROWS]))) for at in starts)
    return _parts(((at + 1 + np.arange(len(block)), block) for at, block in blocks), layout)


def _parts(blocks: Iterator[_Records], layout: Layout) -> Iterator[tuple[Ints, Part]]:
    first: list[_Records] = []
    while sum(len(lines) for lines, _ in first) < SAMPLE_ROWS and (block := next(blocks, None)):
        first.append(block)
    if not first:
        return
    # Names are matched loosely in these rows. A field first seen later must be spelt exactly.
    sample: dict[Path, list[Any]] = {}
    rows = chain.from_iterable(zip(*block, strict=True) for block in first)
    for line, record in islice(rows, SAMPLE_ROWS):
        try:
            for path, value in leaves(parse_object(record)):
                sample.setdefault(path, []).append(value)
        except ValueError as error:
            raise _not_an_object(line, error) from None
    seen, names = list(sample), [".".join(path) for path in sample]
    # These may be absent from any row, but not from all.
    sparse = {key: f for key, f in layout.needed.items() if key in (*layout.named, layout.outcome)}
    lenient = replace(layout, optional=[*layout.optional, *sparse.values()])
    paths = {key: seen[place] for key, place in lenient.locate(names, lambda: sample).items()}
    if paths.keys() & {"label", "action_was_correct"}:
        sparse.pop(layout.outcome, None)
    awaited = {key: field for key, field in sparse.items() if key not in paths}
    nested = any(path[0] == "evidence" and len(path) > 1 for path in seen)
    # An object that has the name of an optional field is something else of the user's.
    unsought = ["probability", "label"]
    unsought += [key for key, f in layout.named.items() if any(path[0] == f for path in seen)]
    for key, field in layout.sought.items():
        if key not in unsought or key in awaited:
            inside = ("evidence",) * (nested and key in GRAPH_FIELDS)
            paths.setdefault(key, (*inside, *parse_path(layout.mapping.get(field, field))))
    for lines, records in chain(first, blocks):
        objects = JsonColumns(tuple(paths.values()), records)
        if objects.faults:
            raise _not_an_object(lines[min(objects.faults)], objects.faults[min(objects.faults)])
        columns = {key: objects[path] for key, path in paths.items()}
        awaited = {key: field for key, field in awaited.items() if is_all(columns[key], None)}
        yield lines, Part(len(records), columns, lambda key, row, c=columns: c[key][row])  # type: ignore[misc]
    if awaited:
        unused = {path: values for path, values in sample.items() if path not in paths.values()}
        raise layout.missing(list(awaited.values()), names, unused)


def _not_an_object(line: int, cause: object) -> RowError:
    return RowError(int(line), f"{cause}. A history has one whole object on each line.")
