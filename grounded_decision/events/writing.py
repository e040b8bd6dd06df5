"""Cases and their outcomes as the events that a user's own services would send."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import repeat
from typing import Any

from grounded_decision.cases import classifier
from grounded_decision.cases.mapping import HEADER, KEY, NO_MAPPING, Path, place_at
from grounded_decision.cases.schema import EVIDENCE_FIELDS, HEARTBEAT_FIELDS
from grounded_decision.cases.spelling import spell
from grounded_decision.cases.table import Cases, History
from grounded_decision.events.decisions import as_json
from grounded_decision.events.paths import case_paths, is_in_value, paths_of, truth_field
from grounded_decision.events.records import Record, encode_event


def encode_evidence(
    cases: Cases, mapping: Mapping[str, str] = NO_MAPPING, actions: Sequence[str] = ()
) -> list[Record]:
    """The events that `decode_evidence` reads as these cases, keyed by their ids."""
    case_ids = cases.case_ids.tolist()
    columns: dict[str, list[Any]] = {"case_id": case_ids}
    numbers = dict(zip(EVIDENCE_FIELDS, cases.evidence, strict=True))
    if actions:
        del numbers["label_score"]
        numbers["probability"] = classifier.probabilities(cases, actions)
    else:
        columns["proposed_action"] = cases.actions.tolist()
    columns |= {name: as_json(name, column) for name, column in numbers.items()}
    paths = case_paths(columns, mapping)
    if "evidence" in (*cases.fields, *cases.numbers):
        paths |= {name: paths[name][-1:] for name in numbers if name not in mapping}
    placed = {paths[name][0]: column for name, column in columns.items() if paths[name]}
    named = {name: [text or None for text in each.tolist()] for name, each in cases.fields.items()}
    named |= {name: as_json(name, each) for name, each in cases.numbers.items()}
    for name, values in named.items():
        for path in paths_of(name, mapping)[:1]:
            if not any(other[: len(path)] == path for other in placed):
                placed[path] = values
    return _encoded(placed, case_ids)


def encode_outcomes(
    history: History, mapping: Mapping[str, str] = NO_MAPPING, actions: Sequence[str] = ()
) -> list[Record]:
    """As labels, given a classifier's `actions`, unless the mapping has the other field instead."""
    case_ids, truths = history.cases.case_ids.tolist(), history.action_was_correct
    field = truth_field(bool(actions), mapping)
    if field == "label":
        truths = classifier.flip_labels(truths, history.cases, actions)
    return _records({"case_id": case_ids, field: (truths == 1).tolist()}, mapping, case_ids)


def encode_heartbeat(
    complete_through: datetime, mapping: Mapping[str, str] = NO_MAPPING, source: str = ""
) -> Record:
    values = [True], [complete_through.isoformat()], [source or None]
    return _records(dict(zip(HEARTBEAT_FIELDS, values, strict=True)), mapping, [None])[0]


def _records(
    columns: Mapping[str, Sequence[Any]], mapping: Mapping[str, str], keys: Sequence[str | None]
) -> list[Record]:
    placed = {path: columns[field] for field in columns for path in paths_of(field, mapping)[:1]}
    return _encoded(placed, keys)


def _encoded(columns: Mapping[Path, Sequence[Any]], keys: Sequence[str | None]) -> list[Record]:
    """A record for each row, with `keys` for keys unless a path leads into them."""
    inside = {path: column for path, column in columns.items() if is_in_value(path)}
    values = map(encode_event, _objects(inside) if inside else repeat({}))
    in_key = {path[1:]: column for path, column in columns.items() if path[0] == KEY}
    if in_key:
        keys = in_key[()] if () in in_key else [encode_event(k).decode() for k in _objects(in_key)]
    named = {path[-1]: column for path, column in columns.items() if path[0] == HEADER}
    headers: Iterable[Any] = repeat(())
    if named:
        headers = (
            [(name, spell(value).encode()) for name, value in zip(named, row, strict=True)]
            for row in zip(*named.values(), strict=True)
        )
    return list(map(Record, [spell(key).encode() or None for key in keys], values, headers))


def _objects(columns: Mapping[Path, Sequence[Any]]) -> Iterable[Any]:
    """Each row as nested objects, without its Nones."""
    tree: dict[str, Any] = {}
    for path, column in columns.items():
        place_at(tree, path, column)

    def build(node: dict[str, Any]) -> Iterable[Any]:
        inner = (build(each) if isinstance(each, dict) else each for each in node.values())
        for row in zip(*inner, strict=True):
            yield {name: value for name, value in zip(node, row, strict=True) if value is not None}

    return build(tree)
