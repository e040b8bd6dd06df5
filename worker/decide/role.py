"""Decides a batch of evidence, and commits decisions, ledger entries and dead letters together."""

import time
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from grounded_decision.cases.table import Categories, Ints
from grounded_decision.events import encode_decisions
from grounded_decision.loop.decide.decider import Decided, Decider
from grounded_decision.loop.decide.early_sign import EarlySign
from grounded_decision.pieces import Pieces
from grounded_decision.reasons import reasons_in
from worker.kafka.client.batch import Batch
from worker.runtime.clock import now_ms
from worker.runtime.dead_letters import add_dead_letter
from worker.runtime.ledger_writer import LedgerWriter
from worker.runtime.positions import Position
from worker.runtime.role import Commit, Context, Role
from worker.topics.control import versions_in_force
from worker.topics.status import LATENCY_BUCKETS_S, NO_PARAMS, REPORT_EVERY_S, UNSEEN_SEGMENT

_BUCKETS_MS = np.array(LATENCY_BUCKETS_S) * 1000


class DecideRole(Role):
    name = "decide"
    pace_s = 0.002
    most_batch_bytes = 3 * 2**20
    # A commit takes about so many turns of requests, and gets one between two batches.
    batches_per_commit = 6

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._decider = Decider(context.control.state)
        self._ledger = LedgerWriter(self.config, context.end_offsets, "evidence")
        self._early_sign, self._compared_at = EarlySign(), time.monotonic()

    async def handle(self, batch: Batch) -> Commit:
        commit = Commit(positions={tp: Position(end) for tp, end in batch.ends.items()})
        commit.sent_at_ms = await self._decide(batch, commit) if batch.records else None
        self._ledger.add_watermark_if_due(commit.outbox, batch.ends)
        return commit

    def committed(self, commit: Commit) -> None:
        if time.monotonic() - self._compared_at >= REPORT_EVERY_S:
            self._compared_at = time.monotonic()
            for (segment, group), count in self._early_sign.take_counts().items():
                commit.counted[f"compared_{group}", segment] += count
        if commit.sent_at_ms is not None:
            latency_ms = np.maximum(now_ms() - commit.sent_at_ms, 0)
            commit.counted["latency_ms", ""] += int(latency_ms.sum())
            buckets = np.bincount(_BUCKETS_MS.searchsorted(latency_ms)).tolist()
            for bucket, count in enumerate(buckets):
                commit.counted["latency_bucket", str(bucket)] += count

    async def _decide(self, batch: Batch, commit: Commit) -> Ints:
        """Fills the commit, and returns when each decided record was sent."""
        outbox, counted = commit.outbox, commit.counted
        records = batch.records_of(self.names.evidence)
        inputs = await self.context.inputs(records, "evidence")
        models, decided_at_ms = self.context.control.state.models, now_ms()
        read = inputs.evidence(models)
        sent_at_ms = np.array(records.times_ms)[read.positions]
        max_age_ms = self.config.max_evidence_age_ms
        stale = None if max_age_ms is None else decided_at_ms - sent_at_ms > max_age_ms
        cutoffs = self.context.cutoffs.in_force(decided_at_ms) if self.context.cutoffs else None
        decided = self._decider.decide(read.cases, decided_at_ms, stale, cutoffs)
        keys = Pieces.of(decided.entries.case_ids)
        decisions = encode_decisions(
            read.cases,
            decided.reasons,
            decided.versions,
            decided_at_ms,
            case_ids=keys,
            evidence=read.evidence,
            audit=decided.audit,
            cutoffs=decided.steered.cutoffs,
            probes=decided.steered.probes,
        )
        decisions = inputs.passed_through(decisions, read.positions)
        headers = inputs.copied_headers(read.positions)

        topic, spans = self.names.decisions, []
        for source, *span in batch.spans(self.names.evidence):
            start, stop = read.positions.searchsorted(span).tolist()
            spans.append((source.partition % self.config.partition_counts[topic], stop - start))
        outbox.spread(topic, spans, keys, decisions, headers)
        self._ledger.add(outbox, decided.entries)
        for source, record, cause in batch.locate(self.names.evidence, read.faults):
            add_dead_letter(outbox, self.config, source, record, cause)

        counted["dead_letters", self.names.evidence] += len(read.faults)
        self._count_verdicts(decided, counted)
        self._count_models(decided, counted)
        self._early_sign.note(models, read.cases, decided.certificates, decided.reasons)
        return sent_at_ms

    def _count_verdicts(self, decided: Decided, counted: Counter[tuple[str, str]]) -> None:
        masks = np.bincount(decided.reasons)
        for mask in np.flatnonzero(masks).tolist():
            counted["decisions", "hold" if mask else "act"] += int(masks[mask])
            for reason in reasons_in(mask):
                counted["holds", reason.value] += int(masks[mask])
        segments = [UNSEEN_SEGMENT, *self.context.control.state.segments]
        _count_by("segment", segments, decided.entries.rows["segment"] + 1, decided, counted)

    def _count_models(self, decided: Decided, counted: Counter[tuple[str, str]]) -> None:
        """Only the names of params in force become labels, whatever the events say."""
        versions = decided.versions or Categories.absent(len(decided.reasons))
        in_force = versions_in_force(self.context.control.state)
        model_of = {version: model for model, version in in_force.items()}
        names = [model_of.get(version, NO_PARAMS) for version in versions.names]
        _count_by("model", names, versions.codes, decided, counted)


def _count_by(
    label: str,
    names: list[str],
    codes: NDArray[np.integer],
    decided: Decided,
    counted: Counter[tuple[str, str]],
) -> None:
    cells = np.bincount(codes * 2 + (decided.reasons != 0))
    for cell in np.flatnonzero(cells).tolist():
        counted[f"{label}_holds" if cell % 2 else f"{label}_acts", names[cell // 2]] += int(
            cells[cell]
        )
