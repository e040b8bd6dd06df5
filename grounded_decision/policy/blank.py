"""Params that certify nothing and only state the promise, for a cold start to learn towards."""

from collections.abc import Mapping

from grounded_decision.policy.checks import MARGIN_CLOSED
from grounded_decision.policy.grid import ParameterGrid
from grounded_decision.policy.params import LearnedParameters, LearningStatus, SplitReport
from grounded_decision.policy.policy import ACTION, Policy
from grounded_decision.policy.target import RiskTarget
from grounded_decision.policy.weights import Weights


def blank_policy(
    targets: Mapping[str, RiskTarget], weights: Weights | None, classifier_actions: tuple[str, ...]
) -> Policy:
    """`targets` are by action, or one for all under ""."""
    segments = {
        action: LearnedParameters(
            status=LearningStatus.NO_SAFE_CONFIGURATION,
            reconstruction_margin=MARGIN_CLOSED,
            operational_fk_prefactor=0.0,
            conformal_alpha=0.0,
            decision_line=None,
            calibration_scores={},
            classifier_actions=classifier_actions,
            weights=weights,
            action=action or None,
            target=target,
            grid=ParameterGrid(),
            seed=0,
            risk_split=SplitReport(0, 0, 0),
            holdout=SplitReport(0, 0, 0),
            split_sizes={"calibration": 0, "risk": 0, "holdout": 0},
            configurations_tried=0,
            configurations_certified=0,
            minimum_risk_cases_needed=0,
            dataset_fingerprint="",
            warnings=(),
        )
        for action, target in sorted(targets.items())
    }
    return Policy(segments, None if "" in segments else ACTION)
