"""How a case's outcomes make its label.

Under each outcome id the greatest timestamp wins, and on a tie "wrong" does. The case is wrong if
it is under any id. Outcomes that name no id share one.
"""

from collections import defaultdict
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases.table import NO_TIME, Ints
from grounded_decision.loop.join.store import REPORTS_PREFIX, Store
from grounded_decision.loop.records.counts import Label
from grounded_decision.loop.records.join_state import CASE, REPORT
from grounded_decision.loop.records.ledger import OUTCOME_ID, Outcomes

# An error under a further id can never be withdrawn.
MAX_OUTCOME_IDS = 8
_FURTHER_IDS = -1


def labels_of(cases: NDArray[np.void]) -> NDArray[np.uint8]:
    """Of cases that have an outcome."""
    labels: NDArray[np.uint8] = (cases["wrong_if"] >> cases["action_class"] & 1) + Label.RIGHT.value
    return labels


def reports_keys(cases: NDArray[np.void]) -> list[bytes]:
    """Where the store has the REPORTs of cases with several outcome ids, until they settle."""
    return [REPORTS_PREFIX + name.tobytes() for name in cases["name"]]


def revise(
    cases: NDArray[np.void], store: Store, places: Ints, outcomes: Outcomes
) -> tuple[NDArray[np.void], dict[int, bytes]]:
    """The cases after the outcomes at these places, and the REPORTs of those with several ids.

    The result says nothing of a case that no outcome is about.
    """
    rows, had_one = outcomes.rows, cases["label"] != Label.MISSING.value
    times, wrong = rows["timestamp"], ~rows["correct"]
    wrong_if = wrong.astype(np.uint8) | (wrong ^ rows["is_label"]).astype(np.uint8) << 1
    hashes = np.zeros(len(rows), np.int64)
    if ids := outcomes.texts.get(OUTCOME_ID):
        hashes = np.fromiter(map(crc32, map(str.encode, ids)), np.int64, len(ids))

    newest = np.where(had_one, cases["labelled_at"], NO_TIME)
    np.maximum.at(newest, places, times)
    verdicts = cases["wrong_if"] * (had_one & (cases["labelled_at"] == newest))
    wins = (times == newest[places]) & (wrong_if != 0)
    np.bitwise_or.at(verdicts, places[wins], wrong_if[wins])
    revised = np.frombuffer(bytearray(cases.data), CASE)
    revised["labelled_at"], revised["wrong_if"] = newest, verdicts
    revised["outcome_hash"][places] = hashes

    several = (cases["reports"] > 0) | (
        had_one & (revised["outcome_hash"] != cases["outcome_hash"])
    )
    several[places[revised["outcome_hash"][places] != hashes]] = True
    sent = defaultdict(list)
    for row in np.flatnonzero(several[places]).tolist():
        sent[int(places[row])].append((int(hashes[row]), int(times[row]), int(wrong_if[row])))
    tails = {}
    earlier = store.get(reports_keys(cases.take(list(sent)))) if sent else []
    for (place, news), stored in zip(sent.items(), earlier, strict=True):
        reports = _by_id(_reports(cases[place], stored) + news)
        revised["reports"][place] = len(reports)
        revised["wrong_if"][place] = np.bitwise_or.reduce(reports["wrong_if"])
        tails[place] = reports.tobytes()
    revised["label"] = labels_of(revised)
    return revised, tails


def _reports(case: np.void, stored: bytes | None) -> list[tuple[int, int, int]]:
    if case["reports"] and stored:
        return list(np.frombuffer(stored, REPORT).tolist())
    if case["label"] == Label.MISSING:
        return []
    return [(int(case["outcome_hash"]), int(case["labelled_at"]), int(case["wrong_if"]))]


def _by_id(reports: list[tuple[int, int, int]]) -> NDArray[np.void]:
    newest: dict[int, tuple[int, int]] = {}
    for outcome_hash, time, wrong_if in reports:
        if outcome_hash not in newest and len(newest) >= MAX_OUTCOME_IDS:
            # All at one time, so that none of them replaces another.
            outcome_hash, time = _FURTHER_IDS, 0
        known_time, known = newest.get(outcome_hash, (NO_TIME, 0))
        if time >= known_time:
            newest[outcome_hash] = time, wrong_if | known * (time == known_time)
    return np.array([(outcome_hash, *report) for outcome_hash, report in newest.items()], REPORT)
