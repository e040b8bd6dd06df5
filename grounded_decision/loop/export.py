"""Settled cases as a history that says where each outcome came from, and which params decided."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from grounded_decision.cases.table import UNKNOWN, Categories, History
from grounded_decision.loop.control.versions import Version
from grounded_decision.loop.records.counts import COUNTED_KINDS, Kind
from grounded_decision.loop.records.settled import Settled

OUTCOME_SOURCE, PARAMS = "outcome_source", "params"
_SOURCES = ("reported", "silence", "missing")


def counted_cases(batches: Iterable[Settled]) -> Settled:
    """Every case that counts, once, in the order of their decisions."""
    parts = [batch.take(np.flatnonzero(batch.rows["kind"] < COUNTED_KINDS)) for batch in batches]
    cases = Settled.concatenate(parts)
    latest_first = np.argsort(cases.rows["decided_at"], kind="stable")[::-1].tolist()
    earliest = {cases.case_ids[row]: row for row in latest_first}
    rows = np.fromiter(earliest.values(), np.int64, len(earliest))[::-1]
    return cases.take(rows[np.argsort(cases.rows["decided_at"][rows], kind="stable")])


def exported(cases: Settled, versions: Sequence[Version]) -> History:
    """An outcome that never came stays blank, unless silence was declared to mean correct."""
    history, rows = cases.history(), cases.rows
    unreported = history.action_was_correct == UNKNOWN
    silent = unreported & (rows["kind"] == Kind.ACTED_SILENCE_IS_CORRECT)
    sources = Categories(_SOURCES, (2 * unreported - silent).astype(np.int32))
    fingerprints = Categories.of(["", *(version.fingerprint for version in versions)])
    in_force = np.searchsorted([v.offset for v in versions], rows["activation"], side="right")
    # A field of the user's own under one of these names is needed to learn, and so stays.
    fields = {OUTCOME_SOURCE: sources, PARAMS: fingerprints.take(in_force), **history.cases.fields}
    return replace(
        history,
        cases=replace(history.cases, fields=fields),
        action_was_correct=np.where(silent, 1, history.action_was_correct).astype(np.int8),
    )
