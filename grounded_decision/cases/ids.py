"""Finding the case ids that occur more than once. An empty id is no id, and never repeats."""

import numpy as np

from grounded_decision.cases.table import Ints, Strings
from grounded_decision.errors import UserError


def repeats(case_ids: Strings) -> tuple[Ints, Ints]:
    """The rows whose id an earlier row has, and for each the first such row."""
    none, listed = np.zeros(0, np.int64), case_ids.tolist()
    if not any(listed):
        return none, none
    hashes = np.fromiter(map(hash, listed), np.int64, len(listed))
    ordered = np.sort(hashes[hashes != hash("")])
    if not len(shared := ordered[1:][ordered[1:] == ordered[:-1]]):
        return none, none
    suspects = np.flatnonzero(np.isin(hashes, shared))
    first_row: dict[str, int] = {}
    firsts = np.array(
        list(map(first_row.setdefault, case_ids[suspects], suspects.tolist())), np.int64
    )
    return suspects[firsts != suspects], firsts[firsts != suspects]


def refuse_repeats(case_ids: Strings) -> None:
    _, originals = repeats(case_ids)
    if len(originals):
        times = np.count_nonzero(originals == originals[0]) + 1
        raise UserError(
            f"case_id {case_ids[originals[0]]!r} occurs {times} times, and repeats are not "
            "independent trials: keep one row for each case"
        )
