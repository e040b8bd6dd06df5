"""Settled cases as a history that says where each outcome came from, and which params decided."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from grounded_decision.cases.schema import MODEL
from grounded_decision.cases.table import UNKNOWN, Cases, Categories, History, Ints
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
    decided_by = _deciding_versions(history.cases, rows["activation"], versions)
    fingerprints = Categories.of(["", *(version.fingerprint for version in versions)])
    # A case has the weight that the params of its time asked for, whichever model's they were.
    latest = np.searchsorted([v.offset for v in versions], rows["activation"], side="right")
    asked = [version.weight_by or "" for version in versions]
    weighed_by = Categories.of([*(asked[:1] or [""]), *asked]).take(latest)
    numbers = {
        name: np.where(weighed_by.isin([name]), rows["weight"], np.nan)
        for name in filter(None, weighed_by.names)
    }
    # A field of the user's own under one of these names is needed to learn, and so stays.
    fields = {
        OUTCOME_SOURCE: sources,
        PARAMS: fingerprints.take(decided_by),
        **history.cases.fields,
    }
    return replace(
        history,
        cases=replace(history.cases, fields=fields, numbers=numbers),
        action_was_correct=np.where(silent, 1, history.action_was_correct).astype(np.int8),
    )


def _deciding_versions(cases: Cases, activation: Ints, versions: Sequence[Version]) -> Ints:
    """For each case, one more than the place of the version that decided it, or 0."""
    places = np.zeros(len(cases), np.int64)
    # Params that name no model come first, and decide wherever no later ones do.
    for model in sorted({version.model or "" for version in versions}):
        own = [(at, each) for at, each in enumerate(versions, 1) if (each.model or "") == model]
        in_force = np.array([0, *(at * (each.origin != "retired") for at, each in own)])
        found = in_force[np.searchsorted([each.offset for _, each in own], activation, "right")]
        is_its = cases.categories(MODEL).isin([model]) if model else True
        places = np.where(is_its & (found != 0), found, places)
    return places
