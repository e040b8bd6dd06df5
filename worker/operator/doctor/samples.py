"""`doctor`'s verdict on the newest records of a topic. No value is ever quoted."""

import re
from collections import Counter
from collections.abc import Iterator

import msgspec

from grounded_decision.cases.schema import MODEL
from grounded_decision.cases.table import Cases
from grounded_decision.events import DecisionEvent, name_format
from grounded_decision.events.records import Values
from grounded_decision.gate import Gate
from grounded_decision.policy.models import Models, Params
from grounded_decision.reasons import BIT, Reason
from grounded_decision.wording import exact_amount, listed
from worker.operator.doctor.findings import Finding, Level
from worker.topics.inputs import Inputs

_CAUSES_SHOWN = 3
_MOST_OVER_CAP = 0.2
_SHAPES = [
    (re.compile(pattern, re.DOTALL), name)
    for pattern, name in (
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


def judge_inputs(topic: str, inputs: Inputs, policy: Params | None) -> Iterator[Finding]:
    faults, hint = inputs.faults(policy), inputs.hint(policy)
    faults = {place: cause.replace(f"; {hint} reads it", "") for place, cause in faults.items()}
    findings = [_judge(topic, inputs.values, faults)]
    if policy and inputs.topic == "evidence":
        findings += _judge_cases(topic, inputs.evidence(policy).cases, Models.of(policy))
    yield from (each for each in findings if each.level != "ok" or len(findings) == 1)
    if hint:
        levels = {each.level for each in findings}
        level: Level = "failure" if "failure" in levels else "warning"
        yield Finding("mapping", level, f"To read {topic}, give `run`: {hint}")


def _judge_cases(topic: str, cases: Cases, models: Models) -> Iterator[Finding]:
    """Records that are good, but whose cases would be held for their model or their weight."""
    reasons = Gate(models).reasons(cases)
    unknown, unnamed = reasons == BIT[Reason.UNKNOWN_MODEL], cases.categories(MODEL).isin([""])
    heavy = int((reasons == BIT[Reason.OVER_WEIGHT_CAP]).sum())
    cap = max(certificate.learned.weight_cap for certificate in models.certificates)
    causes = {
        f"they have no `{MODEL}`": int((unknown & unnamed).sum()),
        f"their model has no params. Those in force are for {listed([*models.policies])}": int(
            (unknown & ~unnamed).sum()
        ),
        # Any cap holds a few.
        f"their `{models.weight_by}` is over the cap of {exact_amount(cap)}. Is it in the "
        "history's unit?": heavy * (heavy > _MOST_OVER_CAP * len(cases)),
    }
    for cause, count in causes.items():
        if count:
            held = f"{count:,} of the newest {len(cases):,} cases of {topic} would be held: {cause}"
            level: Level = "failure" if 2 * count >= len(cases) else "warning"
            yield Finding("sample", level, held + "." * (not cause.endswith("?")))


def judge_decisions(topic: str, values: Values) -> Finding:
    decode, faults = msgspec.json.Decoder(DecisionEvent).decode, {}
    for position, value in enumerate(values):
        try:
            decode(value or b"")
        except (msgspec.DecodeError, ValueError, RecursionError):
            faults[position] = "not a decision; does something else write to this topic?"
    return _judge(topic, values, faults)


def _judge(topic: str, values: Values, faults: dict[int, str]) -> Finding:
    if not values:
        return Finding("sample", "ok", f"{topic} has no records to look at.")
    if not faults:
        return Finding("sample", "ok", f"The newest {len(values):,} records of {topic} are good.")
    causes = Counter(_shape(values[position]) or cause for position, cause in faults.items())
    named = "; ".join(f"{cause} ({count:,})" for cause, count in causes.most_common(_CAUSES_SHOWN))
    level: Level = "failure" if 2 * len(faults) >= len(values) else "warning"
    counted = f"{len(faults):,} of the newest {len(values):,} records of {topic} are bad"
    return Finding("sample", level, f"{counted}: {named}.")


def _shape(value: bytes | None) -> str:
    """The name of a wrong format, where it says more than the decoder's complaint."""
    if not value or name_format(value):
        return ""
    return next((name for pattern, name in _SHAPES if pattern.match(value)), "")
