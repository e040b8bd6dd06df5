"""Moves outcomes to the ledger partitions of their cases, whatever their own keys were."""

from typing import Any

import numpy as np

from grounded_decision.loop.records.ledger import Life, Outcomes, cohort_of
from worker.kafka.client.batch import Batch
from worker.kafka.client.outbox import Outbox
from worker.runtime.clock import now_ms
from worker.runtime.dead_letters import add_dead_letter
from worker.runtime.ledger_writer import LedgerWriter
from worker.runtime.role import Context


class Rekeyer:
    def __init__(self, context: Context) -> None:
        self._context, self._config = context, context.config
        self._ledger = LedgerWriter(context.config, context.end_offsets, "outcomes")
        # Signs of life go out with the next watermark, which spares the ledger most of them.
        self._alive_at_ms = 0
        self._heartbeats = False

    async def rekey(self, batch: Batch, outbox: Outbox) -> int:
        """Fills the outbox, and returns the number of dead letters."""
        seen_at_ms, had_heartbeats = now_ms(), self._heartbeats
        records = batch.records_of(self._config.names.outcomes)
        bad = await self._move(batch, records, seen_at_ms, outbox) if records else 0
        marked = self._ledger.add_watermark_if_due(outbox, batch.ends)
        # The first heartbeat changes what counts as life, so it must not wait for a crash.
        if (marked and self._alive_at_ms) or self._heartbeats > had_heartbeats:
            life = Life(self._alive_at_ms, seen_at_ms, self._heartbeats)
            self._ledger.add_to_every_partition(outbox, life)
            self._alive_at_ms = 0
        return bad

    async def _move(self, batch: Batch, records: list[Any], seen_at_ms: int, outbox: Outbox) -> int:
        topic = self._config.names.outcomes
        inputs = await self._context.inputs(records, "outcomes")
        arrivals = np.minimum([record.timestamp for record in records], seen_at_ms)
        read = inputs.outcomes(self._context.control.state.policy, arrivals)
        cohort = cohort_of(seen_at_ms, self._context.end_offsets.settings.cohort_ms)
        self._ledger.add(
            outbox,
            Outcomes.of(
                read.case_ids, {}, correct=read.correct, timestamp=read.timestamp_ms, cohort=cohort
            ),
        )
        for source, record, cause in batch.locate(topic, read.faults):
            add_dead_letter(outbox, self._config, source, record, cause)

        if read.complete_through_ms is not None and not self._heartbeats:
            self._heartbeats, self._alive_at_ms = True, 0
        sign = read.complete_through_ms if self._heartbeats else read.last_arrival_ms
        self._alive_at_ms = max(self._alive_at_ms, sign or 0)
        return len(read.faults)
