"""Cases that a file lists more than once, and names that it spells in more than one way."""

import unicodedata
from collections.abc import Callable
from pathlib import Path

import numpy as np

from grounded_decision.cases.ids import repeats
from grounded_decision.cases.layout import shown
from grounded_decision.cases.schema import EVIDENCE_FIELDS
from grounded_decision.cases.table import Categories, History, Ints
from grounded_decision.errors import UserError

# A column with more values than this holds ids, which may well differ by case alone.
_MOST_NAMES = 1000


def repeated_rows(history: History, place: Callable[[int], tuple[Path, str]]) -> Ints:
    """The rows that copy an earlier one. Rows that share an id but disagree are refused."""
    case_ids = history.cases.case_ids
    copies, originals = repeats(case_ids)

    # Times are left out: a case that was sent twice carries two.
    columns = {
        "action_was_correct": history.action_was_correct,
        "proposed_action": history.cases.actions.codes,
        **dict(zip(EVIDENCE_FIELDS, history.cases.evidence, strict=True)),
        "was_acted_on": history.was_acted_on,
        **{name: column.codes for name, column in history.cases.fields.items()},
        **history.cases.numbers,
    }
    for name, values in columns.items():
        same = np.isclose(values[copies], values[originals], rtol=0, atol=0, equal_nan=True)
        if not same.all():
            copy, original = copies[same.argmin()], originals[same.argmin()]
            case_id, (file, line) = case_ids[copy], place(copy)
            advice = "Keep one row for each case, with its final outcome."
            if case_id.isdecimal() and len(case_id) > 15 and not case_id[15:].strip("0"):
                advice = (
                    "A spreadsheet keeps 15 digits: export the table again, with the ids as text."
                )
            raise UserError(
                f"{file}, {line}: case_id {shown(case_id)} is also on {place(original)[1]}, "
                f"with another {name}. {advice}"
            )
    return copies


def look_alikes(column: Categories) -> tuple[str, str] | None:
    """Two values that were probably meant as one. They stay apart, as they do on Kafka."""
    first_spelling: dict[str, str] = {}
    for name in column.names if len(column.names) <= _MOST_NAMES else ():
        plain = unicodedata.normalize("NFKC", name).casefold().strip().rstrip(".")
        if first_spelling.setdefault(plain, name) != name:
            return first_spelling[plain], name
    return None
