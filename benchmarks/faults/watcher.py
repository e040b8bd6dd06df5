"""A read_committed consumer's view of the decisions while the faults happen."""

import contextlib
import threading
import time

import confluent_kafka
import msgspec


class Watcher(threading.Thread):
    def __init__(self, deployment, partitions):
        super().__init__(daemon=True)
        self._broker, self._topic = deployment.broker, deployment.names.decisions
        # For each partition, when its newest visible decision was made.
        self._newest_ms = [0] * partitions
        self._stopping = False

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._stopping = True
        self.join()

    def sees_decisions_since(self, moment):
        """Whether every partition shows a decision that was made after this `time.time()`."""
        return min(self._newest_ms) > moment * 1000

    def run(self):
        consumer = confluent_kafka.Consumer(
            {
                "bootstrap.servers": self._broker,
                "group.id": "never-joined",
                "enable.auto.commit": False,
                "isolation.level": "read_committed",
                "fetch.wait.max.ms": 100,
                "fetch.min.bytes": 2**16,
                "reconnect.backoff.max.ms": 500,
                "log_level": 0,
            }
        )
        with contextlib.closing(consumer):
            numbers = range(len(self._newest_ms))
            consumer.assign([confluent_kafka.TopicPartition(self._topic, n, 0) for n in numbers])
            while not self._stopping:
                messages = consumer.consume(50_000, 0)
                last = {message.partition(): message for message in messages if not message.error()}
                for number, message in last.items():
                    self._newest_ms[number] = msgspec.json.decode(message.value())["decided_at_ms"]
                time.sleep(0.05)
