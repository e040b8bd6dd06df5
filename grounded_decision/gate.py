"""Deciding a batch of cases under the params of one model or several."""

from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases.schema import EVIDENCE_FIELDS, MODEL, RANGES
from grounded_decision.cases.spelling import spell_name
from grounded_decision.cases.table import Bools, Cases, Categories, Floats
from grounded_decision.policy import checks
from grounded_decision.policy.models import Models, Params
from grounded_decision.reasons import BIT, Reason

_LOWEST, _HIGHEST = np.array([RANGES[name] for name in EVIDENCE_FIELDS]).T[:, :, None]
_BIT = {reason: np.uint16(bit) for reason, bit in BIT.items()}
_TABULATED_SIZES = 1 << 14
# In place of a certificate.
_NO_MODEL, _NO_SEGMENT = -2, -1
# An index for each case, or one for all.
Places: TypeAlias = Any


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
    """Params laid out as tables, so that a batch costs the same however many segments they have."""

    def __init__(self, policy: Params) -> None:
        self.policy = policy
        self.models = models = Models.of(policy)
        learned = [certificate.learned for certificate in models.certificates]
        actions = sorted({action for params in learned for action in params.actions})
        self._action_index = {action: index for index, action in enumerate(actions)}
        self._index_segments()
        self._index_models()

        # The last rows are for cases with no certificate, and the last column for unseen actions.
        shape = (len(learned) + 2, len(actions) + 1)
        self._highest_score = np.full(shape, np.inf)
        self._refusal = np.full(shape, BIT[Reason.UNKNOWN_ACTION], np.uint16)
        self._refusal[_NO_MODEL] = BIT[Reason.UNKNOWN_MODEL]
        self._refusal[_NO_SEGMENT] = BIT[Reason.UNKNOWN_SEGMENT]
        uncertified = Reason.UNCERTIFIED_SEGMENT if self._divisions else Reason.NO_CERTIFICATE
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
        self._weight_cap = setting("weight_cap")
        self._unit_scores = np.array([p.scores_in_unit_interval for p in learned] + [False] * 2)

    def _index_segments(self) -> None:
        """A table with an axis for each field that divides them. Its last entries are unseen."""
        keys = list(self.models.keys.values())
        self._divisions = {
            field: {value: code for code, value in enumerate(dict.fromkeys(k[axis] for k in keys))}
            for axis, field in enumerate(self.models.newest.divided_by)
        }
        indexes = list(self._divisions.values())
        self._segment_of = np.full([len(index) + 1 for index in indexes], -1, np.int16)
        for segment, key in enumerate(keys):
            self._segment_of[tuple(map(dict.__getitem__, indexes, key))] = segment

    def _index_models(self) -> None:
        self._model_index = self.models.places
        segments = {name: index for index, name in enumerate(self.models.segments)}
        self._row_of = np.full((len(self.models.policies) + 1, len(segments) + 1), _NO_SEGMENT)
        self._row_of[-1] = _NO_MODEL
        for row, (model, segment, _) in enumerate(self.models.certificates):
            self._row_of[self._model_index[model], segments[segment]] = row

    def segments(self, cases: Cases) -> NDArray[np.int16]:
        """Each case's index in `policy.segments`, or -1 for a value never seen."""
        if not self._divisions:
            return np.zeros(len(cases), np.int16)
        codes = (_lookup(cases.categories(f), index, -1) for f, index in self._divisions.items())
        segments: NDArray[np.int16] = self._segment_of[tuple(codes)]
        return segments

    def model_of(self, cases: Cases) -> NDArray[np.int32] | int:
        """Each case's index in `models.policies`, or -1. One number if no params name a model."""
        if list(self._model_index) == [""]:
            return 0
        return _lookup(cases.categories(MODEL), self._model_index, self._model_index.get("", -1))

    def versions(self, cases: Cases) -> Categories:
        """The fingerprint of the params that decide each case, or "" if its model has none."""
        names = (*(policy.fingerprint for policy in self.models.policies.values()), "")
        return Categories(names, np.full(len(cases), self.model_of(cases) % len(names), np.int32))

    def certificates(self, cases: Cases, segments: NDArray[np.int16] | None = None) -> Places:
        """Each case's index in `models.certificates`. Below 0 it has none, and is held."""
        if not self._divisions:
            return self._row_of[self.model_of(cases), 0]
        segments = self.segments(cases) if segments is None else segments
        return self._row_of[self.model_of(cases), segments]

    def reasons(self, cases: Cases, certificates: Places | None = None) -> NDArray[np.uint16]:
        """Each case's reasons to hold, as a mask of `reasons.BIT`. Zero means act."""
        rows = self.certificates(cases) if certificates is None else certificates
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

        invalid = invalid_evidence(cases)
        if weight_by := self.models.weight_by:
            weights = cases.weights(weight_by)
            masks[weights > self._weight_cap[rows]] = BIT[Reason.OVER_WEIGHT_CAP]
            invalid |= ~checks.is_weight(weights)
        refusals = self._refusal.take(cells)
        reasons: NDArray[np.uint16] = masks * (refusals == 0) | refusals
        outside_unit = (score < 0) | (score > 1)
        if outside_unit.any():
            invalid |= outside_unit & self._unit_scores[rows]
        for name in self.models.required_fields:
            # Deciding needs no cluster, so cases that were read without one are not at fault.
            if name in cases.fields or name in self._divisions:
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
    """One setting for each certificate. Where all that can act agree, no look-up is made."""

    def __init__(self, values: list[float | None], certified: list[bool]) -> None:
        self._in_use = {value for value, used in zip(values, certified, strict=True) if used}
        self._table = np.array([*values, None, None], np.float64)  # None becomes NaN
        self._shared = self._table[certified.index(True) if any(certified) else 0]

    def is_always(self, value: float | None) -> bool:
        return self._in_use <= {value}

    def __getitem__(self, rows: Places) -> checks.Values:
        return self._table[rows] if len(self._in_use) > 1 else self._shared
