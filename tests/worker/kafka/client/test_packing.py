import random
from types import SimpleNamespace

import pytest
from aiokafka.producer.message_accumulator import BatchBuilder

from worker.kafka.client.packing import Column, pack_records
from worker.kafka.client.private_aiokafka import PackedBatch

# On each side of where a varint widens, and of the end of the table of them.
LENGTHS = (0, 1, 56, 57, 58, 63, 64, 300, 4095, 4096, 8191, 8192)


def both(keys, values, headers=None, transactional_id=None, state=None):
    """The batch as we pack it, and as aiokafka does."""
    theirs = BatchBuilder(2**30, 0, is_transactional=transactional_id is not None)
    for key, value, own in zip(keys, values, headers or [[]] * len(keys), strict=True):
        theirs.append(timestamp=1_800_000_000_000, key=key, value=value, headers=own)
    columns = Column.of(keys), Column.of(values), Column.of_headers(headers, len(keys))
    producer = SimpleNamespace(_txn_manager=SimpleNamespace(transactional_id=transactional_id))
    ours = PackedBatch(producer, pack_records(*columns), len(keys), 1_800_000_000_000)
    for batch in (ours, theirs) if state else ():
        batch._set_producer_state(*state)
    assert ours.record_count() == theirs.record_count()
    assert ours._build() is ours._build()
    return ours._build(), bytes(theirs._build())


@pytest.mark.parametrize("seed", range(30))
def test_a_batch_has_the_bytes_that_aiokafka_would_give_it(seed):
    chance = random.Random(seed)

    def some(nulls):
        return None if chance.random() < nulls else chance.randbytes(chance.choice(LENGTHS))

    def some_headers():
        return [(chance.choice(("", "trace", "é" * 40)), some(0)) for _ in range(seed % 4)]

    count, nulls = chance.choice((1, 2, 70)), chance.choice((0, 0.3, 1))
    keys, values = ([some(nulls) for _ in range(count)] for _ in range(2))
    headers = [some_headers() for _ in range(count)] if seed % 5 else None
    producers = (None, None), (None, (7, 0, 0)), ("owner", (2**40, 3, 2**31 - 100))
    ours, theirs = both(keys, values, headers, *producers[seed % 3])
    assert ours == theirs


@pytest.mark.parametrize(
    "values",
    [[b""] * 9000, [bytes(2**20 - 1), bytes(2**20)], [bytes(n) for n in range(8150, 8200)]],
    ids=["many", "long", "where the record's length widens"],
)
def test_so_has_a_batch_of_many_records_or_long_ones(values):
    ours, theirs = both([None] * len(values), values)
    assert ours == theirs
