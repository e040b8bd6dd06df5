"""Finding the case ids that occur more than once. An empty id is no id, and never repeats."""

from weakref import WeakValueDictionary

import numpy as np

from grounded_decision.cases.table import Ints, Strings

# By identity, so that no copy, selection or concatenation inherits the finding.
_distinct: WeakValueDictionary[int, Strings] = WeakValueDictionary()


def repeats(case_ids: Strings) -> tuple[Ints, Ints]:
    """The rows whose id an earlier row has, and for each the first such row."""
    none = np.zeros(0, np.int64)
    if _distinct.get(id(case_ids)) is case_ids and not case_ids.flags.writeable:
        return none, none
    hashes = np.fromiter(map(hash, case_ids), np.int64, len(case_ids))
    ordered = np.sort(hashes[hashes != hash("")])
    if not len(shared := ordered[1:][ordered[1:] == ordered[:-1]]):
        return none, none
    suspects = np.flatnonzero(np.isin(hashes, shared))
    first_row: dict[str, int] = {}
    firsts = np.array(
        list(map(first_row.setdefault, case_ids[suspects], suspects.tolist())), np.int64
    )
    return suspects[firsts != suspects], firsts[firsts != suspects]


def seal_as_distinct(case_ids: Strings) -> None:
    """Make an array that has no repeats read-only, so that it need not be searched again."""
    case_ids.flags.writeable = False
    _distinct[id(case_ids)] = case_ids
