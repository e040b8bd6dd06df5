"""Cases that a file lists more than once."""

import numpy as np

from grounded_decision.cases import EVIDENCE_FIELDS, History, Ints
from grounded_decision.history.layout import RowError, shown


def repeated_rows(history: History, lines: Ints, unit: str) -> Ints:
    """The rows that copy an earlier one. Rows that share an id but disagree are refused."""
    case_ids = history.cases.case_ids
    hashes = np.fromiter(map(hash, case_ids), np.int64, len(case_ids))
    ordered = np.sort(hashes)
    suspects = np.flatnonzero(np.isin(hashes, ordered[1:][ordered[1:] == ordered[:-1]]))
    first_row: dict[str, int] = {}
    firsts = np.array(
        list(map(first_row.setdefault, case_ids[suspects], suspects.tolist())), np.int64
    )
    copies, originals = suspects[firsts != suspects], firsts[firsts != suspects]

    # Times are left out: a case that was sent twice carries two.
    columns = {
        "action_was_correct": history.action_was_correct,
        "proposed_action": history.cases.actions.codes,
        **dict(zip(EVIDENCE_FIELDS, history.cases.evidence, strict=True)),
        "was_acted_on": history.was_acted_on,
        **{name: column.codes for name, column in history.cases.fields.items()},
    }
    for name, values in columns.items():
        same = np.isclose(values[copies], values[originals], rtol=0, atol=0, equal_nan=True)
        if not same.all():
            copy, original = copies[same.argmin()], originals[same.argmin()]
            raise RowError(
                int(lines[copy]),
                f"case_id {shown(case_ids[copy])} is also on {unit} {lines[original]}, "
                f"with another {name}. Keep one row for each case, with its final outcome.",
            )
    return np.asarray(copies, np.int64)
