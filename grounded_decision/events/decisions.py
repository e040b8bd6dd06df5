"""Decision events."""

from collections.abc import Iterable
from itertools import repeat
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases.schema import EVIDENCE_FIELDS
from grounded_decision.cases.table import (
    Bools,
    Cases,
    Categories,
    Floats,
)
from grounded_decision.events.records import encode_event
from grounded_decision.reasons import Verdict, reasons_in

_encode_lines = msgspec.json.Encoder().encode_lines


class Evidence(msgspec.Struct, omit_defaults=True, gc=False):
    label_score: float | None = None
    n: int | float | None = None
    degree: float | None = None
    lambda_hat: float | None = None
    p_hat: float | None = None
    p_threshold: float | None = None
    support: float | None = None


class DecisionEvent(msgspec.Struct, omit_defaults=True, gc=False):
    case_id: str
    verdict: str
    reasons: msgspec.Raw
    proposed_action: str
    params: str | None
    decided_at_ms: int
    evidence: Evidence
    audit: bool = False
    cutoff: float | None = None
    probe: bool = False


def encode_decisions(
    cases: Cases,
    reasons: NDArray[np.uint16],
    params: Categories | str | None,
    decided_at_ms: int,
    *,
    evidence: Iterable[Evidence] | None = None,
    audit: Bools | None = None,
    cutoffs: Floats | None = None,
    probes: Bools | None = None,
) -> list[bytes]:
    """One decision event for each case. `params` is one version, or each case's own.

    Pass `evidence` if it is at hand, to save rebuilding it.
    """
    masks = reasons.tolist()
    verdicts = {mask: (Verdict.HOLD if mask else Verdict.ACT).value for mask in set(masks)}
    listed = {mask: msgspec.Raw(encode_event(reasons_in(mask))) for mask in verdicts}
    decisions = map(
        DecisionEvent,
        cases.case_ids.tolist(),
        map(verdicts.__getitem__, masks),
        map(listed.__getitem__, masks),
        cases.actions.tolist(),
        _versions(params),
        repeat(decided_at_ms),
        evidence_of(cases) if evidence is None else evidence,
        repeat(False) if audit is None else audit.tolist(),
        repeat(None) if cutoffs is None else np.ma.masked_invalid(cutoffs).tolist(),
        repeat(False) if probes is None else probes.tolist(),
    )
    return _encode_lines(decisions).split(b"\n")[:-1]


def _versions(params: Categories | str | None) -> Iterable[str | None]:
    if not isinstance(params, Categories):
        return repeat(params)
    names, codes = [name or None for name in params.names], params.codes
    if len(codes) and (codes == codes[0]).all():
        return repeat(names[codes[0]])
    return map(names.__getitem__, codes.tolist())


def evidence_of(cases: Cases) -> Iterable[Evidence]:
    return map(Evidence, *map(as_json, EVIDENCE_FIELDS, cases.evidence))


def as_json(field: str, column: Floats) -> list[Any]:
    absent = ~np.isfinite(column)
    if field != "n" and not absent.any():
        return list(column.tolist())
    values = column.astype(object)
    if field == "n":
        whole = (np.abs(column) < 2**53) & (column == np.floor(column))
        values[whole] = column[whole].astype(np.int64)
    values[absent] = None
    return list(values.tolist())
