"""Records of the evidence and outcomes topics, as the app reads them.

The roles, `doctor` and `dead-letters resend` all read through here, so they agree on what is bad.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from grounded_decision import events
from grounded_decision.cases.mapping import KEY
from grounded_decision.cases.table import Ints
from grounded_decision.errors import UserError
from grounded_decision.events.outcomes import OutcomeBatch
from grounded_decision.events.records import is_framed_key
from grounded_decision.loop.records.settings import EventShape
from grounded_decision.pieces import Pieces
from grounded_decision.policy.models import Params
from worker.kafka.client.records import Records
from worker.kafka.serde.registry import Registry

# A decision must fit its topic whatever its evidence carried.
MAX_HEADER_BYTES = 8192
Topic = Literal["evidence", "outcomes"]


@dataclass(frozen=True, slots=True)
class Inputs:
    """Some records of one topic, with their values, and the keys that are read, as JSON."""

    topic: Topic
    shape: EventShape
    values: list[bytes | None]
    records: Sequence[Any]
    # By place, why the Schema Registry could not read a value or a key.
    value_faults: dict[int, str]
    key_faults: dict[int, str]

    def evidence(self, policy: Params | None) -> events.EvidenceBatch:
        batch = events.decode_evidence(
            self.values,
            policy,
            mapping=self.shape.evidence_fields,
            actions=self.shape.actions,
            records=self.records,
        )
        self._name_registry_faults(batch.faults)
        return batch

    def outcomes(self, policy: Params | None, arrival_ms: Ints) -> OutcomeBatch:
        batch = events.decode_outcomes(
            self.values,
            arrival_ms,
            mapping=self.shape.outcome_fields,
            classifier=bool(self.shape.actions_under(policy)),
            records=self.records,
        )
        self._name_registry_faults(batch.faults)
        return batch

    def faults(self, policy: Params | None) -> dict[int, str]:
        """By place, why the worker would make a dead letter of a record."""
        if self.topic == "evidence":
            return self.evidence(policy).faults
        return self.outcomes(policy, np.zeros(len(self.values), np.int64)).faults

    def hint(self, policy: Params | None) -> str | None:
        """The options under which most of the records that lack a field would be read."""
        shape, values, records = self.shape, self.values, self.records
        if self.topic == "evidence":
            mapping, actions = shape.evidence_fields, shape.actions
            return events.evidence_hint(
                values, policy, mapping=mapping, actions=actions, records=records
            )
        mapping, classifier = shape.outcome_fields, bool(shape.actions_under(policy))
        return events.outcome_hint(values, mapping=mapping, classifier=classifier, records=records)

    def passed_through(self, decisions: Pieces, positions: Ints) -> Pieces:
        if not (paths := self.shape.pass_through):
            return decisions
        return events.pass_through(decisions, paths, self.values, positions.tolist(), self.records)

    def copied_headers(self, positions: Ints) -> list[list[tuple[str, bytes]]] | None:
        """Of a header that is repeated the last counts, as in Kafka's own clients."""
        if not (names := self.shape.copy_headers):
            return None
        return [
            [
                (name, value)
                for name, value in dict(self.records[place].headers).items()
                if name in names and value is not None and len(value) <= MAX_HEADER_BYTES
            ]
            for place in positions.tolist()
        ]

    def _name_registry_faults(self, faults: dict[int, str]) -> None:
        """A key that only looks framed, as a binary id can, is no fault if the record is read."""
        for place in faults if _reads_keys(self.shape, self.topic) else ():
            key = self.records[place].key
            if cause := self.key_faults.get(place, is_framed_key(key) and events.name_format(key)):
                faults[place] += f"; its key cannot be read: {cause}"
        faults |= self.value_faults


async def read_inputs(
    records: Sequence[Any],
    topic: Topic,
    shape: EventShape,
    registry: Registry | None,
    all_keys: bool = False,
) -> Inputs:
    values: list[Any] = (
        records.values if isinstance(records, Records) else [each.value for each in records]
    )
    if registry is None:
        return Inputs(topic, shape, values, records, {}, {})
    keys = [record.key for record in records] if all_keys or _reads_keys(shape, topic) else []
    texts, faults = await registry.to_json(values + keys)
    count = len(values)
    if keys:
        headers = [record.headers for record in records]
        records = list(map(events.Record, texts[count:], values, headers))
    value_faults = {place: cause for place, cause in faults.items() if place < count}
    key_faults = {place - count: cause for place, cause in faults.items() if place >= count}
    return Inputs(topic, shape, texts[:count], records, value_faults, key_faults)


def check_shape(shape: EventShape, policy: Params | None) -> None:
    actions = shape.actions_under(policy)
    if shape.actions and shape.actions != actions:
        raise UserError(
            f"--actions is {','.join(shape.actions)}, but the params were learned with "
            f"{','.join(actions)}. Leave it out: the params remember."
        )
    events.check_evidence_mapping(shape.evidence_fields, policy, actions)
    events.check_outcome_mapping(shape.outcome_fields, bool(actions))
    events.check_pass_through(shape.pass_through)


def _reads_keys(shape: EventShape, topic: Topic) -> bool:
    paths: Iterable[str] = shape.outcome_fields.values()
    if topic == "evidence":
        paths = *shape.evidence_fields.values(), *shape.pass_through
    return any(path.startswith(KEY) for path in paths)
