"""One segment's settings and the record of how they were certified."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from enum import StrEnum
from functools import cached_property
from numbers import Real
from typing import Any, Literal, Self, TypedDict

import msgspec

from grounded_decision.cases.schema import RANGES
from grounded_decision.cases.spelling import spell_name
from grounded_decision.errors import UserError
from grounded_decision.policy import params_format
from grounded_decision.policy.checks import highest_usual_score, is_weight, top_of_float32
from grounded_decision.policy.decision import (
    DEFAULT_LIMITS,
    Calibration,
    EvidenceSnapshot,
    Limits,
    check_setting,
)
from grounded_decision.policy.grid import ParameterGrid
from grounded_decision.policy.params_format import PROVENANCE
from grounded_decision.policy.target import Procedure, RiskTarget
from grounded_decision.policy.weights import Weights
from grounded_decision.reasons import BIT, Reason

RecipeName = Literal["wide", "classic"]
# The years 1 to 9999.
DATES_MS = (-62_135_596_800_000, 253_402_300_799_999)


class LearningStatus(StrEnum):
    CERTIFIED = "certified"
    NO_SAFE_CONFIGURATION = "no_safe_configuration"


class SplitSizes(TypedDict):
    calibration: int
    risk: int
    holdout: int


@dataclass(frozen=True, slots=True)
class SplitReport:
    """What the chosen settings do on one part of the history."""

    cases: int
    acts: int
    errors: int
    # None for the risk part: the settings were chosen on it, so no plain bound holds there.
    error_rate_upper_bound: float | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.errors <= self.acts <= self.cases < 2**63:
            raise UserError("counts must satisfy 0 <= errors <= acts <= cases")
        if not 0 <= (self.error_rate_upper_bound or 0) <= 1:
            raise UserError("error_rate_upper_bound must lie in [0, 1]")

    @property
    def act_rate(self) -> float:
        return self.acts / self.cases if self.cases else 0.0


@dataclass(frozen=True, slots=True)
class Period:
    """The times of the history's first and last case."""

    first_ms: int
    last_ms: int
    # Set if errors rose towards the end: the settings passed on the cases from then on, too.
    rests_since_ms: int | None = None
    undated_cases: int = 0

    def __post_init__(self) -> None:
        since = self.first_ms if self.rests_since_ms is None else self.rests_since_ms
        if not DATES_MS[0] <= self.first_ms <= since <= self.last_ms <= DATES_MS[1]:
            raise UserError("the times must be dates, with first_ms <= rests_since_ms <= last_ms")


