"""A whole params.json: one certificate for each segment."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import msgspec

from grounded_decision.atomic import write_atomically
from grounded_decision.cases.mapping import check_known_when_decided
from grounded_decision.cases.schema import MODEL
from grounded_decision.cases.spelling import spell_name
from grounded_decision.errors import UserError
from grounded_decision.policy import params_format
from grounded_decision.policy.decision import Decision, EvidenceSnapshot, decide
from grounded_decision.policy.params import LearnedParameters
from grounded_decision.policy.target import RiskTarget, loosest
from grounded_decision.reasons import Reason, Verdict

MAX_SEGMENTS = 64
# These describe the app's events, so a segment that is learned again takes them over.
OF_THE_EVENTS = ("classifier_actions", "required_fields", "model")
ACTION = "proposed_action"


def segment_name(value: str, action: str) -> str:
    """Of the cases with one value of `segment_by` and one action, which has its own target."""
    return f"{value}/{action}"


class _Segment(msgspec.Struct):
    segment: str


class _Segmented(msgspec.Struct):
    segment_by: str
    segments: list[dict[str, Any]]


@dataclass(frozen=True)
class Policy:
    """Params by segment. Without `segment_by` there is one segment, named ""."""

    segments: dict[str, LearnedParameters]
    segment_by: str | None = None

    def __post_init__(self) -> None:
        if self.segment_by == "":
            raise UserError("segment_by must name a field")
        if self.segment_by is None and list(self.segments) != [""]:
            raise UserError('without segment_by there must be one segment, named ""')
        if not 1 <= len(self.segments) <= MAX_SEGMENTS:
            raise UserError(f"there must be 1 to {MAX_SEGMENTS} segments, not {len(self.segments)}")
        clusters = (learned.cluster_by for learned in self.segments.values())
        check_known_when_decided([self.segment_by, *clusters, self.weight_by])
        for name in ("cluster_by", "weight_by", *OF_THE_EVENTS):
            if len({getattr(learned, name) for learned in self.segments.values()}) > 1:
                raise UserError(f"all segments must have the same {name}")
        targets: dict[str | None, RiskTarget] = {}
        for name, learned in self.segments.items():
            key = self.keys[name]
            is_named = name == key[0] if len(key) == 1 else name == segment_name(*key)
            if (learned.action or len(key) == 2) and not (is_named and learned.action == key[-1]):
                raise UserError(f"segment {name!r} must be named after the action that it has")
            if learned.target != targets.setdefault(learned.action, learned.target):
                raise UserError("all segments must have the same target, or one for each action")
        if None in targets and len(targets) > 1:
            raise UserError("either every segment names its action, or none does")
        if len({(target.confidence, target.measure) for target in targets.values()}) > 1:
            raise UserError("the actions' targets must have the same confidence and measure")

    @classmethod
    def of(cls, learned: LearnedParameters) -> Self:
        """The policy without segments."""
        return cls({"": learned})

    @property
    def target(self) -> RiskTarget:
        """What holds for all segments together: the loosest, if actions have their own."""
        return loosest(learned.target for learned in self.segments.values())

    @cached_property
    def divided_by(self) -> tuple[str, ...]:
        """The fields whose values pick a case's segment."""
        if self.segment_by is None:
            return ()
        by_action = self.segment_by != ACTION and any(p.action for p in self.segments.values())
        return (self.segment_by, ACTION) if by_action else (self.segment_by,)

    @cached_property
    def keys(self) -> dict[str, tuple[str, ...]]:
        """Each segment's values of those fields. With no fields, the one segment has ""."""
        if len(self.divided_by) < 2:
            return {name: (name,) for name in self.segments}
        actions = {name: learned.action or "" for name, learned in self.segments.items()}
        return {n: (n.removesuffix(segment_name("", a)), a) for n, a in actions.items()}

    @property
    def model(self) -> str | None:
        return next(iter(self.segments.values())).model

    @property
    def weight_by(self) -> str | None:
        return next(iter(self.segments.values())).weight_by

    @property
    def cluster_by(self) -> str | None:
        return next(iter(self.segments.values())).cluster_by

    @property
    def classifier_actions(self) -> tuple[str, ...]:
        return next(iter(self.segments.values())).classifier_actions

    @property
    def required_fields(self) -> tuple[str, ...]:
        return next(iter(self.segments.values())).required_fields

    @property
    def certified(self) -> bool:
        """Whether any segment can act."""
        return any(learned.certified for learned in self.segments.values())

    @property
    def field_names(self) -> tuple[str, ...]:
        """The fields of text to read from each case, besides its action."""
        names = dict.fromkeys((self.segment_by, self.cluster_by, self.model and MODEL))
        return tuple(name for name in names if name and name != ACTION)

    def known_values(self, field: str) -> Collection[str]:
        """The actions or the segments, as these params spell them.

        Not the model: the number 2024.1 would be taken for the release "2024.10".
        """
        return self._known.get(field, ())

    @cached_property
    def _known(self) -> dict[str, frozenset[str]]:
        actions = frozenset(action for each in self.segments.values() for action in each.actions)
        values = map(frozenset, zip(*self.keys.values(), strict=True))
        return {ACTION: actions, **dict(zip(self.divided_by, values, strict=False))}

    @cached_property
    def fingerprint(self) -> str:
        if self.segment_by is None:
            return self.segments[""].fingerprint
        # From the segments' own, so that replacing one segment hashes only that one.
        parts = [(name, learned.fingerprint) for name, learned in self.segments.items()]
        whole = {"segment_by": self.segment_by, "segments": parts}
        return params_format.fingerprint(msgspec.json.encode(whole))

    def with_segment(self, name: str, learned: LearnedParameters) -> "Policy":
        """A copy with one segment replaced. None can be added: their number set the level."""
        if name not in self.segments:
            raise UserError(f"these params have no segment {name!r}")
        kept = {key: getattr(self, key) or getattr(learned, key) for key in OF_THE_EVENTS}
        kept["action"] = self.segments[name].action
        if any(getattr(learned, key) != value for key, value in kept.items()):
            learned = replace(learned, **kept)
        return Policy({**self.segments, name: learned}, self.segment_by)

    def propose(self, probability: float) -> tuple[EvidenceSnapshot, str]:
        """A classifier's probability as the evidence and the action that `decide` takes."""
        # Imported here, since `decide` itself does without numpy.
        from grounded_decision.cases.classifier import proposal

        if not self.classifier_actions:
            raise UserError("these params are not a classifier's: learn them with actions")
        action, score = proposal(probability, self.classifier_actions)
        return EvidenceSnapshot(label_score=score), action

    def decide(
        self,
        evidence: EvidenceSnapshot,
        proposed_action: str,
        segment: object = "",
        *,
        weight: float | None = None,
        model: object = None,
    ) -> Decision:
        """Decide one case as the worker would, given its values of the fields that params name."""
        proposed_action = spell_name(proposed_action, self.known_values(ACTION))
        value = proposed_action if self.segment_by == ACTION else ""
        if self.segment_by not in (None, ACTION):
            value = spell_name(segment, self.known_values(self.segment_by or ""))
        name = segment_name(value, proposed_action) if len(self.divided_by) == 2 else value
        learned = self.segments.get(name)
        if learned is None or self.keys[name][0] != value:
            lacking = not value and self.segment_by in self.required_fields
            first = next(iter(self.segments.values())).refusal(weight, model)
            refusal = Reason.INVALID_EVIDENCE if lacking else first or Reason.UNKNOWN_SEGMENT
            decision = decide(evidence)
        else:
            applied = learned.apply(evidence, proposed_action, weight=weight, model=model)
            decision = decide(applied, learned.limits())
            if self.segment_by is None or Reason.NO_CERTIFICATE not in decision.reasons:
                return decision
            refusal = Reason.UNCERTIFIED_SEGMENT
        invalid = Reason.INVALID_EVIDENCE in decision.reasons
        return decision if invalid else Decision(Verdict.HOLD, (refusal,))

    def explain(self) -> list[str]:
        """Every certificate in plain words, with the assumptions."""
        from grounded_decision.explain.certificate import explain_policy

        return explain_policy(self)

    def to_dict(self) -> dict[str, Any]:
        if self.segment_by is None:
            return self.segments[""].to_dict()
        # A list, because the order is the segments' index and JSON tools may sort keys.
        segments = [
            {"segment": name, **learned.to_dict()} for name, learned in self.segments.items()
        ]
        # Each keeps its own format, and so its version, when another is re-learned.
        version = max(segment["format_version"] for segment in segments)
        for segment in segments:
            if segment["format_version"] == 1:
                del segment["format_version"]
        return {"format_version": version, "segment_by": self.segment_by, "segments": segments}

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Self:
        version = params_format.check_version(document)
        if "segments" not in document and "segment_by" not in document:
            return cls.of(LearnedParameters.from_dict(document))
        if version > 1:
            known = ["format_version", *_Segmented.__struct_fields__]
            params_format.refuse_unknown(document, known, "the document")
        try:
            layout = msgspec.convert(document, _Segmented)
            names = [entry.segment for entry in msgspec.convert(layout.segments, list[_Segment])]
        except msgspec.ValidationError as error:
            raise params_format.refusal(error) from None
        segments = {}
        for name, entry in zip(names, layout.segments, strict=True):
            if name in segments:
                raise UserError(f"segment {name!r} is given twice")
            try:
                own = {key: value for key, value in entry.items() if key != "segment"}
                segments[name] = LearnedParameters.from_dict(own)
            except UserError as error:
                raise type(error)(f"segment {name!r}: {error}") from None
        return cls(segments, layout.segment_by)

    def to_json(self) -> bytes:
        return params_format.encode(self.to_dict())

    @classmethod
    def from_json(cls, data: bytes) -> Self:
        return cls.from_dict(params_format.decode(data))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        try:
            with Path(path).open("rb") as file:
                return cls.from_json(file.read(params_format.MAX_READ_BYTES + 1))
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror}") from None
        except UserError as error:
            raise type(error)(f"{path} is not a usable params file: {error}") from None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file whole or not at all."""
        write_atomically(Path(path), self.to_json())
