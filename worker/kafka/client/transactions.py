"""Commits records and a group's offsets as one, by the protocol of KIP-98."""

import asyncio
from collections.abc import Mapping
from typing import Any

from aiokafka import AIOKafkaClient, TopicPartition, errors
from aiokafka.client import CoordinationType
from aiokafka.protocol import transaction as requests
from aiokafka.structs import OffsetAndMetadata

from worker.kafka.client.outbox import Batches
from worker.kafka.client.writer import Writer, by_topic, pauses, together

# Beside a real error, the other partitions of a request are given this one.
_NO_FAULT = errors.NoError, errors.OperationNotAttempted
_Coordinator = tuple[int, str]


class Transactor(Writer):
    """Starting it fences every earlier one with this id, and ends that one's transaction."""

    transactional_id: str
    # A broker tells a repeat by the last five. Batches out of order only fail their transaction.
    _most_in_flight = 5

    def __init__(self, client: AIOKafkaClient, transactional_id: str, timeout_s: int) -> None:
        super().__init__(client)
        self.transactional_id, self._timeout_ms = transactional_id, timeout_s * 1000
        self._own = CoordinationType.TRANSACTION, transactional_id
        self._coordinators: dict[_Coordinator, int] = {}

    async def commit(
        self, batches: Batches, group: str, offsets: Mapping[TopicPartition, OffsetAndMetadata]
    ) -> None:
        # In turn: the broker refuses records while it is adding to their transaction.
        await self._begin({partition for partition, _ in batches}, group if offsets else None)
        await together([self.write(batches), *([self._add(group, offsets)] if offsets else [])])
        await self._end()

    async def _begin(self, partitions: set[TopicPartition], group: str | None) -> None:
        we, asked = (self.transactional_id, *self._producer), []
        if partitions:
            topics = by_topic((partition, partition.partition) for partition in partitions)
            asked.append(requests.AddPartitionsToTxnRequest(*we, topics))
        if group:
            asked.append(requests.AddOffsetsToTxnRequest(*we, group))
        await together(self._ask(self._own, request, group) for request in asked)

    async def _add(self, group: str, offsets: Mapping[TopicPartition, OffsetAndMetadata]) -> None:
        topics = by_topic((tp, (tp.partition, *offset)) for tp, offset in offsets.items())
        commit = requests.TxnOffsetCommitRequest(
            self.transactional_id, group, *self._producer, topics
        )
        await self._ask((CoordinationType.GROUP, group), commit, group)

    async def _end(self) -> None:
        commit = requests.EndTxnRequest(self.transactional_id, *self._producer, True)
        await self._ask(self._own, commit)

    async def _get_producer_id(self) -> Any:
        request = requests.InitProducerIdRequest(self.transactional_id, self._timeout_ms)
        return await self._ask(self._own, request)

    async def _ask(self, coordinator: _Coordinator, request: Any, group: str | None = None) -> Any:
        client = self._client
        for pause_s in pauses():
            try:
                if (node := self._coordinators.get(coordinator)) is None:
                    node = await client.coordinator_lookup(*coordinator)
                    self._coordinators[coordinator] = node
                # On the records' connection: a broker that is given a transaction's records and its
                # offsets at the same moment refuses one of them.
                answer = await client.send(node, request)
                _raise_any_error(answer)
                return answer
            except errors.ConcurrentTransactions:
                pass
            except errors.TransactionalIdAuthorizationFailed as error:
                raise type(error)(self.transactional_id) from None
            except errors.GroupAuthorizationFailedError as error:
                raise type(error)(group) from None
            except errors.InvalidProducerEpoch:
                raise errors.ProducerFenced from None
            except errors.KafkaError as error:
                if not error.retriable:
                    raise
                self._coordinators.pop(coordinator, None)
                await client.force_metadata_update()
            await asyncio.sleep(pause_s)


def _raise_any_error(answer: Any) -> None:
    if getattr(answer, "error_code", 0):
        raise errors.for_code(answer.error_code)()
    for topic, parts in getattr(answer, "errors", ()):
        for _, code in parts:
            if (error := errors.for_code(code)) not in _NO_FAULT:
                raise error(topic)
