"""`doctor`'s verdict on the newest records of a topic. No value is ever quoted."""

import re
from collections import Counter

import msgspec

from grounded_decision.events import DecisionEvent, name_format
from worker.operator.doctor_findings import Finding, Level
from worker.operator.validation import Values

_CAUSES_SHOWN = 3
_SHAPES = [
    (re.compile(pattern, re.DOTALL), name)
    for pattern, name in (
        (
            rb'\s*\{\s*"schema"\s*:.*"payload"\s*:',
            "Kafka Connect's envelope; set value.converter.schemas.enable=false",
        ),
        (rb'\s*"\s*\{', "JSON inside a JSON string; encode it once"),
        (rb"\s*\[", "a JSON array; send one object in each record"),
        (rb"\s*\{\s*'", "a Python dict's text; send json.dumps of it"),
        (rb"\s*\{", ""),
        (rb"\s*<", "XML; send JSON"),
        (rb".*[\x00-\x08\x0e-\x1f]", "binary, such as Protobuf or Avro without a schema id"),
        (rb"eyJ[A-Za-z0-9+/]+=*\s*$", "JSON in base64; send the JSON itself"),
        (rb".*[,;\t]", "delimited text, such as CSV; send JSON"),
    )
]


def decision_faults(values: Values) -> dict[int, str]:
    decode, faults = msgspec.json.Decoder(DecisionEvent).decode, {}
    for position, value in enumerate(values):
        try:
            decode(value or b"")
        except (msgspec.DecodeError, ValueError, RecursionError):
            faults[position] = "not a decision; does something else write to this topic?"
    return faults


def judge_sample(topic: str, values: Values, faults: dict[int, str]) -> Finding:
    if not values:
        return Finding("sample", "ok", f"{topic} has no records to look at.")
    if not faults:
        return Finding("sample", "ok", f"The newest {len(values):,} records of {topic} are good.")
    causes = Counter(_shape(values[position]) or cause for position, cause in faults.items())
    listed = "; ".join(f"{cause} ({count:,})" for cause, count in causes.most_common(_CAUSES_SHOWN))
    level: Level = "failure" if 2 * len(faults) >= len(values) else "warning"
    counted = f"{len(faults):,} of the newest {len(values):,} records of {topic} are bad"
    return Finding("sample", level, f"{counted}: {listed}.")


def _shape(value: bytes | None) -> str:
    """The name of a wrong format, where it says more than the decoder's complaint."""
    if not value or name_format(value):
        return ""
    return next((name for pattern, name in _SHAPES if pattern.match(value)), "")
