"""Which column of a table holds which field of a history."""

import difflib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from grounded_decision.cases.hints import Sample, as_option, suggest_paths
from grounded_decision.cases.mapping import (
    check_known_when_decided,
    check_mapping,
    check_weight_field,
    loosely,
)
from grounded_decision.cases.schema import (
    GRAPH_FIELDS,
    HISTORY_FIELDS,
    MODEL,
    NUMBER_RANGES,
    TIME_FIELDS,
    WEIGHT,
    needed_fields,
)
from grounded_decision.errors import UserError


def shown(value: object) -> str:
    """A value from a file, safe to print: quoted, escaped and short."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def extra_key(field: str) -> str:
    """A field to segment or cluster by may have any name, so its column has a key of its own."""
    return f"+{field}"


@dataclass(frozen=True)
class Layout:
    """What to look for in a table."""

    mapping: Mapping[str, str]
    # The fields to segment or cluster by.
    extra: Sequence[str] = ()
    classifier: bool = False
    outcomes: bool = True
    times: bool = True
    # The fields that are usually needed but that this table may lack.
    optional: Collection[str] = ()
    # Whether a float32 is read as it prints, 0.64, or as it is, 0.6399999856948853.
    as_printed: bool = False
    option: str = "--columns"
    weight_by: str | None = None

    def __post_init__(self) -> None:
        known = (*HISTORY_FIELDS, *self.named.values())
        check_mapping(self.mapping, known, self.needed.values(), self.option)
        check_known_when_decided(self.extra, self.mapping, self.classifier)
        check_weight_field(self.weight_by, self.mapping, self.classifier)

    @cached_property
    def named(self) -> dict[str, str]:
        """The fields that the user names, by their keys."""
        weight = {} if self.weight_by is None else {WEIGHT: self.weight_by}
        return {extra_key(field): field for field in self.extra} | weight

    @cached_property
    def outcome(self) -> str:
        is_label = self.classifier and not self.mapping.get("action_was_correct")
        return "label" if is_label else "action_was_correct"

    @cached_property
    def needed(self) -> dict[str, str]:
        """Fields by the keys of their columns, as are `sought`."""
        own = (*needed_fields(self.classifier), *[self.outcome] * self.outcomes)
        fields = {field: field for field in own} | self.named
        return {key: field for key, field in fields.items() if field not in self.optional}

    @cached_property
    def sought(self) -> dict[str, str]:
        """Less those that are mapped to nothing, and those whose name another took."""
        outcomes = (self.outcome, "action_was_correct", "was_acted_on") * self.outcomes
        own = (*needed_fields(self.classifier), *GRAPH_FIELDS, *outcomes, *TIME_FIELDS * self.times)
        taken = {loosely(path) for field, path in self.mapping.items() if field in HISTORY_FIELDS}
        kept = {f: f for f in own if self.mapping.get(f, loosely(f) not in taken)}
        named = {key: f for key, f in self.named.items() if self.mapping.get(f, True)}
        return kept | named | self.needed

    def candidates(self, names: Sequence[str]) -> dict[str, list[int]]:
        """For each key, the places in `names` that could supply it. Dots mean nesting."""
        places: dict[str, list[int]] = {}
        for place, name in enumerate(names):
            places.setdefault(loosely(name), []).append(place)
        # Where evidence is nested, a top-level `n` is some other field of the user's.
        nested = any(f"evidence.{loosely(field)}" in places for field in NUMBER_RANGES)
        found = {}
        for key, field in self.sought.items():
            name = loosely(self.mapping.get(field, field))
            if field in self.mapping:
                found[key] = places.get(name) or places.get(f"evidence.{name}", [])
            elif key == "probability":
                found[key] = places.get(f"evidence.{name}") or places.get(name, [])
            else:
                found[key] = places.get(
                    f"evidence.{name}" if nested and key in NUMBER_RANGES else name, []
                )
        return found

    def locate(self, names: Sequence[str], sample: Callable[[], Sample]) -> dict[str, int]:
        """Each key's place in `names`. `sample` is asked for only to suggest a mapping."""
        found = {key: places for key, places in self.candidates(names).items() if places}
        if self.classifier and "probability" not in found.keys() | self.mapping.keys():
            # Such as an export, whose probabilities have become actions and scores.
            plain = replace(self, classifier=False)
            if all(map(plain.candidates(names).get, ("proposed_action", "label_score"))):
                return plain.locate(names, sample)
        if not self.classifier and (
            own := {"probability", "label"} & self.mapping.keys() - {*self.extra}
        ):
            raise UserError(
                f"{self.option} maps {max(own)}, which only a classifier has. Give --actions too."
            )
        for key, places in found.items():
            if len(places) > 1:
                both = " and ".join(shown(names[place]) for place in places[:2])
                raise UserError(f"the columns {both} could both be {self.sought[key]}. Remove one.")
        asked = {
            key: f
            for key, f in self.sought.items()
            if key in self.needed or (f in self.mapping and f not in self.optional)
        }
        if "action_was_correct" in found and "label" not in self.mapping:
            asked.pop("label", None)
        if missing := [field for key, field in asked.items() if key not in found]:
            used = {names[place] for (place,) in found.values()}
            unused = {path: v for path, v in sample().items() if ".".join(path) not in used}
            raise self.missing(missing, names, unused)
        return {key: place for key, (place,) in found.items()}

    def missing(self, fields: Sequence[str], names: Sequence[str], unused: Sample) -> UserError:
        sought = [self.mapping.get(field, field) for field in fields]
        listing = ", ".join(map(shown, names[:20])) + (", ..." if len(names) > 20 else "")
        said = f"there is no column {' or '.join(map(repr, sought))} (found: {listing or 'none'})."
        paths = suggest_paths(unused, [field for field in fields if field not in self.mapping])
        for field, name in zip(fields, sought, strict=True):
            close = difflib.get_close_matches(name, [".".join(path) for path in unused], 1, 0.9)
            paths.setdefault(field, close[0] if close and close[0].isidentifier() else "COLUMN")
        if not self.classifier and paths.get("proposed_action") == "COLUMN":
            wanted = [
                f for f in ("case_id", "probability", "label") if f != "case_id" or f in fields
            ]
            if "probability" in (as_classifier := suggest_paths(unused, wanted)):
                option = as_option(self.option, {**self.mapping, **as_classifier})
                return UserError(
                    f"{said} If the model is a classifier, try --actions ACTION {option}"
                )
        option = as_option(self.option, {**self.mapping, **paths})
        if paths == {MODEL: "COLUMN"}:
            option += ", or give --model NAME if one model scored every row."
        return UserError(f"{said} Map yours with {option}")
