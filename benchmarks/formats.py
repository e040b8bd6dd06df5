"""Time the step from records' bytes to cases, for each format of the evidence topic.

python -m benchmarks.formats [--records 20000] [--repeats 5]
"""

import argparse
import asyncio
import json
import time

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer

from grounded_decision.cases.schema import EVIDENCE_FIELDS
from grounded_decision.events import decode_evidence, encode_evidence
from grounded_decision.simulate import simulate
from tests.support.registry import NUMBER, StandInRegistry, evidence_schema, framed, record_schema
from worker.kafka.serde.registry import Registry, RegistryOptions


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=20_000)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    plain = [record.value for record in encode_evidence(simulate(arguments.records).cases)]

    with StandInRegistry() as stand_in, asyncio.Runner() as runner:
        scores = record_schema("Evidence", **dict.fromkeys(EVIDENCE_FIELDS, NUMBER))
        write = stand_in.writer(evidence_schema(evidence=scores))
        in_avro = [write(json.loads(record)) for record in plain]
        number = stand_in.register({"type": "object"}, "JSON")
        in_json_schema = [framed(number, record) for record in plain]
        registry = Registry(RegistryOptions(url=stand_in.url))
        confluent = AvroDeserializer(SchemaRegistryClient({"url": stand_in.url}))

        def read(records):
            values, faults = runner.run(registry.to_json(records))
            assert not faults
            assert len(decode_evidence(values).cases) == len(records)

        ways = {
            "Plain JSON": lambda: read(plain),
            "JSON Schema": lambda: read(in_json_schema),
            "Avro": lambda: read(in_avro),
            "Avro, only to dicts, by Confluent's `AvroDeserializer`": lambda: [
                confluent(record, None) for record in in_avro
            ],
        }
        best = dict.fromkeys(ways, float("inf"))
        for _ in range(arguments.repeats):
            for name, way in ways.items():
                began = time.process_time()
                way()
                best[name] = min(best[name], time.process_time() - began)
        runner.run(registry.close())

    print("| Format | Records per CPU-second | Time against plain JSON |\n| --- | --- | --- |")
    for name, seconds in best.items():
        rate = round(arguments.records / seconds, -3)
        print(f"| {name} | {rate:,.0f} | {seconds / best['Plain JSON']:.1f} |")


if __name__ == "__main__":
    main()
