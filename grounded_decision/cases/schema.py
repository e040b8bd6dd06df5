"""The fields of a case, their ranges and their limits, for files, events and arrays alike."""

import sys

_LARGEST = sys.float_info.max

# The closed range of each evidence field. Infinities lie outside all of them.
RANGES = {
    "label_score": (-_LARGEST, _LARGEST),
    "n": (0.0, _LARGEST),
    "degree": (0.0, _LARGEST),
    "lambda_hat": (-1.0, 1.0),
    "p_hat": (0.0, 1.0),
    "p_threshold": (0.0, 1.0),
    "support": (0.0, 1.0),
}
# The order of the rows of `Cases.evidence`, which stored records rely on.
EVIDENCE_FIELDS = tuple(RANGES)
GRAPH_FIELDS = EVIDENCE_FIELDS[1:]
NUMBER_RANGES = RANGES | {"probability": (0.0, 1.0)}

# The field that names whose score a case has. It is read only under params that name a model.
MODEL = "model"
# Sums of many such weights, and of their squares, stay finite.
WEIGHT_RANGE = (0.0, 1e100)
# The user names the field to weigh by, so its column has a key that is no field's name.
WEIGHT = "#weight"
COLUMN_RANGES = NUMBER_RANGES | {WEIGHT: WEIGHT_RANGE}

TRUTH_FIELDS = ("action_was_correct", "label", "was_acted_on")
TIME_FIELDS = ("timestamp", "outcome_at")
# What is not known when a case is decided.
LATER_FIELDS = (*TRUTH_FIELDS, "outcome_at")

CASE_FIELDS = ("case_id", "proposed_action", *NUMBER_RANGES)
HISTORY_FIELDS = (*CASE_FIELDS, *TRUTH_FIELDS, *TIME_FIELDS)
OUTCOME_FIELDS = ("case_id", "action_was_correct", "label", "outcome_id", "timestamp")
HEARTBEAT_FIELDS = ("heartbeat", "complete_through", "source")

MAX_TEXT_CHARACTERS = 512


def needed_fields(classifier: bool) -> tuple[str, ...]:
    """What a case cannot be decided without. The last is its score."""
    if classifier:
        return "case_id", "probability"
    return "case_id", "proposed_action", "label_score"


def outcome_field(classifier: bool) -> str:
    return "label" if classifier else "action_was_correct"


def describe_range(field: str) -> str:
    low, high = COLUMN_RANGES[field]
    if high < _LARGEST:
        return f"from {low:g} to {high:g}"
    return f"at least {low:g}" if low > -_LARGEST else "finite"
