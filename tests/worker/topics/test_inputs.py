import asyncio
import json
import uuid

from grounded_decision.events import Record
from grounded_decision.loop.records.settings import EventShape
from tests.support.events import evidence
from tests.support.registry import ANY_OBJECT, avro, framed
from worker.kafka.serde.registry import RegistryOptions, open_registry
from worker.topics.inputs import read_inputs


def read_by_key(keys, url=None):
    async def read():
        records = [Record(key, json.dumps(evidence("other")).encode()) for key in keys]
        shape = EventShape(evidence_fields={"case_id": "@key"})
        async with open_registry(url and RegistryOptions(url=url)) as registry:
            return (await read_inputs(records, "evidence", shape, registry)).evidence(None)

    batch = asyncio.run(read())
    return batch.cases.case_ids.tolist(), batch.faults


def test_a_framed_key_and_a_binary_id_of_the_same_length_are_told_apart(apicurio):
    binary = uuid.UUID("00c0ffee-1111-4222-8333-444455556666")
    in_json = framed(apicurio.register(ANY_OBJECT, "JSON"), b'"json-key"')
    keys = [binary.bytes, apicurio.writer("string")("pay-123456"), in_json]
    assert len(keys[1]) == 16
    assert read_by_key(keys, apicurio.url) == ([str(binary), "pay-123456", "json-key"], {})

    ids, faults = read_by_key(keys)
    assert (ids, sorted(faults)) == ([str(binary)], [1, 2])
    assert "its key cannot be read: Schema Registry framing" in faults[1]

    ids, faults = read_by_key([framed(999_999, avro("string", "pay-123456"))], apicurio.url)
    assert (ids, "the registry gives no schema with id 999999" in faults[0]) == ([], True)
