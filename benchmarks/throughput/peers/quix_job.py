"""The job on Quix Streams, with exactly-once processing and changelogged RocksDB state."""

from job import CONFIG, decide, decided_half, encode, join, outcome_half, pack, unpack
from quixstreams import Application
from quixstreams.models import Serializer
from quixstreams.state.rocksdb import RocksDBOptions

commit_interval = CONFIG.commit_interval_s
if CONFIG.low_latency:
    # Quix commits between polls, so a long poll would delay the commit.
    poll_timeout = commit_interval / 4 or 0.05
    producer = {"linger.ms": 5, "retry.backoff.ms": 1, "socket.nagle.disable": True}
else:
    poll_timeout = 0.05
    producer = {"linger.ms": 200, "batch.size": 1_000_000}
    if not CONFIG.whole_job:
        # With no state a commit costs little, and a wave's last one comes sooner.
        commit_interval /= 4

app = Application(
    CONFIG.broker,
    consumer_group=CONFIG.app,
    auto_offset_reset="earliest",
    processing_guarantee="exactly-once",
    commit_interval=commit_interval,
    consumer_poll_timeout=poll_timeout,
    consumer_extra_config={"fetch.queue.backoff.ms": 10, "enable.metrics.push": False},
    producer_extra_config={**producer, "enable.metrics.push": False},
    state_dir=CONFIG.data_dir,
    rocksdb_options=RocksDBOptions(dumps=pack, loads=unpack),
    loglevel="WARNING",
)


class Encoding(Serializer):
    def __init__(self, function):
        self._function = function

    def __call__(self, value, ctx):
        return self._function(value)


def topic(name, encoding=bytes):
    return app.topic(name, value_deserializer="bytes", value_serializer=Encoding(encoding))


def store(value, state):
    state.set("case", join(state.get("case"), unpack(value)))


# One chain with no branch, since Quix copies each value where a dataframe branches.
decided = app.dataframe(topic(CONFIG.evidence_topic)).apply(decide)
decided.to_topic(topic(CONFIG.decisions_topic, encode), key=lambda decision: decision.case_id)

if CONFIG.whole_job:
    # One re-keyed topic for both inputs spares Quix the time alignment that concat() turns on.
    by_case = topic(CONFIG.by_case_topic, lambda pair: pack(pair[1]))
    decided.apply(decided_half).to_topic(by_case, key=lambda pair: pair[0])
    outcomes = app.dataframe(topic(CONFIG.outcomes_topic)).apply(
        lambda value, key, timestamp, headers: outcome_half(value, timestamp), metadata=True
    )
    outcomes.to_topic(by_case, key=lambda pair: pair[0])
    app.dataframe(by_case).update(store, stateful=True)

app.run()
