"""A join with a hand-turned clock, and what it has published."""

import copy

import numpy as np

from grounded_decision.loop.join import Join, MemoryStore
from grounded_decision.loop.records.counts import IS_ACT, Kind, Label
from grounded_decision.loop.records.ledger import (
    ACTION,
    ENTRIES,
    Decisions,
    Life,
    Outcomes,
    Watermark,
    cohort_of,
)
from grounded_decision.loop.records.settled import SETTLED, Settled

COHORT_MS, SLICE_MS, WINDOW_MS, START_MS = 1000, 4000, 10_000, 1_000_000


def decisions(case_ids, at_ms, acted=True, **columns):
    defaults = {
        "decided_at": at_ms,
        "cohort": cohort_of(at_ms, COHORT_MS),
        "slice": cohort_of(at_ms, SLICE_MS),
        "activation": 1,
        "kind": np.where(acted, Kind.ACTED, Kind.HELD),
    }
    keys = [case_id.encode() for case_id in case_ids]
    return Decisions.of(keys, {ACTION: ["allow"] * len(keys)}, **defaults | columns)


def outcomes(case_ids, correct, timestamp_ms, arrived_ms, ids=None, is_label=False):
    return Outcomes.of(
        [case_id.encode() for case_id in case_ids],
        {"outcome_id": list(ids)} if ids else {},
        correct=correct,
        timestamp=timestamp_ms,
        cohort=cohort_of(arrived_ms, COHORT_MS),
        is_label=is_label,
    )


def watermark(source, at_ms, partitions=(0,), count=1, needs_heartbeats=False):
    return Watermark(source, list(partitions), count, at_ms, WINDOW_MS, COHORT_MS, needs_heartbeats)


def time_passes(at_ms, alive=True):
    life = [Life(at_ms, at_ms, False)] if alive else []
    return [*life, watermark("evidence", at_ms), watermark("outcomes", at_ms)]


class DrivenJoin:
    """Stands in for the topics around one join: everything passes through its stored form."""

    def __init__(self, store=None):
        self.ledger, self.checkpoint, self.progress = [], None, None
        self.counts, self.weights, self.slices, self.settled = {}, {}, {}, []
        self.store = store or MemoryStore()
        self.join = Join(self.store)

    def append(self, *entries):
        self.ledger += map(ENTRIES.encode, entries)

    def read(self, most=None):
        start = self.join.offset
        assert start >= (self.checkpoint.replay_from if self.checkpoint else 0), "trimmed away"
        stop = len(self.ledger) if most is None else min(start + most, len(self.ledger))
        self.join.apply(enumerate(map(ENTRIES.decode, self.ledger[start:stop]), start), stop)

    def publish(self, then_crash=False):
        report = self.join.report()
        for row in report.counts:
            key = int(row["cohort"]), int(row["activation"]), int(row["segment"])
            # The monitor takes no more of a cohort once it is reported as settled.
            assert self.progress is None or key[0] > self.progress.settled_through
            self.counts[key], self.weights[key] = row["cases"].copy(), row["weights"].copy()
        self.slices |= {(s.end, s.activation, s.segment): s.dense() for s in report.slices}
        if report.settled:
            self.settled.append(SETTLED.decode(SETTLED.encode(report.settled)))
        self.checkpoint, self.progress = report.checkpoint, report.progress
        if not then_crash:
            self.join.published(report)

    def run(self, *entries):
        self.append(*entries)
        self.read()
        self.publish()
        while self.join.has_backlog:
            self.publish()
        return self

    def restart(self, store):
        self.store = store
        self.join = Join(store, self.checkpoint)

    def copy_of_store(self):
        return copy.deepcopy(self.store)

    def totals(self, activation=None):
        cube = sum(
            (cases for key, cases in self.counts.items() if activation in (None, key[1])),
            np.zeros((len(Kind), len(Label)), int),
        )
        assert (cube >= 0).all()
        return {
            "cases": cube.sum(),
            "acts": cube[IS_ACT].sum(),
            "errors": cube[IS_ACT, Label.WRONG].sum(),
            "outcomes": cube[:, Label.RIGHT :].sum(),
        }

    def settled_cases(self):
        """By id: whether it was acted on, and its outcome as 1, 0 or -1."""
        return {
            case_id: (bool(acted), int(correct))
            for part in map(Settled.history, self.settled)
            for case_id, acted, correct in zip(
                part.cases.case_ids,
                part.was_acted_on,
                part.action_was_correct,
                strict=True,
            )
        }
