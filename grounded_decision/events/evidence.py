"""Evidence events as cases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from typing import Any

import numpy as np

from grounded_decision.cases import classifier
from grounded_decision.cases import values as lists
from grounded_decision.cases.hints import as_option
from grounded_decision.cases.json_columns import is_all
from grounded_decision.cases.mapping import (
    NO_MAPPING,
    Path,
    check_known_when_decided,
    check_mapping,
    check_weight_field,
)
from grounded_decision.cases.schema import (
    CASE_FIELDS,
    EVIDENCE_FIELDS,
    GRAPH_FIELDS,
    MODEL,
    WEIGHT,
    needed_fields,
)
from grounded_decision.cases.table import Cases, Categories, Floats, Ints, strings
from grounded_decision.events.decisions import Evidence, as_json, encode_each
from grounded_decision.events.paths import evidence_paths
from grounded_decision.events.plain import read_plain
from grounded_decision.events.reading import Reading, add_hints, suggest
from grounded_decision.events.records import (
    Envelope,
    RecordColumns,
    Values,
)
from grounded_decision.gate import Gate
from grounded_decision.pieces import Pieces
from grounded_decision.policy.models import Params
from grounded_decision.reasons import BIT, Reason

_OPTION = "--evidence-fields"
_EVIDENCE = ("evidence",)
_FEW_RECORDS = 100
# All that is parsed from so many stays in the processor's cache.
_BLOCK_RECORDS = 1500


@dataclass(frozen=True, slots=True)
class EvidenceBatch:
    """Every record with a readable case id is a case; a refused one has no label_score."""

    cases: Cases
    # Each case's evidence as JSON, to echo.
    evidence: Pieces
    # Each case's place among the records.
    positions: Ints
    # Why the worker refuses a record, by its place.
    faults: dict[int, str]


def decode_evidence(
    values: Values,
    policy: Params | None = None,
    *,
    mapping: Mapping[str, str] = NO_MAPPING,
    actions: Sequence[str] = (),
    records: Sequence[Envelope] = (),
) -> EvidenceBatch:
    """Reads any bytes without raising, and finds every record that is invalid under `policy`.

    `actions` are a classifier's, for as long as no params name them. `records` are those of
    `values`, for a mapping that leads into keys or headers.
    """
    parts: list[tuple[int, EvidenceBatch]] = []
    start, size = 0, _BLOCK_RECORDS
    while start < len(values) or not parts:
        rows = slice(start, start + size)
        reading = _EvidenceReading(policy, actions, mapping, values[rows], records[rows])
        add_hints(reading, _OPTION)
        parts.append((start, reading.batch))
        # A hint costs as much for a few records as for many.
        start, size = rows.stop, len(values) if reading.missing else size
    return _joined(parts)


def _joined(parts: list[tuple[int, EvidenceBatch]]) -> EvidenceBatch:
    """Each part comes with the place of its first record."""
    if len(parts) == 1:
        return parts[0][1]
    return EvidenceBatch(
        Cases.concatenate([part.cases for _, part in parts]),
        Pieces.concatenate([part.evidence for _, part in parts]),
        np.concatenate([start + part.positions for start, part in parts]),
        {start + at: cause for start, part in parts for at, cause in part.faults.items()},
    )


def evidence_hint(
    values: Values,
    policy: Params | None = None,
    *,
    mapping: Mapping[str, str] = NO_MAPPING,
    actions: Sequence[str] = (),
    records: Sequence[Envelope] = (),
) -> str | None:
    """The options under which most of these records are read, if they need any and it is clear."""
    for kind in (_ReadingOfModels, _EvidenceReading):
        if found := suggest(kind(policy, actions, mapping, values, records)):
            return as_option(_OPTION, found)
    if policy is None and not actions:
        reading = _EvidenceReading(None, ["any"], mapping, values, records)
        if found := suggest(reading):
            return f"--actions ACTION {as_option(_OPTION, found)}"
    return None


def check_evidence_mapping(
    mapping: Mapping[str, str], policy: Params | None, actions: Sequence[str] = ()
) -> None:
    """Params that come later may use any field, so only a near miss of a name is refused."""
    is_classifier = bool(_classifier_actions(policy, actions))
    fields, weights = _named_fields(policy)
    needed = (*needed_fields(is_classifier), *fields, *weights)
    check_mapping(mapping, (*CASE_FIELDS, *fields, *weights), needed, _OPTION, others=True)
    check_known_when_decided(fields, mapping, is_classifier)
    for name in weights:
        check_weight_field(name, mapping, is_classifier)


class _EvidenceReading(Reading):
    # The graph fields, where no record nests its evidence. The user's own may have their names.
    _at_top_level: Sequence[str] = ()

    def __init__(
        self,
        policy: Params | None,
        actions: Sequence[str],
        mapping: Mapping[str, str],
        values: Values,
        records: Sequence[Envelope],
    ) -> None:
        self._policy, self._actions = policy, _classifier_actions(policy, actions)
        needed, (fields, weights) = needed_fields(bool(self._actions)), _named_fields(policy)
        self._paths, field_paths = evidence_paths(
            (*needed, *GRAPH_FIELDS), (*fields, *weights), *mapping.items()
        )
        paths = [*chain(*self._paths.values(), *field_paths.values())]
        others = [*chain(*(self._paths[field] for field in needed[:-1]), *field_paths.values())]
        plain = None
        # Under any other mapping, evidence may also stand outside its object.
        if not (self._actions or mapping.keys() & EVIDENCE_FIELDS) and all(self._paths.values()):
            plain = _plain_columns(others, values, records)
        columns = plain[0] if plain else RecordColumns(paths, values, records)
        super().__init__(mapping, columns, (*GRAPH_FIELDS, *fields))

        case_ids = self.case_ids(self._paths["case_id"])
        evidence, echoed = plain[1:] if plain else self._evidence(needed[-1])
        if self._actions:
            self.require("probability", np.isnan(evidence[0]))
            proposed, evidence[0] = classifier.proposals(evidence[0], self._actions)
        else:
            proposed = self._categories("proposed_action", self._paths["proposed_action"], True)
            self.require("label_score", np.isnan(evidence[0]))
        if not isinstance(echoed, Pieces):
            echoed[0] = as_json("label_score", evidence[0]) if self._actions else echoed[0]
            echoed = encode_each(map(Evidence, *echoed))
        required = policy.required_fields if policy else ()
        cases = Cases(
            strings(case_ids),
            proposed,
            evidence,
            {name: self._categories(name, field_paths[name], name in required) for name in fields},
            {name: self._weights(name, field_paths[name]) for name in weights},
        )
        self._refuse_scores_off_scale(cases)
        positions = np.arange(len(cases))
        if self.faults:
            evidence[0, list(self.faults)] = np.nan
            positions = np.flatnonzero(cases.case_ids != "")
            if len(positions) < len(cases):
                cases = cases.take(positions)
                echoed = Pieces.of(list(compress(echoed.tolist(), case_ids)))
        self.batch = EvidenceBatch(cases, echoed, positions, self.faults)

    def again(self, mapping: Mapping[str, str], places: list[int]) -> Reading:
        return type(self)(self._policy, self._actions, mapping, *self.columns.take(places))

    def name(self, field: str) -> str:
        nested = field in EVIDENCE_FIELDS and field not in (*self.mapping, *self._at_top_level)
        return f"evidence.{field}" if nested else super().name(field)

    def _evidence(self, score: str) -> tuple[Floats, list[list[Any]]]:
        """As numbers, and as values to echo."""
        given = self._numbers((score, *GRAPH_FIELDS))
        evidence, echoed = np.empty((len(given), len(given[score]))), list(given.values())
        for row, field in enumerate(given):
            if (plain := lists.plain_numbers(field, given[field])) is not None:
                evidence[row] = plain
            else:
                column, problems = lists.numbers(field, given[field])
                if field in self._at_top_level:
                    advice = f"; if it is no graph evidence, add {field}= to {_OPTION}"
                    problems = {place: problem + advice for place, problem in problems.items()}
                evidence[row] = self.checked(field, (column, problems))
                echoed[row] = as_json(field, evidence[row])
        return evidence, echoed

    def _numbers(self, fields: Sequence[str]) -> dict[str, list[Any]]:
        """In a record with nested evidence, a top-level `n` is some other field of the user's."""
        either = [f for f in fields if f not in self.mapping and len(self._paths[f]) > 1]
        given = {
            f: self.columns.first(self._paths[f][: 1 if f in either else None]) for f in fields
        }
        nested = [given[field] for field in either if not is_all(given[field], None)]
        if not nested:
            self._at_top_level = [field for field in either if field in GRAPH_FIELDS]
            return given | {field: self.columns[self._paths[field][1]] for field in either}
        if not all(nested[0]) and None in nested[0]:
            rows = enumerate(zip(*nested, strict=True))
            flat = [place for place, row in rows if row.count(None) == len(row)]
            for field in either if flat else ():
                top_level = self.columns[self._paths[field][1]]
                for place in flat:
                    given[field][place] = top_level[place]
        if "probability" in either:  # It may stand beside nested graph evidence, as in a file.
            given["probability"] = self.columns.first(self._paths["probability"])
        return given

    def _categories(self, field: str, paths: Sequence[Path], required: bool) -> Categories:
        known = self._policy.known_values(field) if self._policy else ()
        values = self.columns.first(paths)
        column, problems = lists.categories(values, known)
        if field == MODEL:
            # An object, as in `model.p_fraud`, names no model.
            problems = {at: each for at, each in problems.items() if type(values[at]) is not dict}
        self.checked(field, (column, problems))
        if required and "" in column.names:
            why = "" if field == "proposed_action" else ", though every case of the history had it"
            self.require(field, column.isin([""]), why)
        return column

    def _weights(self, field: str, paths: Sequence[Path]) -> Floats:
        column = self.checked(field, lists.numbers(WEIGHT, self.columns.first(paths)))
        self.require(field, np.isnan(column))
        return column

    def _refuse_scores_off_scale(self, cases: Cases) -> None:
        score = cases.column("label_score")
        rows = np.flatnonzero((score < 0) | (score > 1))
        if len(rows) and self._policy and (gate := _gate_of_unit_scores(self._policy)):
            invalid = gate.reasons(cases.take(rows)) == BIT[Reason.INVALID_EVIDENCE]
            cause = (
                f"`{self.name('label_score')}` must be from 0 to 1, as the history's scores were"
            )
            for row in rows[invalid].tolist():
                self.faults.setdefault(row, cause)


