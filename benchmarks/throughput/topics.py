"""The harness's side of Kafka: topics, a backlog that appears all at once, and reading back."""

import asyncio
import itertools
import time
import uuid
from dataclasses import dataclass

from aiokafka import AIOKafkaProducer
from confluent_kafka import Consumer, IsolationLevel, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

READ_SECONDS = 60


@dataclass(frozen=True)
class Form:
    """How input is written."""

    batch_sizes: tuple[int, ...] = (1000,)
    compression: str | None = None
    headers: tuple[tuple[str, bytes], ...] = ()


def client_config(broker):
    return {
        "bootstrap.servers": broker,
        "enable.metrics.push": False,
        "socket.nagle.disable": True,
        "log_level": 3,
    }


class Topics:
    """One app's topics. Leaving the context deletes them, with those that the app made."""

    def __init__(self, broker, app, partitions):
        self.broker, self.app, self.partitions = broker, app, partitions
        self.evidence, self.outcomes = f"{app}-evidence", f"{app}-outcomes"
        self.decisions, self.dead_letters = f"{app}-decisions", f"{app}.dead-letters"
        # The peers' own. The worker makes those that it needs.
        self.by_case, self.settled = f"{app}-by-case", f"{app}-settled"
        self._admin = AdminClient(client_config(broker))

    def __enter__(self):
        names = (self.evidence, self.outcomes, self.decisions, self.by_case, self.settled)
        _results(self._admin.create_topics([NewTopic(name, self.partitions) for name in names]))
        # Creation is acknowledged a moment before the broker leads the new partitions.
        deadline = time.monotonic() + READ_SECONDS
        while True:
            try:
                for name in names:
                    self.ends(name, self.partitions)
                return self
            except KafkaException:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)

    def __exit__(self, *_):
        ours = [name for name in self._admin.list_topics(timeout=30).topics if self.app in name]
        _results(self._admin.delete_topics(ours))
        # Or its threads would outlive the broker.
        del self._admin

    def ends(self, topic, partitions=None):
        """Where a read_committed consumer would stop, in each partition."""
        count = partitions or len(self._admin.list_topics(topic, 30).topics[topic].partitions)
        wanted = {TopicPartition(topic, index): OffsetSpec.latest() for index in range(count)}
        found = self._admin.list_offsets(wanted, isolation_level=IsolationLevel.READ_COMMITTED)
        return [found[partition].result().offset for partition in wanted]

    def consumer(self, topic, starts):
        config = {
            "group.id": f"{self.app}-harness",
            "enable.auto.commit": False,
            "isolation.level": "read_committed",
            "fetch.queue.backoff.ms": 10,
            "fetch.wait.max.ms": 100,
        }
        consumer = Consumer(client_config(self.broker) | config)
        consumer.assign([TopicPartition(topic, *start) for start in enumerate(starts)])
        return consumer

    def read(self, topic, starts, expected):
        """The committed (key, value) records from `starts`: `expected` of them, and any more."""
        consumer = self.consumer(topic, starts)
        records, deadline = [], time.monotonic() + READ_SECONDS
        try:
            while (messages := consumer.consume(20_000, 0.2)) or (
                len(records) < expected and time.monotonic() < deadline
            ):
                records += [(message.key(), message.value()) for message in messages]
        finally:
            consumer.close()
        return records


class Backlog:
    """Writes records in an open transaction, so that they become readable in one instant.

    A running engine thus meets a full backlog, and no producer competes with it for the CPU.
    """

    def __init__(self, topics, form):
        self._topics, self._form = topics, form
        self._sizes = itertools.cycle(form.batch_sizes)
        self._partitions = itertools.cycle(range(topics.partitions))
        self._runner = asyncio.Runner()

    def __enter__(self):
        self._producer = self._runner.run(self._connect())
        return self

    def __exit__(self, *_):
        with self._runner:
            self._runner.run(self._producer.stop())

    def stage(self, records_by_topic):
        self._runner.run(self._stage(records_by_topic))

    def release(self):
        self._runner.run(self._producer.commit_transaction())

    async def _connect(self):
        producer = AIOKafkaProducer(
            bootstrap_servers=self._topics.broker,
            transactional_id=f"{self._topics.app}-harness-{uuid.uuid4().hex}",
            compression_type=self._form.compression,
            transaction_timeout_ms=600_000,
            max_batch_size=1_000_000,
        )
        await producer.start()
        return producer

    async def _stage(self, records_by_topic):
        await self._producer.begin_transaction()
        deliveries, headers, now_ms = [], list(self._form.headers), time.time_ns() // 1_000_000
        for topic, records in records_by_topic.items():
            remaining = iter(records)
            while chunk := list(itertools.islice(remaining, next(self._sizes))):
                batch = self._producer.create_batch()
                for key, value in chunk:
                    batch.append(key=key, value=value, timestamp=now_ms, headers=headers)
                partition = next(self._partitions)
                deliveries.append(
                    await self._producer.send_batch(batch, topic, partition=partition)
                )
        await asyncio.gather(*deliveries)


def _results(futures):
    return [future.result() for future in futures.values()]
