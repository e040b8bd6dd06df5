"""Values copied from an evidence event to its decision, at the same path and as they came."""

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import msgspec

from grounded_decision.cases.json_columns import parse_object, path_decoder
from grounded_decision.cases.mapping import Path, parse_path, place_at, value_at
from grounded_decision.errors import UserError
from grounded_decision.events.decisions import DecisionEvent
from grounded_decision.events.records import (
    MAX_RECORD_BYTES,
    Envelope,
    RecordColumns,
    Values,
    encode_event,
    is_in_value,
)


def check_pass_through(paths: Sequence[str]) -> None:
    for path in map(parse_path, paths):
        if not all(path):
            raise UserError("--pass-through takes paths such as amount,payment.currency.")
        if path[0] in DecisionEvent.__struct_fields__:
            raise UserError(f"--pass-through cannot copy to {path[0]}, which decisions have.")


def pass_through(
    decisions: list[bytes],
    paths: Sequence[str],
    values: Values,
    positions: Sequence[int],
    records: Sequence[Envelope] = (),
) -> list[bytes]:
    """The decisions with the paths added. `positions` are their places among the values."""
    if not paths:
        return decisions
    parsed = [
        path for path in map(parse_path, paths) if path[0] not in DecisionEvent.__struct_fields__
    ]
    if inside := tuple(filter(is_in_value, parsed)):
        decoder = path_decoder(inside, msgspec.Raw)
        copies = [_copy(values[place] or b"", inside, decoder) for place in positions]
        decisions = list(map(_merged, decisions, copies))
    if beside := [path for path in parsed if not is_in_value(path)]:
        columns = RecordColumns((), values, records)
        objects: list[dict[str, Any]] = [{} for _ in positions]
        for path in beside:
            column = columns[path]
            for place, copied in zip(positions, objects, strict=True):
                if column[place] is not None:
                    place_at(copied, path, column[place])
        decisions = list(map(_merged, decisions, map(encode_event, objects)))
    return decisions


def _copy(value: bytes, paths: Sequence[Path], decoder: msgspec.json.Decoder[Any] | None) -> bytes:
    if len(value) > MAX_RECORD_BYTES:
        return b"{}"
    try:
        if decoder is not None:
            copy = encode_event(decoder.decode(value))
            copy.decode()  # Raw bytes are not checked for being UTF-8.
            return copy
    except (msgspec.DecodeError, ValueError, RecursionError):
        pass
    copied: dict[str, Any] = {}
    with suppress(ValueError, ArithmeticError, RecursionError):
        document = parse_object(value, parse_float=Decimal)
        for path in paths:
            if (found := value_at(document, path)) is not None:
                place_at(copied, path, found)
        return encode_event(copied)
    return b"{}"


def _merged(decision: bytes, copy: bytes) -> bytes:
    return decision if copy == b"{}" else b"%b,%b" % (decision[:-1], copy[1:])
