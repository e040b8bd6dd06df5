"""What the role asks to commit. That Kafka then does so is tested in tests/worker/runtime."""

import asyncio
import json
from types import SimpleNamespace

from aiokafka import TopicPartition
from aiokafka.record.memory_records import MemoryRecords

from grounded_decision.loop.records.ledger import ENTRIES
from grounded_decision.policy.policy import Policy
from tests.support.control_log import ControlLog
from tests.support.events import evidence, params_document
from worker.config import WorkerConfig
from worker.decide.role import DecideRole
from worker.kafka.client.batch import Batch
from worker.kafka.client.connection import Connection
from worker.kafka.client.records import Records
from worker.runtime.end_offsets import EndOffsets
from worker.runtime.positions import Position
from worker.runtime.role import Context
from worker.topics.names import Names


def test_a_batch_gives_decisions_ledger_entries_dead_letters_and_offsets(tmp_path):
    names, control = Names(), ControlLog(Policy.from_dict(params_document()))
    config = WorkerConfig(
        connection=Connection("127.0.0.1:1"),
        names=names,
        worker_name="worker",
        data_dir=tmp_path,
        partition_counts=dict.fromkeys(names.all_topics, 1),
    )
    role = DecideRole(Context(config, control, EndOffsets(control, []), None, None))
    values = [
        json.dumps(evidence(case_id, score)).encode() for case_id, score in (("a", 0.1), ("b", 0.9))
    ]
    records = [
        SimpleNamespace(offset=offset, timestamp=0, key=None, value=value, headers=[])
        for offset, value in enumerate([*values, b"junk"], 5)
    ]
    source = TopicPartition(names.evidence, 0)

    commit = asyncio.run(role.handle(Batch({source: 5}, {source: 9}, {source: Records(records)})))

    written = {}
    for (topic, _), batch in commit.outbox.packed({}):
        data = b"".join(batch.sealed(0, False, (-1, -1, 0)))
        written[topic] = [record.value for record in MemoryRecords(data).next_batch()]
    assert [json.loads(value)["verdict"] for value in written[names.decisions]] == ["act", "hold"]
    assert [ENTRIES.decode(value).case_ids for value in written[names.ledger]] == [[b"a", b"b"]]
    assert written[names.dead_letters] == [b"junk"]
    assert commit.positions == {source: Position(9)}
