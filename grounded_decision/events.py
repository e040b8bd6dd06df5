"""The JSON events on the users' topics: evidence and outcomes in, decisions out."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from itertools import accumulate, chain, repeat
from operator import attrgetter
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases import (
    EVIDENCE_FIELDS,
    Bools,
    Cases,
    Categories,
    History,
    Ints,
    strings,
)
from grounded_decision.reasons import Verdict, reasons_in

MAX_RECORD_BYTES = 256 * 1024
MAX_NESTING = 200
MAX_TEXT_CHARACTERS = 512

Text = Annotated[str, msgspec.Meta(max_length=MAX_TEXT_CHARACTERS)]
Name = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_TEXT_CHARACTERS)]
Whole = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]


class Evidence(msgspec.Struct, omit_defaults=True, gc=False):
    label_score: float | None = None
    n: Whole | float | None = None
    degree: float | None = None
    lambda_hat: float | None = None
    p_hat: float | None = None
    p_threshold: float | None = None
    support: float | None = None


class EvidenceEvent(msgspec.Struct, gc=False):
    case_id: Name
    proposed_action: Name
    evidence: Evidence


class OutcomeEvent(msgspec.Struct, omit_defaults=True, gc=False):
    """An outcome or a heartbeat, which share a topic."""

    case_id: Name | None = None
    action_was_correct: bool | None = None
    timestamp: Text | None = None
    heartbeat: bool = False
    complete_through: Text | None = None


class DecisionEvent(msgspec.Struct, omit_defaults=True, gc=False):
    case_id: str
    verdict: str
    reasons: msgspec.Raw
    proposed_action: str
    params: str | None
    decided_at_ms: int
    evidence: Evidence
    audit: bool = False


@dataclass(frozen=True, slots=True)
class EvidenceBatch:
    """Every record with a readable case id is a case; an invalid one has no label_score."""

    cases: Cases
    evidence: list[Evidence]
    # Each case's place among the records.
    positions: Ints
    # Why a record is bad, by its place.
    faults: dict[int, str]


@dataclass(frozen=True, slots=True)
class OutcomeBatch:
    case_ids: list[bytes]
    correct: Bools
    timestamp_ms: Ints
    # The latest time through which a heartbeat vouches for the feed.
    complete_through_ms: int | None
    # The latest arrival of a valid outcome.
    last_arrival_ms: int
    faults: dict[int, str]


def decode_evidence(records: Sequence[bytes | None], fields: tuple[str, ...] = ()) -> EvidenceBatch:
    """Reads any bytes without raising. `fields` are further top-level fields to keep."""
    decoder = _evidence_decoder(fields)
    decoded, faults = _decode_each(decoder, records)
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
        strings([event.case_id for event in events]),
        Categories.of([event.proposed_action for event in events]),
        numbers.reshape(-1, len(EVIDENCE_FIELDS)).T,
        {
            name: _field_text(list(map(attrgetter(f"field{number}"), events)))
            for number, name in enumerate(fields)
        },
    )
    return EvidenceBatch(cases, evidence, positions, faults)


def decode_outcomes(records: Sequence[bytes | None], arrival_ms: Ints) -> OutcomeBatch:
    """Reads any bytes without raising. No time in a record counts as later than its arrival."""
    decoded, faults = _decode_each(_OUTCOME_DECODER, records)
    case_ids, correct, stated, heartbeats = [], [], [], {}
    for position, event in enumerate(decoded):
        if event is None:
            continue
        try:
            if event.heartbeat:
                heartbeats[position] = _time_ms(event.complete_through or "", "complete_through")
                continue
            if event.case_id is None:
                raise ValueError("`case_id` is missing or null")
            if event.action_was_correct is None:
                raise ValueError("`action_was_correct` is missing or null; send true or false")
            time = event.timestamp
            stated.append(_UNSTATED if time is None else _time_ms(time, "timestamp"))
        except ValueError as error:
            faults[position] = str(error)
            continue
        case_ids.append(event.case_id.encode())
        correct.append(event.action_was_correct)
    arrivals = np.delete(arrival_ms, [*faults, *heartbeats])
    return OutcomeBatch(
        case_ids,
        np.array(correct, bool),
        np.minimum(np.array(stated, np.int64), arrivals),
        max((min(time, int(arrival_ms[at])) for at, time in heartbeats.items()), default=None),
        int(arrivals.max(initial=0)),
        faults,
    )


def encode_decisions(
    cases: Cases,
    reasons: NDArray[np.uint16],
    params: str | None,
    decided_at_ms: int,
    *,
    evidence: Iterable[Evidence] | None = None,
    audit: Bools | None = None,
) -> list[bytes]:
    """One decision event for each case. Pass `evidence` if it is at hand, to save rebuilding it."""
    masks = reasons.tolist()
    verdicts = {mask: (Verdict.HOLD if mask else Verdict.ACT).value for mask in set(masks)}
    listed = {mask: msgspec.Raw(encode_event(reasons_in(mask))) for mask in verdicts}
    decisions = map(
        DecisionEvent,
        cases.case_ids.tolist(),
        map(verdicts.__getitem__, masks),
        map(listed.__getitem__, masks),
        cases.actions.tolist(),
        repeat(params),
        repeat(decided_at_ms),
        evidence_of(cases) if evidence is None else evidence,
        repeat(False) if audit is None else audit.tolist(),
    )
    return list(map(encode_event, decisions))


def encode_evidence(cases: Cases) -> list[bytes]:
    names = ["case_id", "proposed_action", "evidence", *cases.fields]
    fields = [[value or None for value in column.tolist()] for column in cases.fields.values()]
    rows = zip(
        cases.case_ids.tolist(), cases.actions.tolist(), evidence_of(cases), *fields, strict=True
    )
    return [encode_event(dict(zip(names, row, strict=True))) for row in rows]


def encode_outcomes(history: History) -> list[bytes]:
    correct = (history.action_was_correct == 1).tolist()
    return list(map(encode_event, map(OutcomeEvent, history.cases.case_ids.tolist(), correct)))


def encode_heartbeat(complete_through: datetime) -> bytes:
    return encode_event(OutcomeEvent(heartbeat=True, complete_through=complete_through.isoformat()))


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


def name_format(record: bytes) -> str | None:
    """What a record that is not plain JSON looks like, where its first bytes tell."""
    if record[:1] == b"\x00" and len(record) >= 5:
        schema = int.from_bytes(record[1:5])
        return f"Schema Registry framing (schema id {schema}); set --schema-registry"
    return next((name for magic, name in _MAGIC if record.startswith(magic)), None)


encode_event = msgspec.json.Encoder().encode

_MAGIC = (
    (b"Obj\x01", "an Avro container file"),
    (b"\x1f\x8b", "gzip inside the record; compress on the producer instead"),
    (b"\xef\xbb\xbf", "a byte order mark before the JSON"),
    ((b"\xff\xfe", b"\xfe\xff"), "UTF-16 text; send UTF-8"),
)
_UNSTATED = 2**62
_OUTCOME_DECODER = msgspec.json.Decoder(OutcomeEvent)
_JSON_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_Event = TypeVar("_Event")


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


def _decode_each(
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


def _check_limits(record: bytes) -> None:
    if len(record) > MAX_RECORD_BYTES:
        raise ValueError(f"the record has {len(record)} bytes; the limit is {MAX_RECORD_BYTES}")
    if record.count(b"[") + record.count(b"{") > MAX_NESTING:
        brackets = _JSON_STRING.sub(b"", record).translate(None, _NOT_BRACKETS)
        depths = accumulate(1 if bracket in b"[{" else -1 for bracket in brackets)
        if any(depth > MAX_NESTING for depth in depths):
            raise ValueError(f"the record is nested more than {MAX_NESTING} levels deep")


def _salvage(record: bytes | None, event_type: Any) -> Any:
    """An event with no evidence, if a bad record at least says which case it is about."""
    if not record or record.lstrip()[:1] != b"{":
        return None
    try:
        # This parser takes NaN and Infinity, which Python's own producers write.
        document = json.loads(record)
        case_id, action = document["case_id"], document.get("proposed_action")
        case_id = msgspec.convert(str(case_id) if type(case_id) is int else case_id, Name)
        case_id.encode()
    except (ValueError, KeyError, RecursionError, msgspec.ValidationError):
        return None
    readable = (
        isinstance(action, str) and len(action) <= MAX_TEXT_CHARACTERS and action.isprintable()
    )
    return event_type(case_id, action if readable else "", Evidence())


def _time_ms(text: str, field: str) -> int:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"`{field}` is not an ISO 8601 time") from None
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    return round(moment.timestamp() * 1000)
