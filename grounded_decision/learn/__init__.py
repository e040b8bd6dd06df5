"""Learning certified params. Names load on first use, so that not every import needs numpy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from grounded_decision.learn.arrays import (
        CaseArrays,
        case_arrays,
        decision_line_candidates,
        predicted_acts,
    )
    from grounded_decision.learn.bounded_loss import LossTest, learn_then_test
    from grounded_decision.learn.columns import history_from_columns
    from grounded_decision.learn.fingerprint import dataset_fingerprint
    from grounded_decision.learn.historical import HistoricalCase
    from grounded_decision.learn.learner import learn_parameters, learning_run
    from grounded_decision.learn.monitor import MonitorStatus, RiskMonitor
    from grounded_decision.learn.recipe import CLASSIC, WIDE, Recipe
    from grounded_decision.learn.run import CandidateTest, LearningRun
    from grounded_decision.learn.segments import PolicyRun, learn_policy, learn_segment, policy_run
    from grounded_decision.learn.statistics import (
        binomial_cdf,
        lower_confidence_bound,
        minimum_trials_to_certify,
        p_value_risk_below,
        upper_confidence_bound,
    )
    from grounded_decision.policy.grid import ParameterGrid
    from grounded_decision.policy.params import LearnedParameters, LearningStatus, SplitReport
    from grounded_decision.policy.policy import Policy
    from grounded_decision.policy.target import Procedure, RiskMeasure, RiskTarget
    from grounded_decision.policy.weights import Weights

__all__ = [
    "CLASSIC",
    "WIDE",
    "CandidateTest",
    "CaseArrays",
    "HistoricalCase",
    "LearnedParameters",
    "LearningRun",
    "LearningStatus",
    "LossTest",
    "MonitorStatus",
    "ParameterGrid",
    "Policy",
    "PolicyRun",
    "Procedure",
    "Recipe",
    "RiskMeasure",
    "RiskMonitor",
    "RiskTarget",
    "SplitReport",
    "Weights",
    "binomial_cdf",
    "case_arrays",
    "dataset_fingerprint",
    "decision_line_candidates",
    "history_from_columns",
    "learn_parameters",
    "learn_policy",
    "learn_segment",
    "learn_then_test",
    "learning_run",
    "lower_confidence_bound",
    "minimum_trials_to_certify",
    "p_value_risk_below",
    "policy_run",
    "predicted_acts",
    "upper_confidence_bound",
]

# Those without numpy come first, so that looking up one of their names does not load it.
_MODULES = (
    "learn.statistics",
    "policy.target",
    "policy.weights",
    "policy.grid",
    "policy.params",
    "policy.policy",
    "learn.monitor",
    "learn.columns",
    "learn.historical",
    "learn.fingerprint",
    "learn.arrays",
    "learn.bounded_loss",
    "learn.recipe",
    "learn.run",
    "learn.learner",
    "learn.segments",
)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (import_module(f"grounded_decision.{module}") for module in _MODULES)
    globals()[name] = next(getattr(module, name) for module in modules if hasattr(module, name))
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
