"""Where in an event each field may be, under a mapping."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from grounded_decision.cases.mapping import HEADER, KEY, NO_MAPPING, Path, parse_path
from grounded_decision.cases.schema import (
    CASE_FIELDS,
    GRAPH_FIELDS,
    HEARTBEAT_FIELDS,
    NUMBER_RANGES,
    OUTCOME_FIELDS,
    outcome_field,
)


def is_in_value(path: Path) -> bool:
    return path[0] not in (KEY, HEADER)


def paths_of(field: str, mapping: Mapping[str, str]) -> list[Path]:
    """Where the mapping puts a field. A name with dots may also be one name."""
    text = mapping.get(field, field)
    path = parse_path(text)
    return [path, (text,)] if len(path) > 1 and is_in_value(path) else [path] * bool(text)


@lru_cache(maxsize=64)
def evidence_paths(
    own: tuple[str, ...], fields: tuple[str, ...], *pairs: tuple[str, str]
) -> tuple[dict[str, list[Path]], dict[str, list[Path]]]:
    mapping = dict(pairs)
    return case_paths(own, mapping), {name: _field_paths(name, mapping) for name in fields}


def case_paths(fields: Iterable[str], mapping: Mapping[str, str]) -> dict[str, list[Path]]:
    """Where each field may be, in order."""
    taken = {path for field in CASE_FIELDS if field in mapping for path in paths_of(field, mapping)}
    paths = {}
    for field in fields:
        own = paths_of(field, mapping)
        nested = [("evidence", *path) for path in own[:1] if field in NUMBER_RANGES]
        if field in mapping or field not in NUMBER_RANGES:
            paths[field] = own + nested
        elif field == "probability":
            paths[field] = nested + own
        else:
            paths[field] = [] if taken & {*own, *nested} and field in GRAPH_FIELDS else nested + own
    return paths


def _field_paths(field: str, mapping: Mapping[str, str]) -> list[Path]:
    """A history's column matched loosely, so events may well have its name in another style."""
    paths = paths_of(field, mapping)
    if field not in mapping:
        snake = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[ -]", "_", field).lower()
        camel = re.sub(r"_(.)", lambda found: found[1].upper(), snake)
        paths += [paths_of(name, NO_MAPPING)[0] for name in (snake, camel, snake.upper())]
    return list(dict.fromkeys(paths))


@lru_cache(maxsize=64)
def outcome_paths(*pairs: tuple[str, str]) -> dict[str, list[Path]]:
    """Where each field may be. One whose name the mapping gives to another is nowhere."""
    mapping = dict(pairs)
    return {
        field: paths_of(field, mapping) if field in mapping or field not in mapping.values() else []
        for field in (*OUTCOME_FIELDS, *HEARTBEAT_FIELDS)
    }


def truth_field(classifier: bool, mapping: Mapping[str, str]) -> str:
    """The one that this feed is expected to send."""
    mapped = [field for field in ("label", "action_was_correct") if mapping.get(field)]
    as_label = mapped[:1] != ["action_was_correct"] and mapping.get("label") != ""
    return outcome_field(classifier and as_label)
