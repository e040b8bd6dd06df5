"""A mapping gives the user's own path for each field that is not where the schema has it."""

import difflib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from types import MappingProxyType
from typing import Any

from grounded_decision.cases.schema import HISTORY_FIELDS, LATER_FIELDS, MODEL
from grounded_decision.errors import UserError

# A name, after those of the objects that it is nested in.
Path = tuple[str, ...]
# On Kafka, a path can start in the record's key or its headers.
KEY, HEADER = "@key", "@header"
NO_MAPPING: Mapping[str, str] = MappingProxyType({})

_DEEPEST_PATH = 6


@lru_cache(maxsize=1024)
def loosely(name: object) -> str:
    """`Case ID`, `case-id` and `caseId` all name `case_id`. A data frame's name may be a number."""
    return re.sub(r"[\s_\-\ufeff\u200b]+", "", str(name)).casefold()


def parse_path(text: str) -> Path:
    # A header has no parts, and its name often has dots.
    return tuple(text.split(".", 1 if text.startswith(f"{HEADER}.") else -1))


def leaves(document: Mapping[str, Any], within: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each single value of nested objects, with its path."""
    for name, value in document.items():
        if isinstance(value, dict) and len(within) + 1 < _DEEPEST_PATH:
            yield from leaves(value, (*within, name))
        else:
            yield (*within, name), value


def value_at(document: Any, path: Path) -> Any:
    for name in path:
        document = document.get(name) if isinstance(document, dict) else None
    return document


def place_at(document: dict[str, Any], path: Path, value: Any) -> None:
    """Does nothing where a single value is in the way."""
    for name in path[:-1]:
        document = document.setdefault(name, {})
        if not isinstance(document, dict):
            return
    document[path[-1]] = value


def check_mapping(
    mapping: Mapping[str, str],
    known: Collection[str],
    needed: Collection[str],
    option: str,
    *,
    others: bool = False,
) -> None:
    """With `others`, a field that is not known passes unless it looks like a misspelt one."""
    for field, path in mapping.items():
        if field not in known and (not others or difflib.get_close_matches(field, known, 1, 0.85)):
            raise UserError(
                f"{option} names {field!r}, which is not a field. Write FIELD=PATH, "
                f"where FIELD is one of {', '.join(known)}."
            )
        if not path and field in needed:
            raise UserError(f"{option} must give {field} a path, since it is needed.")


def check_known_when_decided(
    fields: Iterable[str | None],
    mapping: Mapping[str, str] | None = None,
    classifier: bool = False,
    use: str = "segment or cluster",
) -> None:
    """Refuse to segment or cluster by what comes after the decision, under any of its names."""
    renamed = mapping or {}
    # Without a classifier, `label` is any field of the user's.
    later_fields = [name for name in LATER_FIELDS if classifier or name != "label"]
    later = {_column(name): name for name in later_fields}
    later |= {_column(renamed[name]): name for name in later_fields if renamed.get(name)}
    for field in filter(None, fields):
        source = renamed.get(field, field)
        if name := field if field in later_fields else later.get(_column(source)):
            raise UserError(
                f"cannot {use} by {field!r}: "
                f"{'it' if field == name else f'it is read from the column of {name}, which'} "
                "is not known when a case is decided. Choose a field of the evidence event."
            )
    outcomes = {_column(renamed.get(name) or name) for name in later_fields[: 1 + classifier]}
    for field, source in renamed.items():
        if field not in LATER_FIELDS and _column(source) in outcomes:
            raise UserError(
                f"{field} cannot be read from {source!r}: that column is the outcome, "
                "which is not known when a case is decided."
            )


def check_weight_field(
    field: str | None, mapping: Mapping[str, str] | None = None, classifier: bool = False
) -> None:
    check_known_when_decided([field], mapping, classifier, "weigh")
    if field in ("", MODEL, *HISTORY_FIELDS):
        raise UserError(f"cannot weigh by {field!r}. Name a field of your own, such as amount.")


def _column(name: object) -> str:
    # A mapped name also finds a column inside `evidence`.
    return loosely(name).removeprefix("evidence.")
