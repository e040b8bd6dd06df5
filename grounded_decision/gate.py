"""Deciding a batch of cases under a policy."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases.schema import EVIDENCE_FIELDS, RANGES
from grounded_decision.cases.spelling import spell_name
from grounded_decision.cases.table import Bools, Cases, Categories, Floats
from grounded_decision.policy import checks
from grounded_decision.policy.policy import Policy
from grounded_decision.reasons import BIT, Reason

_LOWEST, _HIGHEST = np.array([RANGES[name] for name in EVIDENCE_FIELDS]).T[:, :, None]
_BIT = {reason: np.uint16(bit) for reason, bit in BIT.items()}
_TABULATED_SIZES = 1 << 14


def invalid_evidence(cases: Cases) -> Bools:
    """Which cases lack a score, or have a value outside its field's range."""
    outside = cases.evidence < _LOWEST
    outside |= cases.evidence > _HIGHEST
    invalid: Bools = outside.any(axis=0) | np.isnan(cases.column("label_score"))
    return invalid


@cache
def _log_table() -> Floats:
    return np.fromiter(map(checks.log_size, range(_TABULATED_SIZES)), np.float64)


def log_sizes(n: Floats) -> Floats:
    """`checks.log_size` of each. numpy's own logarithm can differ from it in the last bit."""
    n = np.fmax(n, 0.0)
    whole = np.minimum(n, _TABULATED_SIZES - 1).astype(np.intp)
    logs = _log_table()[whole]
    others = np.flatnonzero(whole != n)
    if len(others):
        logs[others] = list(map(checks.log_size, n[others].tolist()))
    return logs


class Gate:
    """A policy laid out as tables, so that a batch costs the same however many segments it has."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        learned = list(policy.segments.values())
        self._segment_index = {name: index for index, name in enumerate(policy.segments)}
        actions = sorted({action for params in learned for action in params.actions})
        self._action_index = {action: index for index, action in enumerate(actions)}

        # The last row is for segments never seen, and the last column for actions never seen.
        shape = (len(learned) + 1, len(actions) + 1)
        self._highest_score = np.full(shape, np.inf)
        self._refusal = np.full(shape, BIT[Reason.UNKNOWN_ACTION], np.uint16)
        self._refusal[-1] = BIT[Reason.UNKNOWN_SEGMENT]
        uncertified = Reason.UNCERTIFIED_SEGMENT if policy.segment_by else Reason.NO_CERTIFICATE
        for row, params in enumerate(learned):
            if not params.certified:
                self._refusal[row] = BIT[uncertified]
                continue
            for action in params.actions:
                cell = row, self._action_index[action]
                self._refusal[cell] = 0
                self._highest_score[cell] = params.highest_passing(action)

        def setting(name: str) -> _Setting:
            values = [getattr(params, name) for params in learned]
            return _Setting(values, [params.certified for params in learned])

        self._margin = setting("reconstruction_margin")
        self._prefactor = setting("operational_fk_prefactor")
        self._line = setting("decision_line")
        self._minimum_support = setting("minimum_support")
        self._require_support = setting("require_support")
        self._unit_scores = np.array([p.scores_in_unit_interval for p in learned] + [False])

    def segments(self, cases: Cases) -> NDArray[np.int16]:
        """Each case's index in `policy.segments`, or -1 for a value never seen."""
        if self.policy.segment_by is None:
            return np.zeros(len(cases), np.int16)
        values = cases.categories(self.policy.segment_by)
        return _lookup(values, self._segment_index, -1).astype(np.int16)

    def reasons(
        self, cases: Cases, segments: NDArray[np.int16] | None = None
    ) -> NDArray[np.uint16]:
        """Each case's reasons to hold, as a mask of `reasons.BIT`. Zero means act."""
        rows: Any = 0
        if self.policy.segment_by is not None:
            rows = (self.segments(cases) if segments is None else segments).astype(np.intp)
        width = self._refusal.shape[1]
        cells = rows * width + _lookup(cases.actions, self._action_index, width - 1).astype(np.intp)
        score, n, degree, lambda_hat, p_hat, own_line, support = cases.evidence

        masks = (score > self._highest_score.take(cells)) * _BIT[Reason.UNUSUAL_CASE]
        # Invalid values may overflow or give NaN; their result is overwritten below.
        with np.errstate(all="ignore"):
            if not self._margin.is_always(checks.MARGIN_OFF):
                strength = checks.evidence_strength(degree, lambda_hat)
                strong = checks.is_strong(strength, self._margin[rows])
                masks |= ~strong * _BIT[Reason.WEAK_EVIDENCE]
            line = own_line
            if not self._line.is_always(None):
                learned_line = self._line[rows]
                line = np.where(np.isnan(learned_line), own_line, learned_line)
            log_n = 1.0 if self._prefactor.is_always(0.0) else log_sizes(n)
            clear = checks.is_clear_of_line(p_hat, line, log_n, self._prefactor[rows])
            masks |= ~clear * _BIT[Reason.KNIFE_EDGE]
        if not (self._minimum_support.is_always(0.0) and self._require_support.is_always(False)):
            optional = self._require_support[rows] == 0
            supported = checks.is_supported(support, self._minimum_support[rows], optional)
            masks |= ~supported * _BIT[Reason.LOW_SUPPORT]

        refusals = self._refusal.take(cells)
        reasons: NDArray[np.uint16] = masks * (refusals == 0) | refusals
        invalid = invalid_evidence(cases)
        outside_unit = (score < 0) | (score > 1)
        if outside_unit.any():
            invalid |= outside_unit & self._unit_scores[rows]
        for name in self.policy.required_fields:
            # Deciding needs no cluster, so cases that were read without one are not at fault.
            if name in cases.fields or name == self.policy.segment_by:
                column = cases.categories(name)
                invalid |= "" in column.names and column.isin([""])
        reasons[invalid] = BIT[Reason.INVALID_EVIDENCE]
        return reasons

    def held_by_reason(self, cases: Cases) -> dict[Reason, int]:
        """How many of the cases each reason holds. A case can have several."""
        masks = self.reasons(cases)
        counts = {reason: int(np.count_nonzero(masks & bit)) for reason, bit in _BIT.items()}
        return {reason: count for reason, count in counts.items() if count}


def _lookup(column: Categories, index: dict[str, int], default: int) -> NDArray[np.int32]:
    """Params of format 1 may spell a value otherwise than the cases do."""
    if not all(map(index.__contains__, column.names)):
        column = column.renamed([spell_name(name, index) for name in column.names])
    return column.lookup(index, default)


class _Setting:
    """One setting for each segment. Where all that can act agree, no look-up is made."""

    def __init__(self, values: list[float | None], certified: list[bool]) -> None:
        self._in_use = {value for value, used in zip(values, certified, strict=True) if used}
        self._table = np.array([*values, None], np.float64)  # None becomes NaN
        self._shared = self._table[certified.index(True) if any(certified) else 0]

    def is_always(self, value: float | None) -> bool:
        return self._in_use <= {value}

    def __getitem__(self, rows: Any) -> checks.Values:
        return self._table[rows] if len(self._in_use) > 1 else self._shared