@dataclass(frozen=True, kw_only=True)
class LearnedParameters:
    """Settings for the four checks, and how they were certified.

    params_format.py says how to add a field.
    """

    status: LearningStatus

    reconstruction_margin: float
    operational_fk_prefactor: float
    conformal_alpha: float
    decision_line: float | None
    minimum_support: float = 0.0
    calibration_scores: Mapping[str, tuple[float, ...]]
    # What the history looked like. The gate holds whatever lies outside it.
    known_actions: tuple[str, ...] = ()
    require_support: bool = False
    scores_in_unit_interval: bool = False
    # The highest score that was tested. A higher one is an unusual case, whatever the alpha.
    highest_score: float | None = None
    # The same for each action whose own highest was lower.
    highest_by_action: Mapping[str, float] | None = None
    # No two scores of the history were the same float32, so all prints of one decide alike.
    float32_scores: bool = False
    # For a classifier, whose cases give a probability in place of an action and a score.
    classifier_actions: tuple[str, ...] = ()
    # The fields to segment or cluster by that every case of the history had.
    required_fields: tuple[str, ...] = ()
    # None weighs every case as 1.
    weights: Weights | None = None
    # The model whose scores were tested. None applies to every case.
    model: str | None = None
    # Where each action has its own target, the one action that this segment has.
    action: str | None = None

    target: RiskTarget
    grid: ParameterGrid
    procedure: Procedure = "bonferroni"
    recipe: RecipeName = "classic"
    seed: int
    # The level that the test spent, when segments or repeated attempts share 1 - confidence.
    significance: float | None = None
    cluster_by: str | None = None
    cases_before_clustering: int | None = None
    # Earlier cases that stood in for the calibration part.
    prior_cases: int = 0
    risk_split: SplitReport
    holdout: SplitReport
    split_sizes: SplitSizes
    configurations_tried: int
    configurations_certified: int
    minimum_risk_cases_needed: int
    dataset_fingerprint: str
    warnings: tuple[str, ...]
    period: Period | None = field(default=None, metadata=PROVENANCE)
    # With several actions, the acts and errors of each among the cases that the settings rest on.
    by_action: Mapping[str, tuple[int, int]] | None = field(default=None, metadata=PROVENANCE)
    # Cases with no outcome that were left out, as missing at random.
    unlabelled_cases: int = field(default=0, metadata=PROVENANCE)

    def __post_init__(self) -> None:
        for name in ("reconstruction_margin", "operational_fk_prefactor", "conformal_alpha"):
            check_setting(name, getattr(self, name))
        check_setting("min_support", self.minimum_support, "minimum_support")
        check_setting("min_support", self.decision_line or 0.0, "decision_line")
        low, high = self.score_range
        for highest in (self.highest_score or 0.0, *(self.highest_by_action or {}).values()):
            if not low <= highest <= high:
                raise UserError(f"the highest score tested must be a valid one, not {highest}")
        for action, scores in self.calibration_scores.items():
            if scores and not (
                low <= min(scores) and max(scores) <= high and not any(map(math.isnan, scores))
            ):
                expected = "lie in [0, 1]" if self.scores_in_unit_interval else "be finite"
                raise UserError(f"calibration_scores of {action!r} must {expected}")
        # Without its scores an action would pass the unusual-case check whatever its own score.
        if lost := set(self.known_actions) - set(self.calibration_scores):
            raise UserError(f"calibration_scores lacks the known action {min(lost)!r}")
        if not len(self.classifier_actions) == len(set(self.classifier_actions) - {""}) <= 2:
            raise UserError("classifier_actions must be one action or two different ones")
        if "" in (self.model, self.action):
            raise UserError("model and action must be names, or be left out")
        if self.certified and self.weights and not (self.weights.cap and self.weights.typical):
            raise UserError("certified weights must have their cap and their typical weight")
        if self.significance is not None and not 0 <= self.significance < 1:
            raise UserError(f"significance must lie in [0, 1), not {self.significance}")
        counts: dict[str, Any] = {name: getattr(self, name) or 0 for name in _COUNTS}
        counts |= {f"split_sizes.{part}": size for part, size in self.split_sizes.items()}
        if not all(0 <= errors <= acts < 2**63 for acts, errors in (self.by_action or {}).values()):
            raise UserError("by_action must list each action's acts, and then its errors")
        for name, count in counts.items():
            if not 0 <= count < 2**64:
                raise UserError(f"{name} must be from 0 to 2^64 - 1")

    @property
    def certified(self) -> bool:
        return self.status == LearningStatus.CERTIFIED

    @property
    def actions(self) -> tuple[str, ...]:
        """The actions that may be acted on."""
        return self.known_actions or tuple(self.calibration_scores)

    @property
    def weight_by(self) -> str | None:
        return self.weights.by if self.weights else None

    @property
    def weight_cap(self) -> float:
        """The heaviest case that may be acted on."""
        return (self.weights.cap or 0.0) if self.weights else 1.0

    @property
    def score_range(self) -> tuple[float, float]:
        return (0.0, 1.0) if self.scores_in_unit_interval else RANGES["label_score"]

    @cached_property
    def fingerprint(self) -> str:
        return params_format.fingerprint(self.document)

    @cached_property
    def document(self) -> bytes:
        """As compact JSON. Loading sets it to what was stored."""
        return params_format.to_document(self)

    @cached_property
    def most_scores(self) -> int:
        """The number of calibration scores of the action that has the most."""
        return max(map(len, self.calibration_scores.values()), default=0)

    def cutoff(self, action: str) -> float:
        """The highest score with which this action passes the unusual-case check."""
        scores = self.calibration(action)
        return min(highest_usual_score(scores, self.conformal_alpha), scores.highest)

    def highest_passing(self, action: str) -> float:
        """The cut-off, in whichever way it may be printed."""
        return top_of_float32(self.cutoff(action)) if self.float32_scores else self.cutoff(action)

    def limits(self, base: Limits = DEFAULT_LIMITS) -> Limits:
        """The learned settings, for `decide`. Of `base`, only `require_support=True` is kept."""
        return replace(self._limits, require_support=True) if base.require_support else self._limits

    def apply(
        self,
        evidence: EvidenceSnapshot,
        proposed_action: str,
        *,
        weight: float | None = None,
        model: object = None,
    ) -> EvidenceSnapshot:
        """The evidence with this action's calibration scores and the learned line, for `decide`.

        Params that weigh cases need the case's `weight`, and those that name a model its `model`.
        """
        scores = self.calibration(proposed_action)
        if reason := self.refusal(weight, model, scores):
            # Another model's scores may have another scale.
            scale = RANGES["label_score"] if reason is Reason.UNKNOWN_MODEL else self.score_range
            scores = Calibration((), scale, BIT[reason])
        line = evidence.p_threshold
        # An invalid line of the case's own stays, so that `decide` refuses it as the gate does.
        if self.decision_line is not None and (
            line is None or (not isinstance(line, str) and 0 <= line <= 1)
        ):
            line = self.decision_line
        score = evidence.label_score
        if self.float32_scores and isinstance(score, Real) and score <= self.score_range[1]:
            cutoff, highest = self._last_passing.get(proposed_action, (0.0, 0.0))
            score = cutoff if cutoff < score <= highest else score
        return EvidenceSnapshot(
            evidence.n,
            evidence.degree,
            evidence.lambda_hat,
            evidence.p_hat,
            line,
            score,
            evidence.support,
            scores,
        )

    def refusal(
        self, weight: object, model: object, scores: Calibration | None = None
    ) -> Reason | None:
        """Why a case is held for its weight or its model, whatever its evidence."""
        if self.weights and not (isinstance(weight, Real | Decimal) and is_weight(float(weight))):
            return Reason.INVALID_EVIDENCE
        if self.model is not None and spell_name(spell_name(model), [self.model]) != self.model:
            return Reason.UNKNOWN_MODEL
        if self.weights and isinstance(weight, Real | Decimal) and float(weight) > self.weight_cap:
            return None if scores is None or scores.refusal else Reason.OVER_WEIGHT_CAP
        return None

    def calibration(self, action: str) -> Calibration:
        known, otherwise = self._calibrations
        return known.get(action, otherwise)

    def explain(self) -> list[str]:
        """The certificate in plain words, with its assumptions."""
        from grounded_decision.explain.certificate import explain_parameters

        return explain_parameters(self)

    def to_dict(self) -> dict[str, Any]:
        document: dict[str, Any] = msgspec.json.decode(self.document)
        return document

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Self:
        learned: Self = params_format.from_document(document, cls)
        return learned

    @cached_property
    def _limits(self) -> Limits:
        return Limits(
            self.reconstruction_margin,
            self.operational_fk_prefactor,
            self.conformal_alpha,
            self.minimum_support,
            self.require_support,
        )

    @cached_property
    def _last_passing(self) -> dict[str, tuple[float, float]]:
        return {each: (self.cutoff(each), self.highest_passing(each)) for each in self.actions}

    @cached_property
    def _calibrations(self) -> tuple[dict[str, Calibration], Calibration]:
        if not self.certified:
            return {}, Calibration((), self.score_range, BIT[Reason.NO_CERTIFICATE])
        highest = math.inf if self.highest_score is None else self.highest_score
        own = self.highest_by_action or {}
        known = {
            action: Calibration(
                self.calibration_scores[action],
                self.score_range,
                highest=min(own.get(action, highest), highest),
            )
            for action in self.actions
        }
        return known, Calibration((), self.score_range, BIT[Reason.UNKNOWN_ACTION])


_COUNTS = (
    "seed",
    "cases_before_clustering",
    "prior_cases",
    "unlabelled_cases",
    "configurations_tried",
    "configurations_certified",
    "minimum_risk_cases_needed",
)