class _ReadingOfModels(_EvidenceReading):
    """A case that names no model is no fault, but a mapping that finds one is worth naming."""

    def _categories(self, field: str, paths: Sequence[Path], required: bool) -> Categories:
        return super()._categories(field, paths, required or field == MODEL)


def _plain_columns(
    others: list[Path], values: Values, records: Sequence[Envelope]
) -> tuple[RecordColumns, Floats, Pieces] | None:
    """The other paths, the evidence and its text, if every record's evidence is plain."""
    if any(path[:1] == _EVIDENCE for path in others):
        return None
    # The first record spares a stream of another shape from being read twice.
    for some in (values[:1], values) if len(values) > _FEW_RECORDS else (values,):
        columns = RecordColumns([*others, _EVIDENCE], some, records, (_EVIDENCE,))
        if (found := read_plain(columns[_EVIDENCE])) is None:
            return None
    return found and (columns, *found)


_last_gate: list[Gate] = []


def _gate_of_unit_scores(policy: Params) -> Gate | None:
    """Kept for the next batch: beside a model with another scale, every batch asks for it."""
    if not _last_gate or _last_gate[0].policy is not policy:
        _last_gate[:] = [Gate(policy)]
    gate = _last_gate[0]
    return (
        gate if any(c.learned.scores_in_unit_interval for c in gate.models.certificates) else None
    )


def _named_fields(policy: Params | None) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those of text, and the one to weigh by."""
    if policy is None:
        return (), ()
    return policy.field_names, (policy.weight_by,) if policy.weight_by else ()


def _classifier_actions(policy: Params | None, actions: Sequence[str]) -> Sequence[str]:
    return (policy and policy.classifier_actions) or actions
