"""Reads stored params only when they are needed, by a note from the writer that checked them.

The control log keeps every version, and of most of them a reader needs only an outline.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from functools import cache
from typing import Any
from zlib import crc32

import msgspec
from msgspec.structs import asdict

from grounded_decision.errors import UserError
from grounded_decision.policy.params import LearnedParameters, LearningStatus
from grounded_decision.policy.policy import Policy
from grounded_decision.policy.target import RiskTarget
from grounded_decision.policy.weights import Weights

NO_SEAL = msgspec.Raw(b"null")
# It must fit in a Kafka message beside the largest params.
_MOST_BYTES = 100_000
# A release that knows more keys may have passed params that this one must refuse.
_KEYS_KNOWN = sum(len(fields(kind)) for kind in (LearnedParameters, RiskTarget, Weights))


class _Outline(msgspec.Struct, omit_defaults=True):
    """The attributes of one segment's params that can be had without reading them."""

    fingerprint: str
    most_scores: int
    status: LearningStatus
    target: RiskTarget
    weights: Weights | None = None
    model: str | None = None
    action: str | None = None
    cluster_by: str | None = None
    classifier_actions: tuple[str, ...] = ()
    required_fields: tuple[str, ...] = ()


class _Seal(msgspec.Struct):
    keys_known: int
    segment_by: str | None
    segments: list[tuple[str, _Outline]]


_NOT_OUTLINED = frozenset(
    {"document", *(field.name for field in fields(LearnedParameters))}
) - frozenset(_Outline.__struct_fields__)


def seal_of(params: msgspec.Raw) -> msgspec.Raw:
    """Faulty params get none, so each reader finds the fault itself."""
    # As a reader will find them within a record.
    params = msgspec.Raw(bytes(params).strip())
    try:
        policy = Policy.from_json(bytes(params))
    except UserError:
        return NO_SEAL
    outlines = [
        (name, _Outline(*(getattr(learned, key) for key in _Outline.__struct_fields__)))
        for name, learned in policy.segments.items()
    ]
    body = msgspec.Raw(msgspec.json.encode(_Seal(_KEYS_KNOWN, policy.segment_by, outlines)))
    sealed = msgspec.json.encode((_checksum(params, body), body))
    return msgspec.Raw(sealed) if len(sealed) <= _MOST_BYTES else NO_SEAL


def read_sealed(params: msgspec.Raw, sealed: msgspec.Raw) -> Policy:
    """As `Policy.from_json`, which it calls at once unless the seal is of these very bytes."""
    whole = cache(lambda: Policy.from_json(bytes(params)))
    with suppress(msgspec.DecodeError, UnicodeError, UserError):
        checksum, body = msgspec.json.decode(sealed, type=tuple[int, msgspec.Raw])
        seal = msgspec.json.decode(body, type=_Seal)
        if checksum == _checksum(params, body) and seal.keys_known <= _KEYS_KNOWN:
            segments = {name: _unread(name, outline, whole) for name, outline in seal.segments}
            return Policy(segments, seal.segment_by)
    return whole()


def _checksum(params: msgspec.Raw, body: msgspec.Raw) -> int:
    return crc32(memoryview(params), crc32(memoryview(body)))


class _Unread(LearnedParameters):
    """Turns into plain `LearnedParameters` when it is asked for more than its outline."""

    def __getattribute__(self, name: str) -> Any:
        if name in _NOT_OUTLINED:
            self._read()
        return object.__getattribute__(self, name)

    def __eq__(self, other: object) -> bool:
        self._read()
        return self == other

    def _read(self) -> None:
        known = vars(self)
        known.update(vars(known["_whole"]().segments[known["_segment"]]))
        object.__setattr__(self, "__class__", LearnedParameters)
        del known["_whole"], known["_segment"]


def _unread(segment: str, outline: _Outline, whole: Callable[[], Policy]) -> LearnedParameters:
    learned = object.__new__(_Unread)
    vars(learned).update(asdict(outline), _whole=whole, _segment=segment)
    return learned
