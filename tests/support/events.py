"""Small params and events whose right decisions can be seen at a glance."""

import json
from dataclasses import replace
from datetime import UTC, datetime

from grounded_decision.policy.policy import Policy
from grounded_decision.policy.weights import Weights


def params_document(highest_score=0.5, actions=("allow",)):
    """Acts on a case exactly when its label_score is at most `highest_score`."""
    split = {"cases": 1000, "acts": 500, "errors": 0, "error_rate_upper_bound": 0.01}
    return {
        "status": "certified",
        "parameters": {
            "reconstruction_margin": -2,
            "operational_fk_prefactor": 0,
            "conformal_alpha": 0.5,
            "decision_line": None,
            "calibration_scores": {action: [highest_score] for action in actions},
        },
        "provenance": {
            "target": {"max_risk": 0.05, "confidence": 0.95, "measure": "error_rate_among_acts"},
            "grid": {
                "reconstruction_margins": [-2],
                "window_prefactors": [0],
                "decision_lines": [None],
                "conformal_alphas": [0.5],
            },
            "seed": 0,
            "risk_split": split,
            "holdout": split,
            "split_sizes": {"calibration": 1, "risk": 1000, "holdout": 1000},
            "configurations_tried": 1,
            "configurations_certified": 1,
            "minimum_risk_cases_needed": 59,
            "dataset_fingerprint": "data@000000000000",
            "warnings": [],
        },
    }


def model_params(model, highest_score=0.5, cap=None):
    """For one model, and with a cap weighed by `amount`."""
    (learned,) = Policy.from_dict(params_document(highest_score)).segments.values()
    weights = cap and Weights(by="amount", cap=cap, typical=cap / 10)
    return Policy.of(replace(learned, model=model, weights=weights))


def write_params(path, highest_score=0.5):
    """Returns the fingerprint."""
    path.write_text(json.dumps(params_document(highest_score)))
    return Policy.load(path).fingerprint


def evidence(case_id, score=0.1, **fields):
    event = {"case_id": case_id, "proposed_action": "allow", "evidence": {"label_score": score}}
    return event | fields


def outcome(case_id, correct=True, timestamp=None):
    event = {"case_id": case_id, "action_was_correct": correct}
    return event if timestamp is None else event | {"timestamp": timestamp}


def heartbeat(**fields):
    return {"heartbeat": True, "complete_through": datetime.now(UTC).isoformat()} | fields


def as_values(*events):
    return [event if isinstance(event, bytes) else json.dumps(event).encode() for event in events]
