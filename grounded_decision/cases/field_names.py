"""How the name of a field is matched, and which fields a decision cannot depend on."""

import re
from collections.abc import Iterable, Mapping

from grounded_decision.errors import UserError

_KNOWN_LATER = ("action_was_correct", "was_acted_on", "outcome_at")


def spelling(name: str) -> str:
    """`Case ID`, `case-id` and `caseId` all spell `case_id`."""
    return re.sub(r"[\s_\-\ufeff\u200b]+", "", name).casefold()


def check_known_when_decided(
    fields: Iterable[str | None], columns: Mapping[str, str] | None = None
) -> None:
    """Refuse to segment or cluster by what comes after the decision, under any of its names."""
    renamed = columns or {}
    later = {_column(name): name for name in _KNOWN_LATER}
    later |= {_column(renamed[name]): name for name in _KNOWN_LATER if renamed.get(name)}
    for field in filter(None, fields):
        source = renamed.get(field, field)
        if name := field if field in _KNOWN_LATER else later.get(_column(source)):
            raise UserError(
                f"cannot segment or cluster by {field!r}: "
                f"{'it' if field == name else f'it is read from the column of {name}, which'} "
                "is not known when a case is decided. Choose a field of the evidence event."
            )
    outcome = _column(renamed.get("action_was_correct") or "action_was_correct")
    for field, source in renamed.items():
        if field not in _KNOWN_LATER and _column(source) == outcome:
            raise UserError(
                f"{field} cannot be read from {source!r}: that column is the outcome, "
                "which is not known when a case is decided."
            )


def _column(name: object) -> str:
    # A mapped name also finds a column inside `evidence`. A data frame's may be a number.
    return spelling(str(name)).removeprefix("evidence.")
