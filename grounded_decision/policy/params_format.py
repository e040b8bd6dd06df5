"""The layout of params.json, and the version that names its content.

A version never changes. In format 2 it is the hash of the document as it was stored, with any
provenance that this release does not know. In format 1 it is the hash of the document with its
defaults filled in, and that format's keys are closed.

To add a field, give `LearnedParameters` one whose default means what params meant without it. It
is written only when it differs from that, and the document is then of format 2. It goes under
"parameters", where a reader that does not know it refuses the params; or, if it is marked
`PROVENANCE` since it changes neither a decision nor the promise, where such a reader ignores it.
A new meaning or choice for an existing key needs a new key under "parameters" beside it.
"""

import hashlib
import json
import re
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

import msgspec

from grounded_decision.errors import NewerFormatError, UserError

FORMAT_VERSION = 2
# What the learner writes leaves room for an envelope in a Kafka message of 1 MB.
MAX_WRITTEN_BYTES = 900_000
MAX_READ_BYTES = 16_000_000
# Versions of format 2 rely on this.
_LONG_LIST = 16

PROVENANCE = {"section": "provenance"}

_FORMAT_1_PARAMETERS = (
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
_FORMAT_1_PROVENANCE = (
    "target",
    "grid",
    "procedure",
    "recipe",
    "seed",
    "significance",
    "cluster_by",
    "cases_before_clustering",
    "prior_cases",
    "risk_split",
    "holdout",
    "split_sizes",
    "configurations_tried",
    "configurations_certified",
    "minimum_risk_cases_needed",
    "dataset_fingerprint",
    "warnings",
)
_FORMAT_1 = {"status", *_FORMAT_1_PARAMETERS, *_FORMAT_1_PROVENANCE}


class _Sections(msgspec.Struct):
    status: str
    parameters: dict[str, Any]
    provenance: dict[str, Any]


def _keys(kind: type[Any], version: int) -> tuple[list[str], list[str]]:
    """Those of "parameters" and those of "provenance"."""
    added = [field for field in fields(kind) if version > 1 and field.name not in _FORMAT_1]
    return (
        [*_FORMAT_1_PARAMETERS, *(field.name for field in added if field.metadata != PROVENANCE)],
        [*_FORMAT_1_PROVENANCE, *(field.name for field in added if field.metadata == PROVENANCE)],
    )


def to_document(learned: Any) -> bytes:
    """The document of new `LearnedParameters`, in the oldest format that can hold them."""
    flat = {
        field.name: getattr(learned, field.name)
        for field in fields(learned)
        if field.name in _FORMAT_1 or getattr(learned, field.name) != field.default
    }
    version = 1 if flat.keys() == _FORMAT_1 else 2
    parameters, provenance = (
        {name: flat[name] for name in names if name in flat}
        for names in _keys(type(learned), version)
    )
    sections = {"status": learned.status, "parameters": parameters, "provenance": provenance}
    return msgspec.json.encode({"format_version": version, **sections}, enc_hook=float)


def from_document(document: Mapping[str, Any], kind: type[Any]) -> Any:
    """`LearnedParameters`, which is given as `kind`."""
    version = check_version(document)
    if "segments" in document:
        raise UserError("these params have segments: load them as a Policy")
    parameters, provenance = _keys(kind, version)
    if version > 1:
        refuse_unknown(document, ["format_version", *_Sections.__struct_fields__], "the document")
    try:
        sections = msgspec.convert(document, _Sections)
        # A misspelt setting would otherwise fall back to a default that acts more.
        refuse_unknown(sections.parameters, parameters, "parameters", version)
        flat = {name: value for name, value in sections.provenance.items() if name in provenance}
        # The defaults that a caller of RiskTarget gets would here state a promise never tested.
        target = flat.get("target")
        if isinstance(target, Mapping) and (lost := {"confidence", "measure"} - target.keys()):
            raise UserError(f"target lacks {min(lost)}")
        if isinstance(flat.get("grid"), Mapping):
            flat["grid"] = {"minimum_supports": [0.0], **flat["grid"]}
        learned = msgspec.convert({**flat, **sections.parameters, "status": sections.status}, kind)
    except msgspec.ValidationError as error:
        raise refusal(error) from None
    if "scores_in_unit_interval" not in sections.parameters:
        # Where the file does not say, its scores do: a scorer's -1 must not pass for a safe case.
        scores = [score for each in learned.calibration_scores.values() for score in each]
        in_unit_interval = bool(scores) and min(scores) >= 0 and max(scores) <= 1
        learned = replace(learned, scores_in_unit_interval=in_unit_interval)
    if version > 1:
        for name, stored in {"target": target, **sections.parameters}.items():
            for inner, known in _objects(stored, getattr(learned, name)):
                refuse_unknown(inner, known, name)
        # Not a field, so that a changed copy gets a document, and a version, of its own.
        vars(learned)["document"] = msgspec.json.encode(document, enc_hook=float)
    return learned


def _objects(stored: Any, read: Any) -> Iterator[tuple[Mapping[str, Any], list[str]]]:
    """Each object within a stored value, with the keys that were read from it."""
    if isinstance(stored, Mapping):
        known = (
            read
            if isinstance(read, Mapping)
            else {key: getattr(read, key) for key in stored if hasattr(read, key)}
        )
        yield stored, list(known)
        for key in stored:
            yield from _objects(stored[key], known[key])
    elif isinstance(stored, list) and stored and isinstance(stored[0], Mapping):
        for pair in zip(stored, read, strict=True):
            yield from _objects(*pair)


def refuse_unknown(
    stored: Mapping[str, Any], known: list[str], name: str, version: int = FORMAT_VERSION
) -> None:
    if unknown := stored.keys() - known:
        fault = f"{name} has the unknown key {min(unknown)!r}"
        if version == 1:
            raise UserError(fault)
        raise NewerFormatError(f"{fault}: unless that is misspelt, upgrade grounded-decision")


def refusal(error: msgspec.ValidationError) -> UserError:
    return UserError(str(error).replace("`$.", "`"))


def check_version(document: object) -> int:
    if not isinstance(document, Mapping):
        raise UserError("params must be a JSON object")
    version = document.get("format_version", 1)
    if type(version) is not int or version < 1:
        raise UserError(f"format_version must be a whole number from 1, not {version!r}")
    if version > FORMAT_VERSION:
        raise NewerFormatError(
            f"format_version is {version}, but this release reads up to {FORMAT_VERSION}: "
            "upgrade grounded-decision"
        )
    return version


def fingerprint(document: bytes) -> str:
    """A hash of the content, whatever the spacing, the key order and the spelling of numbers."""
    content = msgspec.json.decode(document)
    if content.get("format_version", 1) > 1:
        content = _by_value(content)
    canonical = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return "params@" + hashlib.sha256(canonical.encode()).hexdigest()[:12]


def _by_value(content: Any) -> Any:
    """JSON tools write 1.0 as 1. Long lists are hashed as doubles: printing them is slow."""
    if isinstance(content, dict):
        return {key: _by_value(value) for key, value in content.items()}
    if isinstance(content, list):
        if len(content) > _LONG_LIST:
            with suppress(struct.error):
                return hashlib.sha256(struct.pack(f"<{len(content)}d", *content)).hexdigest()
        return list(map(_by_value, content))
    return int(content) if isinstance(content, float) and content.is_integer() else content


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
