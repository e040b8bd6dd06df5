"""The job on ordinary Faust: one event at a time, at least once, with a Table on RocksDB."""

import faust
import uvloop
from job import CONFIG, decide, decided_half, encode, join, outcome_half, pack, unpack

uvloop.install()

app = faust.App(
    CONFIG.app,
    broker=f"kafka://{CONFIG.broker}",
    store="rocksdb://",
    datadir=CONFIG.data_dir,
    key_serializer="raw",
    value_serializer="raw",
    topic_partitions=CONFIG.partitions,
    topic_disable_leader=True,
    broker_max_poll_records=2000,
    stream_buffer_maxsize=65536,
    stream_recovery_delay=0,
    producer_linger=0.05,
    producer_max_batch_size=500_000,
    web_enabled=False,
)
decisions = app.topic(CONFIG.decisions_topic)
by_case = app.topic(CONFIG.by_case_topic)


@app.agent(app.topic(CONFIG.evidence_topic))
async def decide_cases(stream):
    async for value in stream:
        decision = decide(value)
        key = decision.case_id.encode()
        await decisions.send(key=key, value=encode(decision))
        if CONFIG.whole_job:
            await by_case.send(key=key, value=pack(decided_half(decision)[1]))


if CONFIG.whole_job:
    cases = app.Table("cases", key_type=bytes, value_type=bytes)

    @app.agent(app.topic(CONFIG.outcomes_topic))
    async def rekey_outcomes(stream):
        async for event in stream.events():
            case_id, half = outcome_half(event.value, int(event.message.timestamp * 1000))
            await by_case.send(key=case_id.encode(), value=pack(half))

    @app.agent(by_case)
    async def join_cases(stream):
        async for key, value in stream.items():
            packed = cases.get(key)
            cases[key] = pack(join(packed and unpack(packed), unpack(value)))


# The start-up spinner would leave the root logger at DEBUG, which slows each event.
worker = faust.Worker(app, loglevel="WARN", quiet=True)
worker.spinner = None
worker.execute_from_commandline()
