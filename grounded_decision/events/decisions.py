"""Decision events."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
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
    Ints,
)
from grounded_decision.events.records import encode_event
from grounded_decision.pieces import Pieces
from grounded_decision.reasons import Verdict, reasons_in

_encode_lines = msgspec.json.Encoder().encode_lines
_NEED_NO_ESCAPE = bytes(set(range(32, 256)) - set(b'"\\'))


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
    reasons: Sequence[str]
    proposed_action: str
    params: str | None
    decided_at_ms: int
    evidence: Evidence | None
    audit: bool = False
    cutoff: float | None = None
    probe: bool = False


def encode_decisions(
    cases: Cases,
    reasons: NDArray[np.uint16],
    params: Categories | str | None,
    decided_at_ms: int,
    *,
    case_ids: Pieces | None = None,
    evidence: Pieces | None = None,
    audit: Bools | None = None,
    cutoffs: Floats | None = None,
    probes: Bools | None = None,
) -> Pieces:
    """One decision event for each case. `params` is one version, or each case's own.

    Pass the encoded `case_ids` and `evidence` if they are at hand, to save rebuilding them.
    """
    if not isinstance(params, Categories):
        params = Categories((params or "",), np.zeros(len(cases), np.int32))
    # Cases differ in their ids and evidence. The rest has few forms, and each is encoded once.
    columns = reasons, cases.actions.codes, params.codes, audit, cutoffs, probes
    firsts, forms = _distinct_rows([column for column in columns if column is not None])
    rows = (column[firsts].tolist() if column is not None else firsts * 0 for column in columns)
    middles, ends = [], []
    for mask, action, version, *marks in zip(*rows, strict=True):
        marks[1] = None if cutoffs is None or np.isnan(marks[1]) else marks[1]
        before, between, end = _form(
            mask, cases.actions.names[action], params.names[version], *marks
        )
        middles.append(b"%b%d%b" % (before, decided_at_ms, between))
        ends.append(end)
    ids = _escaped(case_ids or Pieces.of(list(map(str.encode, cases.case_ids.tolist()))))
    evidence = evidence or encode_each(evidence_of(cases))
    ending = ends[0] if len(set(ends)) == 1 else Pieces.chosen(ends, forms)
    return b'{"case_id":"' + ids + Pieces.chosen(middles, forms) + evidence + ending + b"}"


def encode_each(evidence: Iterable[Evidence]) -> Pieces:
    return Pieces.of(_encode_lines(evidence).split(b"\n")[:-1])


@lru_cache(maxsize=4096)
def _form(
    mask: int, action: str, version: str, audit: int, cutoff: float | None, probe: int
) -> tuple[bytes, bytes, bytes]:
    """A decision's text from its id to its time, from there to its evidence, and its marks."""
    verdict, reasons = Verdict.HOLD if mask else Verdict.ACT, reasons_in(mask)
    event = DecisionEvent(
        "", verdict, reasons, action, version or None, 0, None, bool(audit), cutoff, bool(probe)
    )
    before, _, end = encode_event(event).rpartition(b'0,"evidence":null')
    return before.removeprefix(b'{"case_id":"'), b',"evidence":', end[:-1]


def _distinct_rows(columns: list[NDArray[Any]]) -> tuple[Ints, Ints]:
    """A row for each distinct combination of values, and each row's place among those."""
    count = len(columns[0])
    keys, size = np.zeros(count, np.int64), 1
    for column in columns:
        if column.dtype.kind == "f":
            column = np.unique(column, return_inverse=True)[1]
        if (values := int(column.max(initial=0)) + 1) > 1:
            keys, size = keys * values + column, size * values
        if size > max(count, 2**10):
            distinct, keys = np.unique(keys, return_inverse=True)
            size = len(distinct)
    row_of = np.full(size, -1)
    row_of[keys] = np.arange(count)
    is_used = row_of >= 0
    return row_of[is_used], (is_used.cumsum() - 1)[keys]


def _escaped(texts: Pieces) -> Pieces:
    """As they stand between the quotes of a JSON string."""
    (column,) = texts.columns
    if b"".join(column).translate(None, _NEED_NO_ESCAPE):  # type: ignore[arg-type]
        return Pieces.of([encode_event(text.decode())[1:-1] for text in texts.tolist()])
    return texts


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
