import random

import pytest
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record.memory_records import MemoryRecords

from worker.kafka.client.outbox import Outbox
from worker.kafka.client.packing import pack

# On each side of where a varint widens, and of the end of the table of them.
LENGTHS = (0, 1, 56, 57, 58, 63, 64, 300, 8191, 8192)


def both(keys, values, headers=None, transactional_id=None, state=None):
    """The batch as we pack it, and as aiokafka does."""
    theirs = BatchBuilder(2**30, 0, is_transactional=transactional_id is not None)
    for key, value, own in zip(keys, values, headers or [[]] * len(keys), strict=True):
        theirs.append(timestamp=1_800_000_000_000, key=key, value=value, headers=own)
    ((_, ours),) = pack([(0, len(keys))], keys, values, headers, 2**30)
    if state:
        theirs._set_producer_state(*state)
    sealed = ours.sealed(1_800_000_000_000, transactional_id is not None, state or (-1, -1, 0))
    return b"".join(sealed), bytes(theirs._build())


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


@pytest.mark.parametrize("seed", range(10))
def test_an_outbox_keeps_each_partitions_order_in_batches_within_the_topics_limit(seed):
    chance, outbox, added = random.Random(seed), Outbox(), {}
    for number in range(300):
        place = chance.choice(("small", "other")), chance.randrange(3)
        value = chance.choice((None, b"", chance.randbytes(chance.randrange(900))))
        headers = [("trace", b"x")] * (chance.random() < seed / 20)
        outbox.add(*place, value, b"%d" % number, headers)
        added.setdefault(place, []).append((b"%d" % number, value, headers))
    found = {}
    for place, batch in outbox.packed({"small": 2000}):
        data = b"".join(batch.sealed(0, False, (-1, -1, 0)))
        assert len(data) <= 2000 or place.topic == "other"
        records = list(MemoryRecords(data).next_batch())
        assert [record.offset for record in records] == list(range(batch.records))
        found.setdefault(place, []).extend((r.key, r.value, r.headers) for r in records)
    assert found == added
