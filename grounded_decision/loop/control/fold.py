"""Folds the control log into the state. Every process does, and all arrive at the same one.

Invariants:
- An alarm that holds is cleared only by a promotion or an operator, and only an operator lifts a
  hold. One that does not hold also clears when its errors are repaid.
- In one episode an attempt number is started once, with one sample, and finished once.
- A monitor record is ignored if an operator's record, or an alarm of its segment, came after the
  offset it was based on.
- A record that is refused changes nothing. One of a newer format holds everything, and the
  records after it wait until an operator has it skipped.

The rule for each kind of record is in transitions.py.
"""

from contextlib import suppress

from grounded_decision.errors import NewerFormatError, UserError
from grounded_decision.loop.control.rule import NoEffect
from grounded_decision.loop.control.state import ControlState, Refused
from grounded_decision.loop.control.transitions import RULES
from grounded_decision.loop.records.control import AnyRecord, MonitorRecord, Skip, decode_record


def apply(state: ControlState, offset: int, payload: bytes | None) -> None:
    if offset > state.offset:
        _apply(state, offset, payload or b"")


def refusal_of(state: ControlState, record: AnyRecord) -> str | None:
    """Why this record would have no effect now, or None if it would have one."""
    if unread := state.newer_format:
        is_remedy = isinstance(record, Skip) and record.offset == unread.offset
        return None if is_remedy else f"control record {unread.offset} cannot be read: {unread.why}"
    try:
        RULES[type(record)](state, record)
    except UserError as error:
        return str(error)
    return None


def _apply(state: ControlState, offset: int, payload: bytes) -> None:
    state.offset = offset
    if state.newer_format:
        state.waiting.append((offset, payload))
        with suppress(UserError):
            if refusal_of(state, decode_record(payload)) is None:
                _go_on_without_it(state)
        return
    try:
        record = decode_record(payload)
        change = RULES[type(record)](state, record)
    except NoEffect:
        return
    except NewerFormatError as error:
        why = f"{error}. If no later release wrote it, run `resume --skip-record {offset}`"
        state.newer_format, state.activation = Refused(offset, why), offset
        state.refused.append(state.newer_format)
        return
    except UserError as error:
        state.refused.append(Refused(offset, str(error)))
        return
    change()
    if not isinstance(record, MonitorRecord):
        for segment in state.segments.values():
            segment.barrier = offset


def _go_on_without_it(state: ControlState) -> None:
    waiting, state.waiting, state.newer_format = state.waiting, [], None
    for offset, payload in waiting:
        _apply(state, offset, payload)
    state.activation = state.offset
