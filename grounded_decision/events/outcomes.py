"""Outcomes and heartbeats."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec
import numpy as np

from grounded_decision.cases.table import (
    Bools,
    History,
    Ints,
)
from grounded_decision.events.records import CaseId, Text, decode_each, encode_event


class OutcomeEvent(msgspec.Struct, omit_defaults=True, gc=False):
    """An outcome or a heartbeat, which share a topic."""

    case_id: CaseId | None = None
    action_was_correct: bool | None = None
    timestamp: Text | None = None
    heartbeat: bool = False
    complete_through: Text | None = None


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


_UNSTATED = 2**62
_OUTCOME_DECODER = msgspec.json.Decoder(OutcomeEvent)


def decode_outcomes(records: Sequence[bytes | None], arrival_ms: Ints) -> OutcomeBatch:
    """Reads any bytes without raising. No time in a record counts as later than its arrival."""
    decoded, faults = decode_each(_OUTCOME_DECODER, records)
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
        case_ids.append(f"{event.case_id}".encode())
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


def encode_outcomes(history: History) -> list[bytes]:
    correct = (history.action_was_correct == 1).tolist()
    return list(map(encode_event, map(OutcomeEvent, history.cases.case_ids.tolist(), correct)))


def encode_heartbeat(complete_through: datetime) -> bytes:
    return encode_event(OutcomeEvent(heartbeat=True, complete_through=complete_through.isoformat()))


def _time_ms(text: str, field: str) -> int:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"`{field}` is not an ISO 8601 time") from None
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    return round(moment.timestamp() * 1000)
