"""Suggesting the path of a field from sample values. No hint is better than a wrong one."""

import re
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from grounded_decision.cases.mapping import HEADER, KEY, Path, loosely
from grounded_decision.cases.schema import MODEL, NUMBER_RANGES, WEIGHT_RANGE
from grounded_decision.cases.spelling import spell, truth

# The values that each path has in some records or rows, with None where one lacks it.
Sample = Mapping[Path, Sequence[Any]]

_MOST_PATHS, _LONGEST_NAME = 2000, 100
# Kafka Connect's description of a record, and Debezium's old row and bookkeeping.
_NOT_THE_CASE = {("schema",)} | {
    (*around, name) for around in ((), ("payload",)) for name in ("before", "source", "transaction")
}
# Ids of what has many cases, and of the message, which the outcome will not share.
_OTHER_IDS = (
    "card|customer|user|account|merchant|device|client|member|shop|store|model|tenant|session"
    "|event|message|trace|span|correlation|outcome|dispute|chargeback|refund"
)


def suggest_paths(
    sample: Sample, missing: Collection[str], optional: Collection[str] = ()
) -> dict[str, str]:
    """Paths for such missing fields as can be told, and for the optional ones beside them."""
    if len(sample) > _MOST_PATHS:
        return {}
    given = {
        path: present
        for path, values in sample.items()
        if not any(path[:depth] in _NOT_THE_CASE for depth in range(1, min(len(path), 3)))
        if all(
            len(name) <= _LONGEST_NAME and name.isprintable() and not {",", "="} & {*name}
            for name in path
        )
        if (present := [v for v in values if v is not None and not isinstance(v, dict | list)])
    }
    named = {field: path for field in missing if (path := _by_name(field, given))}
    rest = {path: values for path, values in given.items() if path not in named.values()}
    found = {field: named.get(field) or _by_values(field, rest) for field in missing}
    beside = {path[:-1] for path in named.values()}
    near = {path: values for path, values in rest.items() if path[:-1] in beside}
    found |= {field: _by_name(field, near) for field in optional if field not in found}
    return {field: ".".join(path) for field, path in found.items() if path}


def as_option(option: str, mapping: Mapping[str, str]) -> str:
    """As it is typed in a shell."""
    return f"{option} {shlex.quote(','.join(f'{field}={path}' for field, path in mapping.items()))}"


def _by_name(field: str, given: Sample) -> Path | None:
    name = loosely(field)
    paths = [path for path in given if f".{loosely('.'.join(path))}".endswith(f".{name}")]
    paths = paths or [path for path in given if loosely("".join(path[-2:])) == name]
    if field in NUMBER_RANGES:
        paths = [path for path in paths if _are_numbers(given[path], *NUMBER_RANGES[field])]
    return _only([path for path in paths if path[0] not in (KEY, HEADER)] or paths)


def _by_values(field: str, given: Sample) -> Path | None:
    if field == "case_id":
        return _case_id(given)
    if field not in _LOOKS:
        return None
    words, other_words, fits = _LOOKS[field]
    named = (path for path in given if _has(words, path) and not _has(other_words, path))
    return _only([path for path in named if fits(given[path])])


def _case_id(given: Sample) -> Path | None:
    distinct = {
        path: texts
        for path, values in given.items()
        if len(texts := set(map(spell, values))) >= 0.95 * len(values)
        if not any(isinstance(value, bool) for value in values)
    }
    # The `id` of a CloudEvent names the message.
    if ("specversion",) in given:
        distinct.pop(("id",), None)
    ids = [path for path in distinct if _has("id|uuid|ref|reference", path[-1:])]
    ids = [path for path in ids if path[0] != HEADER]
    own = [path for path in ids if not _has(_OTHER_IDS, path[-2:])]
    own = [path for path in own if path[0] != KEY] or own
    if not own and (KEY,) in distinct:
        return None if any(distinct[path] == distinct[(KEY,)] for path in ids) else (KEY,)
    return _only(own)


def _has(words: str, path: Path) -> bool:
    found = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", " ".join(path[-2:]))
    return any(re.fullmatch(words, word.lower()) for word in found)


def _are_numbers(values: Sequence[Any], low: float = 0, high: float = 1) -> bool:
    try:
        inside = sum(low <= float(spell(value)) <= high for value in values)
    except ValueError:
        return False
    return inside >= 0.95 * len(values)


def _are_truths(values: Sequence[Any]) -> bool:
    return all(truth(value) is not None for value in values)


def _are_shares(values: Sequence[Any]) -> bool:
    return _are_numbers(values) and not _are_truths(values)


def _are_weights(values: Sequence[Any]) -> bool:
    return _are_numbers(values, *WEIGHT_RANGE) and not _are_truths(values)


def _are_words(values: Sequence[Any]) -> bool:
    return all(isinstance(value, str) for value in values) and len(set(values)) <= 20


def _only(paths: list[Path]) -> Path | None:
    return paths[0] if len(paths) == 1 else None


_GOOD = "confidence|correct|right|ok|good|legit|legitimate|safe|trust|approved?|not"
_BAD = "fraud|fraudulent|late|bad|wrong|chargeback|default|defaulted|spam|disputed"
_MONEY = "amount|amt|total|price"
# Words that a field's name may have, words that would reverse its meaning, and its values.
_LOOKS: dict[str, tuple[str, str, Callable[[Sequence[Any]], bool]]] = {
    "proposed_action": ("action|proposal|proposed|decision|recommendation", "final", _are_words),
    "label_score": ("score|risk|doubt", f"{_GOOD}|{_BAD}", _are_shares),
    "probability": ("p|prob|proba|probability|score|risk", f"{_GOOD}|hat|threshold", _are_shares),
    "action_was_correct": ("correct|right", "not", _are_truths),
    "label": (f"label|target|y|{_BAD}", f"{_GOOD}|pred|predicted", _are_truths),
    MODEL: ("model", "device|phone|car|vehicle|action|proposal|decision", _are_words),
    **dict.fromkeys(_MONEY.split("|"), (_MONEY, "count|fee|tax|score|id", _are_weights)),
}
