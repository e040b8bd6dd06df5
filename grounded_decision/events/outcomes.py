"""Outcomes and heartbeats, which share a topic."""

import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases import values as lists
from grounded_decision.cases.hints import as_option
from grounded_decision.cases.mapping import NO_MAPPING, check_mapping
from grounded_decision.cases.schema import HEARTBEAT_FIELDS, OUTCOME_FIELDS
from grounded_decision.cases.table import NO_TIME, UNKNOWN, Bools, Ints
from grounded_decision.cases.times import EARLIEST_MS, outcome_time_ms, time_ms
from grounded_decision.errors import UserError
from grounded_decision.events.paths import outcome_paths, truth_field
from grounded_decision.events.reading import Reading, add_hints, suggest
from grounded_decision.events.records import (
    Envelope,
    RecordColumns,
    Values,
)

_OPTION = "--outcome-fields"
_FIELDS = (*OUTCOME_FIELDS, *HEARTBEAT_FIELDS)
_NOT_IN_A_SOURCE = re.compile(r"[^A-Za-z0-9._-]")
_UNSTATED = 2**62


@dataclass(frozen=True, slots=True)
class OutcomeBatch:
    case_ids: list[bytes]
    # Where `is_label`, this is said of a classifier's first action, whichever was proposed.
    correct: Bools
    is_label: Bools
    # "" where an outcome has none.
    outcome_ids: list[str]
    timestamp_ms: Ints
    # The latest time through which each source vouches for its feed. One with no name is "".
    heartbeats: dict[str, int]
    # The latest arrival of a valid outcome.
    last_arrival_ms: int
    faults: dict[int, str]


def decode_outcomes(
    values: Values,
    arrival_ms: Ints,
    *,
    mapping: Mapping[str, str] = NO_MAPPING,
    classifier: bool = False,
    records: Sequence[Envelope] = (),
) -> OutcomeBatch:
    """Reads any bytes without raising. No time in a record counts as later than its arrival."""
    read = _OutcomeReading(classifier, mapping, values, records)
    add_hints(read, _OPTION)
    heartbeats: dict[str, int] = {}
    for place, (source, through_ms) in read.heartbeats.items():
        through_ms = min(through_ms, int(arrival_ms[place]))
        heartbeats[source] = max(through_ms, heartbeats.get(source, through_ms))
    kept = np.ones(len(values), bool)
    kept[[*read.faults, *read.heartbeats]] = False
    chosen = kept.tolist()
    return OutcomeBatch(
        list(map(str.encode, compress(read.ids, chosen))),
        read.correct[kept],
        read.is_label[kept],
        list(compress(read.outcome_ids, chosen)),
        np.minimum(read.stated_ms, arrival_ms)[kept],
        heartbeats,
        int(arrival_ms[kept].max(initial=0)),
        read.faults,
    )


def outcome_hint(
    values: Values,
    *,
    mapping: Mapping[str, str] = NO_MAPPING,
    classifier: bool = False,
    records: Sequence[Envelope] = (),
) -> str | None:
    """The option under which most of these records are read, if they need one and it is clear."""
    found = suggest(_OutcomeReading(classifier, mapping, values, records))
    return as_option(_OPTION, found) if found else None


def check_outcome_mapping(mapping: Mapping[str, str], classifier: bool) -> None:
    needed = ["case_id", *(() if classifier else ["action_was_correct"])]
    check_mapping(mapping, _FIELDS, needed, _OPTION)
    if mapping.get("label") and not classifier:
        raise UserError(f"{_OPTION} maps label, which only a classifier has. Give --actions too.")


class _OutcomeReading(Reading):
    def __init__(
        self,
        classifier: bool,
        mapping: Mapping[str, str],
        values: Values,
        records: Sequence[Envelope],
    ) -> None:
        self._classifier = classifier
        self._paths = outcome_paths(*mapping.items())
        columns = RecordColumns(chain(*self._paths.values()), values, records)
        super().__init__(mapping, columns, ("timestamp", "outcome_id"))

        is_outcome = self._truths("heartbeat") != 1
        self.heartbeats = self._heartbeats(np.flatnonzero(~is_outcome).tolist())
        self.ids = self.case_ids(self._paths["case_id"], is_outcome)
        correct = self._truths("action_was_correct", is_outcome)
        self.is_label = is_outcome & (correct == UNKNOWN)
        label = self._truths("label", self.is_label & classifier)
        self.correct = np.where(self.is_label, label == 0, correct == 1)
        if not classifier:
            why = "; send true or false, or give --actions if this is a classifier's `label`"
            self.require("action_was_correct", self.is_label & (label != UNKNOWN), why)
        absent = self.is_label & (label == UNKNOWN)
        self.require(truth_field(classifier, mapping), absent, "; send true or false")
        stated = self.checked(
            "timestamp", lists.times(self._column("timestamp"), outcome_time_ms), is_outcome
        )
        # A time that cannot order outcomes, such as the year 1, gives way to the record's own.
        self.stated_ms = np.where(stated >= EARLIEST_MS, stated, _UNSTATED)
        # An outcome is worth more than its id, so one that cannot be read counts as none.
        self.outcome_ids = lists.ids(self._column("outcome_id"))[0]

    def again(self, mapping: Mapping[str, str], places: list[int]) -> Reading:
        return _OutcomeReading(self._classifier, mapping, *self.columns.take(places))

    def _column(self, field: str) -> list[Any]:
        return self.columns.first(self._paths[field])

    def _truths(self, field: str, matters: Bools | None = None) -> NDArray[np.int8]:
        return self.checked(field, lists.truths(self._column(field)), matters)

    def _heartbeats(self, places: list[int]) -> dict[int, tuple[str, int]]:
        if not places:
            return {}
        times, sources = (
            [column[at] for at in places]
            for column in map(self._column, ("complete_through", "source"))
        )
        through_ms, _ = lists.times(times, time_ms)
        names, unread = lists.ids(sources)
        found = {}
        for row, (place, name) in enumerate(zip(places, names, strict=True)):
            if through_ms[row] == NO_TIME:
                cause = "must be a time, in ISO 8601 or Unix time"
                self.faults.setdefault(place, f"`{self.name('complete_through')}` {cause}")
            if place not in self.faults:
                found[place] = "" if row in unread else _source_name(name), int(through_ms[row])
        return found


def _source_name(text: str) -> str:
    """Short and plain, since the names of all sources must fit beside a committed offset."""
    plain = _NOT_IN_A_SOURCE.sub("_", text)
    if plain == text and len(text) <= 64:
        return text
    return f"{plain[-55:]}_{zlib.crc32(text.encode()):08x}"
