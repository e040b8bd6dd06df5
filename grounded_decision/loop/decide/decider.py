"""The decide role's logic: cases and the control state in, verdicts and ledger entries out."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases.table import Bools, Cases, Categories, Floats, Ints
from grounded_decision.gate import Gate, invalid_evidence
from grounded_decision.loop.control.options import silent_actions
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.decide.sampling import in_sample
from grounded_decision.loop.decide.steered import Steered, SteeredGate
from grounded_decision.loop.records.counts import Kind
from grounded_decision.loop.records.cutoffs import Cutoffs
from grounded_decision.loop.records.ledger import Decisions, cohort_of
from grounded_decision.policy.checks import is_weight
from grounded_decision.policy.policy import ACTION
from grounded_decision.reasons import BIT, Reason

INVALID = BIT[Reason.INVALID_EVIDENCE]


@dataclass(frozen=True, slots=True)
class Decided:
    reasons: NDArray[np.uint16]
    # None unless an audit rate is set.
    audit: Bools | None
    entries: Decisions
    steered: Steered
    # Each case's place in `control.models.certificates`, or below 0.
    certificates: Ints
    # The version of the params that decided each case. "" or None stands for none.
    versions: Categories | None


class Decider:
    """Follows a control state, and prepares a gate only when the params change."""

    def __init__(self, control: ControlState) -> None:
        self._control = control
        self._gate: Gate | None = None
        self._steering = SteeredGate(control)
        self._whole: tuple[int, Bools] | None = None

    def decide(
        self,
        cases: Cases,
        decided_at_ms: int | Ints,
        stale: Bools | None = None,
        cutoffs: Cutoffs | None = None,
    ) -> Decided:
        """`cutoffs` are the monitor's newest, if it has sent any."""
        control, settings = self._control, self._control.settings
        assert settings is not None
        segments, certificates, reasons = self._check(cases)
        invalid = reasons == INVALID
        if stale is not None:
            reasons[stale & ~invalid] |= BIT[Reason.STALE_EVIDENCE]
        case_ids = list(map(str.encode, cases.case_ids.tolist()))
        self._steering.follow(cutoffs)
        steered = self._steering.apply(reasons, cases.column("label_score"), certificates, case_ids)
        holds = control.holds()
        if any(holds):
            # The last entry serves segments never seen, which the gate holds anyway.
            imposed = np.array([*holds, 0], np.uint16)[segments]
            reasons = np.where((imposed != 0) & ~invalid, imposed, reasons)
            if steered.probes is not None:
                steered.probes[reasons != 0] = False

        audit = None
        if settings.audit_rate is not None:
            audit = in_sample(case_ids, control.audit_key, settings.audit_rate)
        acted = reasons == 0
        kinds = np.where(acted, Kind.ACTED, Kind.HELD)
        if settings.silence_means_correct:
            known = control.models.known_values(ACTION) if control.models else ()
            silent = cases.actions.isin(silent_actions(settings, known))
            kinds[acted & silent] = Kind.ACTED_SILENCE_IS_CORRECT
        uncounted = invalid
        if audit is not None:
            uncounted = invalid | ~(audit | self._counted_whole()[segments])
        kinds[uncounted] = np.where(acted[uncounted], Kind.ACTED_UNCOUNTED, Kind.HELD_UNCOUNTED)

        texts = {name: column.tolist() for name, column in cases.fields.items()}
        entries = Decisions.of(
            case_ids,
            texts | {ACTION: cases.actions.tolist()},
            decided_at=decided_at_ms,
            cohort=cohort_of(decided_at_ms, settings.cohort_ms),
            slice=cohort_of(decided_at_ms, settings.slice_ms),
            activation=control.activation,
            segment=segments,
            kind=kinds,
            action_class=cases.actions.isin(control.classifier_actions[1:]),
            rung=steered.rungs,
            unaudited=False if audit is None else ~audit,
            evidence=cases.evidence.T,
            **self._weigh(cases, segments),
        )
        versions = self._gate.versions(cases) if self._gate and control.in_force else None
        return Decided(reasons, audit, entries, steered, certificates, versions)

    def _check(self, cases: Cases) -> tuple[NDArray[np.int16], Ints, NDArray[np.uint16]]:
        """Each case's segment, its certificate, and the params' reasons to hold it."""
        if (models := self._control.models) is None:
            self._gate, count = None, len(cases)
            reasons = np.where(invalid_evidence(cases), INVALID, BIT[Reason.NO_CERTIFICATE])
            return np.zeros(count, np.int16), np.full(count, -1), reasons.astype(np.uint16)
        if self._gate is None or self._gate.models is not models:
            self._gate = Gate(models)
            scales = map(self._control.scale_of, models.segments)
            # The last is for segments never seen.
            table = [*((scale.parts_per_unit, scale.caps[-1]) for scale in scales), (0, 0)]
            self._parts_per_unit, self._most_parts = np.array(table, np.float64).T
        segments = self._gate.segments(cases)
        certificates = self._gate.certificates(cases, segments)
        return segments, np.full(len(cases), certificates), self._gate.reasons(cases, certificates)

    def _counted_whole(self) -> Bools:
        """By segment, whether its cases count outside the audit sample too."""
        control = self._control
        if self._whole is None or self._whole[0] != control.offset:
            flags = [*map(control.audit_adds_to_feed, control.segments), False]
            self._whole = control.offset, np.array(flags)
        return self._whole[1]

    def _weigh(self, cases: Cases, segments: NDArray[np.int16]) -> dict[str, Floats]:
        """The ledger's columns. A case above the cap, which is held, counts as one at it."""
        if (weight_by := self._control.weight_by) is None:
            return {}
        weights = cases.weights(weight_by)
        parts = np.rint(np.where(is_weight(weights), weights, 0) * self._parts_per_unit[segments])
        return {"weight": weights, "parts": np.minimum(parts, self._most_parts[segments])}
