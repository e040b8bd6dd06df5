"""The options that describe the user's own events, for `run` and `doctor`."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Group, Parameter

from grounded_decision.loop.records.settings import EventShape
from worker.cli.options import Actions, Columns

EVENTS = Parameter(group=Group.create_ordered("Your events"), negative=())
_FIELDS = "FIELD=PATH,..."
EvidenceFields = Annotated[
    Columns,
    EVENTS,
    Parameter(metavar=_FIELDS, help="Where evidence has its fields, such as case_id=@key."),
]
OutcomeFields = Annotated[
    Columns,
    EVENTS,
    Parameter(metavar=_FIELDS, help="Where outcomes have theirs, such as label=dispute.fraud."),
]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class EventOptions:
    evidence_fields: EvidenceFields = None
    outcome_fields: OutcomeFields = None

    actions: Annotated[Actions, EVENTS] = None

    pass_through: Annotated[list[str] | None, EVENTS, Parameter(metavar="PATH,...")] = None
    """Values to copy from the evidence to its decision."""

    copy_headers: Annotated[list[str] | None, EVENTS, Parameter(metavar="NAME,...")] = None
    """Headers to copy from the evidence to its decision."""

    def shape(self) -> EventShape:
        from grounded_decision.cases.classifier import classifier_actions

        return EventShape(
            evidence_fields=self.evidence_fields or {},
            outcome_fields=self.outcome_fields or {},
            actions=classifier_actions(_items(self.actions)),
            pass_through=tuple(dict.fromkeys(_items(self.pass_through))),
            copy_headers=tuple(dict.fromkeys(_items(self.copy_headers))),
        )


def _items(given: list[str] | None) -> list[str]:
    """A TOML array, a repeated option and a list with commas are all one."""
    return [item for text in given or () for item in map(str.strip, text.split(",")) if item]
