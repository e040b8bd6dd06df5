"""Evidence events, to columns and back."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from grounded_decision.cases.table import (
    EVIDENCE_FIELDS,
    Cases,
    Categories,
    Ints,
    strings,
)
from grounded_decision.events.records import (
    MAX_TEXT_CHARACTERS,
    CaseId,
    Name,
    Text,
    Whole,
    decode_each,
    encode_event,
)


class Evidence(msgspec.Struct, omit_defaults=True, gc=False):
    label_score: float | None = None
    n: Whole | float | None = None
    degree: float | None = None
    lambda_hat: float | None = None
    p_hat: float | None = None
    p_threshold: float | None = None
    support: float | None = None


class EvidenceEvent(msgspec.Struct, gc=False):
    case_id: CaseId
    proposed_action: Name
    evidence: Evidence


@dataclass(frozen=True, slots=True)
class EvidenceBatch:
    """Every record with a readable case id is a case; an invalid one has no label_score."""

    cases: Cases
    evidence: list[Evidence]
    # Each case's place among the records.
    positions: Ints
    # Why a record is bad, by its place.
    faults: dict[int, str]


def decode_evidence(records: Sequence[bytes | None], fields: tuple[str, ...] = ()) -> EvidenceBatch:
    """Reads any bytes without raising. `fields` are further top-level fields to keep."""
    decoder = _evidence_decoder(fields)
    decoded, faults = decode_each(decoder, records)
    for position in faults:
        decoded[position] = _salvage(records[position], decoder.type)
    positions = np.arange(len(decoded))
    if faults:
        positions = positions[[event is not None for event in decoded]]
    events: list[Any] = [event for event in decoded if event is not None] if faults else decoded
    evidence = [event.evidence for event in events]
    numbers = np.fromiter(
        chain.from_iterable(map(msgspec.structs.astuple, evidence)),
        np.float64,
        len(events) * len(EVIDENCE_FIELDS),
    )
    cases = Cases(
        strings([f"{event.case_id}" for event in events]),
        Categories.of([event.proposed_action for event in events]),
        numbers.reshape(-1, len(EVIDENCE_FIELDS)).T,
        {
            name: _field_text(list(map(attrgetter(f"field{number}"), events)))
            for number, name in enumerate(fields)
        },
    )
    return EvidenceBatch(cases, evidence, positions, faults)


def encode_evidence(cases: Cases) -> list[bytes]:
    names = ["case_id", "proposed_action", "evidence", *cases.fields]
    fields = [[value or None for value in column.tolist()] for column in cases.fields.values()]
    rows = zip(
        cases.case_ids.tolist(), cases.actions.tolist(), evidence_of(cases), *fields, strict=True
    )
    return [encode_event(dict(zip(names, row, strict=True))) for row in rows]


def evidence_of(cases: Cases) -> Iterable[Evidence]:
    columns = []
    for name, column in zip(EVIDENCE_FIELDS, cases.evidence, strict=True):
        values = column.astype(object)
        if name == "n":
            whole = (np.abs(column) < 2**53) & (column == np.floor(column))
            values[whole] = column[whole].astype(np.int64)
        values[np.isnan(column)] = None
        columns.append(values.tolist())
    return map(Evidence, *columns)


@cache
def _evidence_decoder(fields: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    # The users' names need not be identifiers, so the attributes are numbered.
    names = {f"field{number}": name for number, name in enumerate(fields) if name != "case_id"}
    extra: list[Any] = [(slot, Text | Whole | float | bool | None, None) for slot in names]
    aliases = {
        f"field{number}": property(attrgetter(name))
        for number, name in enumerate(fields)
        if name == "case_id"
    }
    event = msgspec.defstruct(
        "Event", extra, bases=(EvidenceEvent,), rename=names, namespace=aliases
    )
    return msgspec.json.Decoder(event)


def _field_text(values: list[Any]) -> Categories:
    """A field's values as the text that a table of the same cases would hold."""
    if not set(map(type, values)) <= {str}:
        values = [
            value if isinstance(value, str) else "" if value is None else json.dumps(value)
            for value in values
        ]
    return Categories.of(values)


def _salvage(record: bytes | None, event_type: Any) -> Any:
    """An event with no evidence, if a bad record at least says which case it is about."""
    if not record or record.lstrip()[:1] != b"{":
        return None
    try:
        # This parser takes NaN and Infinity, which Python's own producers write.
        document = json.loads(record)
        case_id, action = document["case_id"], document.get("proposed_action")
        case_id = str(msgspec.convert(case_id, CaseId))
        case_id.encode()
    except (ValueError, KeyError, RecursionError, msgspec.ValidationError):
        return None
    readable = (
        isinstance(action, str) and len(action) <= MAX_TEXT_CHARACTERS and action.isprintable()
    )
    return event_type(case_id, action if readable else "", Evidence())
