"""What the rules of all control records share. transitions.py has their table."""

from collections.abc import Callable

from grounded_decision.errors import UserError
from grounded_decision.loop.control.lifecycle import Segment
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.records import control as records

Change = Callable[[], None]


class NoEffect(UserError):
    """A repeat, or the loser of a race: harmless, so not reported as refused."""


def named_segments(state: ControlState, name: str | None) -> list[Segment]:
    if name is None:
        return list(state.segments.values())
    if name not in state.segments:
        known = ", ".join(map(repr, state.segments))
        segmented = state.models and state.models.newest.segment_by
        raise UserError(
            f"there is no segment {name!r}: "
            + (f"the params have {known}" if segmented else "the params have no segments")
        )
    return [state.segments[name]]


def current_segment(state: ControlState, record: records.MonitorRecord) -> Segment:
    segment = state.segments.get(record.segment)
    if segment is None or record.based_on < segment.barrier:
        raise NoEffect("an operator's record or an alarm came first")
    return segment
