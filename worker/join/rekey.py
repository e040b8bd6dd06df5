"""Moves outcomes to the ledger partitions of their cases, whatever their own keys were."""

import numpy as np

from grounded_decision.loop.records.counts import MAX_SOURCES
from grounded_decision.loop.records.ledger import OUTCOME_ID, Life, Outcomes, cohort_of
from worker.kafka.client.batch import Batch
from worker.kafka.client.outbox import Outbox
from worker.kafka.client.records import Records
from worker.runtime.clock import steady_ms
from worker.runtime.dead_letters import add_dead_letter
from worker.runtime.ledger_writer import LedgerWriter
from worker.runtime.role import Context


class Rekeyer:
    def __init__(self, context: Context) -> None:
        self._context, self._config = context, context.config
        self._ledger = LedgerWriter(context.config, context.end_offsets, "outcomes")
        # Signs of life go out with the next watermark, which spares the ledger most of them.
        self._last_arrival_ms = 0
        self._heartbeats: dict[str, int] = {}
        self._announced: set[str] = set()

    async def rekey(self, batch: Batch, outbox: Outbox) -> int:
        """Fills the outbox, and returns the number of dead letters."""
        seen_at_ms = steady_ms()
        records = batch.records_of(self._config.names.outcomes)
        bad = await self._move(batch, records, seen_at_ms, outbox) if records else 0
        marked = self._ledger.add_watermark_if_due(outbox, batch.ends)
        # A source's first heartbeat changes what counts as life, so it must not wait for a crash.
        if marked or not self._announced.issuperset(self._heartbeats):
            self._add_signs_of_life(seen_at_ms, outbox)
        return bad

    def _add_signs_of_life(self, seen_at_ms: int, outbox: Outbox) -> None:
        signs = [Life(at, seen_at_ms, True, source) for source, at in self._heartbeats.items()]
        if len(self._announced) <= MAX_SOURCES:
            self._announced.update(self._heartbeats)
        if self._last_arrival_ms and not signs:
            signs.append(Life(self._last_arrival_ms, seen_at_ms, heartbeat=False))
        for sign in signs:
            self._ledger.add_to_every_partition(outbox, sign)
        self._last_arrival_ms, self._heartbeats = 0, {}

    async def _move(self, batch: Batch, records: Records, seen_at_ms: int, outbox: Outbox) -> int:
        topic = self._config.names.outcomes
        inputs = await self._context.inputs(records, "outcomes")
        arrivals = np.minimum(records.times_ms, seen_at_ms)
        read = inputs.outcomes(self._context.control.state.models, arrivals)
        cohort = cohort_of(seen_at_ms, self._context.end_offsets.settings.cohort_ms)
        ids = {OUTCOME_ID: read.outcome_ids} if any(read.outcome_ids) else {}
        numbers = {
            "correct": read.correct,
            "is_label": read.is_label,
            "timestamp": read.timestamp_ms,
        }
        self._ledger.add(outbox, Outcomes.of(read.case_ids, ids, cohort=cohort, **numbers))
        for source, record, cause in batch.locate(topic, read.faults):
            add_dead_letter(outbox, self._config, source, record, cause)

        self._last_arrival_ms = max(self._last_arrival_ms, read.last_arrival_ms)
        for name, through_ms in read.heartbeats.items():
            self._heartbeats[name] = max(through_ms, self._heartbeats.get(name, 0))
        return len(read.faults)
