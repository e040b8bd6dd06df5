"""A control log in memory, and small params to put in it."""

from dataclasses import replace

import msgspec

from grounded_decision.loop.control import fold
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.records.control import Configure, Publish, encode_record
from grounded_decision.loop.records.settings import DAY_MS, Settings
from grounded_decision.policy.params import LearnedParameters
from grounded_decision.policy.policy import Policy
from grounded_decision.policy.weights import Weights

START_MS = 20_000 * DAY_MS


def learned(acts_below=0.5, max_risk=0.05, certified=True, measure="error_rate_among_acts"):
    """Params that act on "allow" where the score is at most `acts_below`, a multiple of 0.01."""
    counts = {"cases": 1000, "acts": 500, "errors": 5, "error_rate_upper_bound": 0.03}
    alpha = round(1 - acts_below, 2) + 0.005
    return LearnedParameters.from_dict(
        {
            "status": "certified" if certified else "no_safe_configuration",
            "parameters": {
                "reconstruction_margin": -2.0 if certified else 1e12,
                "operational_fk_prefactor": 0.0,
                "conformal_alpha": alpha,
                "decision_line": None,
                "calibration_scores": {"allow": [step / 100 for step in range(1, 100)]},
            },
            "provenance": {
                "target": {"max_risk": max_risk, "confidence": 0.95, "measure": measure},
                "grid": {
                    "reconstruction_margins": [-2.0],
                    "window_prefactors": [0.0],
                    "decision_lines": [None],
                    "conformal_alphas": [alpha],
                },
                "seed": 0,
                "risk_split": counts,
                "holdout": counts,
                "split_sizes": {"calibration": 99, "risk": 1000, "holdout": 1000},
                "configurations_tried": 1,
                "configurations_certified": int(certified),
                "minimum_risk_cases_needed": 59,
                "dataset_fingerprint": "data@000000000000",
                "warnings": [],
            },
        }
    )


def policy(*segments, **options):
    if not segments:
        return Policy.of(learned(**options))
    return Policy({name: learned(**options) for name in segments}, "country")


def changed(params, **fields):
    segments = {name: replace(each, **fields) for name, each in params.segments.items()}
    return Policy(segments, params.segment_by)


def weighted(*segments, cap=1000.0, typical=100.0, **options):
    weights = Weights("amount", float(cap), False, float(typical), (50_000.0, 500.0))
    return changed(policy(*segments, **options), weights=weights)


def by_action(**max_risks):
    segments = {}
    for action, max_risk in max_risks.items():
        own = learned(max_risk=max_risk)
        scores = {action: own.calibration_scores["allow"]}
        segments[action] = replace(own, action=action, calibration_scores=scores)
    return Policy(segments, "proposed_action")


class ControlLog:
    def __init__(self, params=None, outcome_window_ms=DAY_MS, **settings):
        self.state, self.payloads, self.now_ms = ControlState(), [], START_MS
        self.configure(outcome_window_ms=outcome_window_ms, **settings)
        if params is not None:
            self.publish(params)

    def append(self, record):
        payload = record if isinstance(record, bytes | None) else encode_record(record)
        fold.apply(self.state, len(self.payloads), payload)
        self.payloads.append(payload)

    def operator(self, kind, **fields):
        self.append(kind(at_ms=self.now_ms, by="ada", **fields))

    def monitor(self, kind, **fields):
        defaults = {"at_ms": self.now_ms, "based_on": self.state.offset, "segment": ""}
        self.append(kind(**(defaults | fields)))

    def configure(self, audit_key="key", outcome_window_ms=DAY_MS, steer="off", **settings):
        settings = Settings(outcome_window_ms=outcome_window_ms, steer=steer, **settings)
        self.operator(Configure, settings=settings, audit_key=audit_key, topics={})

    def publish(self, params, **fields):
        self.operator(Publish, params=msgspec.Raw(params.to_json()), **fields)
