"""The layout of params.json."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from grounded_decision.errors import UserError

if TYPE_CHECKING:
    from grounded_decision.policy.params import LearnedParameters

_Learned = TypeVar("_Learned", bound="LearnedParameters")

FORMAT_VERSION = 1
# What the learner writes leaves room for an envelope in a Kafka message of 1 MB.
MAX_WRITTEN_BYTES = 900_000
MAX_READ_BYTES = 16_000_000

# The keys under "parameters", which decide cases. All others but the status are provenance.
_PARAMETERS = (
    "reconstruction_margin",
    "operational_fk_prefactor",
    "conformal_alpha",
    "decision_line",
    "minimum_support",
    "known_actions",
    "require_support",
    "scores_in_unit_interval",
    "calibration_scores",
)


class _Sections(msgspec.Struct):
    status: str
    parameters: dict[str, Any]
    provenance: dict[str, Any]


def to_document(learned: "LearnedParameters") -> dict[str, Any]:
    # Through JSON, so that the result holds plain lists and equals what a file gives back.
    flat = {field.name: getattr(learned, field.name) for field in fields(learned)}
    flat = msgspec.json.decode(msgspec.json.encode(flat, enc_hook=float))
    return {
        "format_version": FORMAT_VERSION,
        "status": flat.pop("status"),
        "parameters": {name: flat.pop(name) for name in _PARAMETERS},
        "provenance": flat,
    }


def from_document(document: Mapping[str, Any], kind: type[_Learned]) -> _Learned:
    check_version(document)
    if "segments" in document:
        raise UserError("these params have segments: load them as a Policy")
    try:
        sections = msgspec.convert(document, _Sections)
        # A misspelt setting would otherwise fall back to a default that acts more.
        if unknown := sections.parameters.keys() - set(_PARAMETERS):
            raise UserError(f"parameters has the unknown key {min(unknown)!r}")
        flat = {k: v for k, v in sections.provenance.items() if k not in _PARAMETERS}
        # The defaults that a caller of RiskTarget gets would here state a promise never tested.
        target = flat.get("target")
        if isinstance(target, Mapping) and (lost := {"confidence", "measure"} - target.keys()):
            raise UserError(f"target lacks {min(lost)}")
        if isinstance(flat.get("grid"), Mapping):
            flat["grid"] = {"minimum_supports": [0.0], **flat["grid"]}
        learned = msgspec.convert({**flat, **sections.parameters, "status": sections.status}, kind)
    except msgspec.ValidationError as error:
        raise refusal(error) from None
    if "scores_in_unit_interval" in sections.parameters:
        return learned
    # Where the file does not say, its scores do: a scorer's -1 must not pass for a safe case.
    scores = [score for each in learned.calibration_scores.values() for score in each]
    in_unit_interval = bool(scores) and min(scores) >= 0 and max(scores) <= 1
    return replace(learned, scores_in_unit_interval=in_unit_interval)


def refusal(error: msgspec.ValidationError) -> UserError:
    return UserError(str(error).replace("`$.", "`"))


def check_version(document: object) -> None:
    if not isinstance(document, Mapping):
        raise UserError("params must be a JSON object")
    version = document.get("format_version", FORMAT_VERSION)
    if type(version) is not int or version < 1:
        raise UserError(f"format_version must be a whole number from 1, not {version!r}")
    if version > FORMAT_VERSION:
        raise UserError(
            f"format_version is {version}, but this release reads up to {FORMAT_VERSION}: "
            "upgrade grounded-decision"
        )


def fingerprint(document: Mapping[str, Any]) -> str:
    """A hash of the content, whatever the spacing and key order of the file."""
    canonical = json.dumps(document, sort_keys=True, separators=(",", ":"))
    return "params@" + hashlib.sha256(canonical.encode()).hexdigest()[:12]


# A JSON string holds no raw line break, so this never matches inside one.
_LIST_OF_NUMBERS = re.compile(rb"\[\n[-+.,\deEnul\s]*\]")


def encode(document: Mapping[str, Any]) -> bytes:
    """Indented JSON, with each list of numbers on one line to keep the size down."""
    text = msgspec.json.format(msgspec.json.encode(document), indent=2)
    return _LIST_OF_NUMBERS.sub(lambda found: b"".join(found[0].split()), text) + b"\n"


def decode(data: bytes) -> Any:
    if len(data) > MAX_READ_BYTES:
        raise UserError(f"over {MAX_READ_BYTES // 10**6} MB, which is too large for a params file")
    try:
        document = json.loads(data, object_pairs_hook=_without_repeats)
        msgspec.json.encode(document)  # refuses half a surrogate pair, which no output can take
        return document
    except UserError:
        raise
    except RecursionError:
        raise UserError("nested too deeply for a params file") from None
    except ValueError as error:
        raise UserError(f"not valid JSON ({error})") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    document: dict[str, Any] = {}
    for key, value in pairs:
        if key in document:
            raise UserError(f"the key {key!r} is given twice")
        document[key] = value
    return document
