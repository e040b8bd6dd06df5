"""What the monitor tells the deciders: the one record of the compacted cut-offs topic."""

from typing import Annotated

import msgspec

from grounded_decision.loop.records.codec import Codec
from grounded_decision.loop.records.counts import NO_RUNG, Time


class Cutoff(msgspec.Struct, array_like=True, frozen=True):
    """The defaults leave a segment to its params."""

    # Act on this many rungs, and with `beyond` even past the params' own cut-off.
    rungs: Annotated[int, msgspec.Meta(ge=0, le=NO_RUNG)] = NO_RUNG
    beyond: bool = False
    # The share to act on, of the cases that only steering holds.
    probe_rate: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.0


class Cutoffs(msgspec.Struct, frozen=True):
    at_ms: Time
    segments: dict[str, Cutoff]

    def within_the_params(self) -> "Cutoffs":
        """For when they are old: what they hold stays held, and nothing more is spent."""
        kept = {name: Cutoff(c.rungs, False, c.probe_rate) for name, c in self.segments.items()}
        return Cutoffs(self.at_ms, kept)


CUTOFFS: Codec[Cutoffs] = Codec("record of cut-offs", Cutoffs)
