"""Which column of a file holds which field of a history."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from grounded_decision.cases.mapping import check_known_when_decided, loosely
from grounded_decision.cases.schema import EVIDENCE_FIELDS
from grounded_decision.errors import UserError

CASE_FIELDS = ("case_id", "proposed_action", *EVIDENCE_FIELDS)
OUTCOME = "action_was_correct"
OUTCOME_FIELDS = (OUTCOME, "was_acted_on")
TIME_FIELDS = ("timestamp", "outcome_at")
HISTORY_FIELDS = (*CASE_FIELDS, *OUTCOME_FIELDS, *TIME_FIELDS)

# Each format gives frames with a column for each field found, and these two. LINE is the row's
# place in the file. FAULT, where present, says why a row's evidence could not be read.
LINE = "#line"
FAULT = "#fault"

# A column's name, after those of the objects that it is nested in.
Column = tuple[str, ...]


class RowError(UserError):
    """A fault at one place in a file. The reader adds the file's name."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


def shown(value: object) -> str:
    """A value from a file, safe to print: quoted, escaped and short."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def extra_key(field: str) -> str:
    """The frame column for a field to segment or cluster by, whatever that field is called."""
    return f"+{field}"


@dataclass(frozen=True)
class Layout:
    """What to look for in a file."""

    wanted: Sequence[str]
    required: Sequence[str]
    extra: Sequence[str]
    renamed: Mapping[str, str]

    def __post_init__(self) -> None:
        known = (*HISTORY_FIELDS, *self.extra)
        for field, name in self.renamed.items():
            if not name and field in (*self.required, *self.extra):
                raise UserError(f"--columns must give {field} a column, since it is needed.")
            if field not in known:
                raise UserError(
                    f"--columns names {field!r}, which is not a field. Write FIELD=COLUMN, "
                    f"where FIELD is one of {', '.join(known)}."
                )
        check_known_when_decided(self.extra, self.renamed)

    @cached_property
    def sought(self) -> list[str]:
        """The wanted fields, less those mapped to nothing and those whose name another took."""
        taken = {loosely(name) for field, name in self.renamed.items() if field in HISTORY_FIELDS}
        return [
            field
            for field in self.wanted
            if field in self.required or self.renamed.get(field, loosely(field) not in taken)
        ]

    def candidates(self, columns: Sequence[Column]) -> dict[str, list[int]]:
        """For each frame column, the places in `columns` that could supply it."""
        places: dict[str, list[int]] = {}
        for place, column in enumerate(columns):
            places.setdefault(loosely(".".join(column)), []).append(place)
        # Where evidence is nested, a top-level `n` is some other field of the user's.
        nested = any(f"evidence.{loosely(field)}" in places for field in EVIDENCE_FIELDS)
        found = {}
        for key, field in self._fields().items():
            name = loosely(self.renamed.get(field, field))
            if field in self.renamed:
                found[key] = places.get(name) or places.get(f"evidence.{name}", [])
            elif nested and key in EVIDENCE_FIELDS:
                found[key] = places.get(f"evidence.{name}", [])
            else:
                found[key] = places.get(name, [])
        return found

    def locate(self, columns: Sequence[Column], *, optional: Iterable[str] = ()) -> dict[str, int]:
        """Each frame column's place in `columns`. Those in `optional` need not be there."""
        fields = self._fields()
        needed = {*self.required, *map(extra_key, self.extra), *self.renamed}.difference(optional)
        located = {}
        for key, places in self.candidates(columns).items():
            if len(places) > 1:
                names = " and ".join(shown(".".join(columns[place])) for place in places[:2])
                raise UserError(f"the columns {names} could both be {fields[key]}. Remove one.")
            if places:
                located[key] = places[0]
            elif key in needed:
                raise self.missing(fields[key], columns)
        return located

    def missing(self, field: str, columns: Sequence[Column]) -> UserError:
        names = [".".join(column) for column in columns]
        listing = ", ".join(map(shown, names[:20])) + (", ..." if len(names) > 20 else "")
        sought = self.renamed.get(field, field)
        close = difflib.get_close_matches(sought, names, n=1, cutoff=0.7)
        suggestion = close[0] if close and close[0].isidentifier() else "COLUMN"
        return UserError(
            f"there is no column {sought!r} (found: {listing or 'none'}). "
            f"If it has another name, give --columns {field}={suggestion}."
        )

    def _fields(self) -> dict[str, str]:
        return {field: field for field in self.sought} | {extra_key(f): f for f in self.extra}
