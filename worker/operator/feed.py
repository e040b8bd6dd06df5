"""Plays a history into the topics, as a scoring service and an outcome feed would."""

import asyncio
import time
from dataclasses import dataclass
from datetime import UTC, datetime

from grounded_decision.cases.table import UNKNOWN, History, Strings
from grounded_decision.events import Record, encode_evidence, encode_heartbeat, encode_outcomes
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.records.ledger import by_partition
from grounded_decision.loop.records.settings import EventShape
from grounded_decision.loop.records.table import pick
from worker.kafka.admin import topics
from worker.kafka.client.connection import Connection
from worker.kafka.client.outbox import Outbox
from worker.kafka.client.writer import Writer
from worker.topics.control import read_control
from worker.topics.names import Names
from worker.topics.requirements import DEFAULT_PARTITIONS

_HEARTBEAT_EVERY_S = 0.25
_MAX_CASES_PER_STEP = 20_000
_PLAIN = EventShape()


@dataclass(frozen=True)
class Pace:
    # Cases a second. None is as fast as the broker takes them.
    rate: float | None
    outcome_delay_s: float
    # How often a batch is sent.
    step_s: float = 0.02


async def control_if_any(connection: Connection, names: Names) -> ControlState:
    """An empty state if the app has never run."""
    async with connection.open(connection.admin()) as admin:
        if names.control not in await admin.list_topics():
            return ControlState()
    return await read_control(connection, names)


async def play(
    connection: Connection,
    names: Names,
    history: History,
    pace: Pace,
    shape: EventShape = _PLAIN,
) -> None:
    async with connection.open(connection.admin()) as admin:
        need = topics.Need(DEFAULT_PARTITIONS)
        wanted = dict.fromkeys([names.evidence, names.outcomes], need)
        await topics.create(admin, await topics.plan_creation(admin, wanted))
    async with connection.open(Writer(connection.client())) as writer:
        # How many cases had been sent, at each time whose outcomes are still to go.
        sent_by: list[tuple[float, int]] = []
        cases = outcomes = 0
        began, heartbeat_at = time.monotonic(), 0.0
        while outcomes < len(history):
            now, outbox = time.monotonic(), Outbox()
            due = len(history) if pace.rate is None else int((now - began) * pace.rate) + 1
            due = min(due, len(history), cases + _MAX_CASES_PER_STEP)
            if due > cases:
                part = history.cases.take(slice(cases, due))
                records = encode_evidence(part, shape.evidence_fields, shape.actions)
                await _spread(writer, outbox, names.evidence, part.case_ids, records)
                sent_by.append((now, cases := due))
            # A heartbeat vouches only for what is due, so it follows all that is.
            wall_time, overdue = datetime.now(UTC), outcomes
            while sent_by and sent_by[0][0] + pace.outcome_delay_s <= now:
                overdue = sent_by.pop(0)[1]
            if overdue > outcomes:
                known = history.take(slice(outcomes, overdue))
                known = known.take(known.action_was_correct != UNKNOWN)
                records = encode_outcomes(known, shape.outcome_fields, shape.actions)
                await _spread(writer, outbox, names.outcomes, known.cases.case_ids, records)
                outcomes = overdue
            await writer.write(outbox.packed({}))
            if now - heartbeat_at >= _HEARTBEAT_EVERY_S or outcomes == len(history):
                key, value, headers = encode_heartbeat(wall_time, shape.outcome_fields)
                (outbox := Outbox()).add(names.outcomes, 0, value, key, list(headers))
                await writer.write(outbox.packed({}))
                heartbeat_at = now
            if pace.rate is not None or cases == len(history):
                await asyncio.sleep(now + pace.step_s - time.monotonic())


async def _spread(
    writer: Writer, outbox: Outbox, topic: str, case_ids: Strings, records: list[Record]
) -> None:
    ids = list(map(str.encode, case_ids.tolist()))
    for partition, rows in by_partition(ids, await writer.partition_count(topic)):
        keys, values, headers = zip(*pick(records, rows.tolist()), strict=True)
        outbox.extend(topic, partition, keys, values, list(map(list, headers)))
