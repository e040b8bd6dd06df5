"""Values copied from an evidence event to its decision, at the same path and as they came."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, cast

import msgspec

from grounded_decision.cases.json_columns import parse_object, path_decoder
from grounded_decision.cases.mapping import Path, parse_path, place_at, value_at
from grounded_decision.errors import UserError
from grounded_decision.events.decisions import DecisionEvent
from grounded_decision.events.paths import is_in_value
from grounded_decision.events.records import (
    MAX_RECORD_BYTES,
    Envelope,
    RecordColumns,
    Values,
    encode_event,
)
from grounded_decision.pieces import Pieces


def check_pass_through(paths: Sequence[str]) -> None:
    for path in map(parse_path, paths):
        if not all(path):
            raise UserError("--pass-through takes paths such as amount,payment.currency.")
        if path[0] in DecisionEvent.__struct_fields__:
            raise UserError(f"--pass-through cannot copy to {path[0]}, which decisions have.")


def pass_through(
    decisions: Pieces,
    paths: Sequence[str],
    values: Values,
    positions: Sequence[int],
    records: Sequence[Envelope] = (),
) -> Pieces:
    """The decisions with the paths added. `positions` are their places among the values."""
    if not paths:
        return decisions
    parsed = [
        path for path in map(parse_path, paths) if path[0] not in DecisionEvent.__struct_fields__
    ]
    if inside := tuple(filter(is_in_value, parsed)):
        decided = values if len(values) == len(positions) else [values[at] for at in positions]
        decisions = _merged(decisions, _copies(inside, cast("Sequence[bytes]", decided)))
    if beside := [path for path in parsed if not is_in_value(path)]:
        columns = RecordColumns((), values, records)
        objects: list[dict[str, Any]] = [{} for _ in positions]
        for path in beside:
            column = columns[path]
            for place, copied in zip(positions, objects, strict=True):
                if column[place] is not None:
                    place_at(copied, path, column[place])
        decisions = _merged(decisions, map(encode_event, objects))
    return decisions


def _copies(paths: tuple[Path, ...], values: Sequence[bytes]) -> list[bytes]:
    decoder = path_decoder(paths, unparsed=paths)
    if decoder is not None and max(map(len, values), default=0) <= MAX_RECORD_BYTES:
        with suppress(msgspec.DecodeError, ValueError, RecursionError):
            copies = list(map(encode_event, map(decoder.decode, values)))
            b"".join(copies).decode()  # Raw bytes are not checked for being UTF-8.
            return copies
    if len(values) > 1:
        return [copy for value in values for copy in _copies(paths, [value])]
    return [_copy_parsed(paths, value) for value in values]


def _copy_parsed(paths: Sequence[Path], value: bytes) -> bytes:
    copied: dict[str, Any] = {}
    with suppress(ValueError, ArithmeticError, RecursionError):
        document = (
            parse_object(value, parse_float=Decimal) if len(value) <= MAX_RECORD_BYTES else {}
        )
        for path in paths:
            if (found := value_at(document, path)) is not None:
                place_at(copied, path, found)
        return encode_event(copied)
    return b"{}"


def _merged(decisions: Pieces, copies: Iterable[bytes]) -> Pieces:
    members = [b"" if copy == b"{}" else b"," + copy[1:-1] for copy in copies]
    return decisions.removesuffix(b"}") + Pieces.of(members) + b"}"
