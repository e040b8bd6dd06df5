"""Applies steering's cut-offs on top of the params' verdicts."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases.table import Bools, Floats, Ints
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.decide.sampling import in_sample
from grounded_decision.loop.records.counts import NO_RUNG
from grounded_decision.loop.records.cutoffs import Cutoff, Cutoffs
from grounded_decision.loop.steer.rungs import RUNGS, Ladder, ladders_of
from grounded_decision.reasons import BIT, Reason

_SCORE_TOO_HIGH, _ERROR_BUDGET = BIT[Reason.UNUSUAL_CASE], BIT[Reason.ERROR_BUDGET]


@dataclass(frozen=True, slots=True)
class Steered:
    rungs: NDArray[np.uint8] | int = NO_RUNG
    # The highest score acted on, or NaN where it is the params' own. None if that is so for all.
    cutoffs: Floats | None = None
    probes: Bools | None = None


class SteeredGate:
    """Tables by certificate. The last two rows serve cases with none, which are held anyway."""

    def __init__(self, control: ControlState) -> None:
        self._control = control
        self._ladders: dict[str, dict[str, Ladder]] = {}
        self._activation: int | None = None
        self._in_force: dict[str, Cutoff] = {}

    def follow(self, cutoffs: Cutoffs | None) -> None:
        """Call it before each batch. It builds the tables anew only when something has changed."""
        control, in_force = self._control, cutoffs.segments if cutoffs else {}
        if control.activation != self._activation:
            self._ladders = ladders_of(control)
        elif in_force is self._in_force or in_force == self._in_force:
            return
        self._activation, self._in_force = control.activation, in_force
        may_go_beyond = control.settings is not None and control.settings.steer == "both"
        certificates = control.models.certificates if control.models else []
        size = len(certificates) + 2
        self._edges, self._reach = np.zeros((size, RUNGS)), np.full(size, -np.inf)
        self._rungs, self._beyond = np.full(size, RUNGS), np.zeros(size, bool)
        self._probe_rates, self._cutoffs = np.zeros(size), np.full(size, np.nan)
        for index, (model, name, _) in enumerate(certificates):
            if ladder := self._ladders.get(name, {}).get(model):
                # With no word from the monitor, the certificate stands unless an alarm refutes it.
                cutoff = in_force.get(name) or Cutoff(0 if control.segments[name].alarm else RUNGS)
                self._set(index, ladder, cutoff, may_go_beyond)
        self._reaches_further = bool(np.isfinite(self._reach).any())
        self._is_open = bool(np.isnan(self._cutoffs).all())

    def _set(self, index: int, ladder: Ladder, cutoff: Cutoff, may_go_beyond: bool) -> None:
        self._edges[index, :-1], self._probe_rates[index] = ladder.edges, cutoff.probe_rate
        if may_go_beyond and ladder.tested > ladder.certified:
            self._reach[index] = ladder.tested
        score = ladder.cutoff(cutoff.rungs, cutoff.beyond and may_go_beyond)
        if score is not None:
            self._cutoffs[index], self._rungs[index] = score, cutoff.rungs
            self._beyond[index] = score > ladder.certified

    def apply(
        self,
        reasons: NDArray[np.uint16],
        scores: Floats,
        certificates: Ints,
        case_ids: list[bytes],
    ) -> Steered:
        """Changes `reasons` in place."""
        if not self._ladders:
            return Steered()
        has_rung = passes = reasons == 0
        if self._reaches_further:
            has_rung = passes | (
                (reasons == _SCORE_TOO_HIGH) & (scores <= self._reach[certificates])
            )
        rungs = np.where(has_rung, self._rungs_of(scores, certificates), NO_RUNG).astype(np.uint8)
        if self._is_open:
            return Steered(rungs)

        affordable = rungs < self._rungs[certificates]
        reasons[affordable & self._beyond[certificates]] = 0
        held = np.flatnonzero(passes & ~affordable)
        reasons[held] = _ERROR_BUDGET
        probes = None
        if self._probe_rates.any():
            probes, ids = np.zeros(len(reasons), bool), [case_ids[row] for row in held.tolist()]
            key = "probe" + self._control.audit_key
            probes[held] = in_sample(ids, key, self._probe_rates[certificates[held]])
            reasons[probes] = 0
        return Steered(rungs, self._cutoffs[certificates], probes)

    def _rungs_of(self, scores: Floats, certificates: Ints) -> NDArray[np.integer]:
        if len(self._edges) == 3:
            # Several times as fast as a search, whose every step the processor guesses wrong.
            below: NDArray[np.uint8] = (self._edges[0, :-1, None] < scores).sum(0, np.uint8)
            return below
        # A bisection of every case's own ladder at once.
        first = certificates * RUNGS
        places, step = first.copy(), RUNGS
        while step := step // 2:
            places += step * (scores > self._edges.take(places + (step - 1)))
        return places - first
