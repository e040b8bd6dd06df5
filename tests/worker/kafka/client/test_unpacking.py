import random
import tracemalloc

import pytest
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.legacy_records import LegacyRecordBatchBuilder

from worker.kafka.client.records import Records
from worker.kafka.client.unpacking import MAX_UNPACKED_RECORD_BYTES, Fetched

CODECS = {"none": 0, "gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}


def packed(first_offset, values, codec="none"):
    builder = DefaultRecordBatchBuilder(2, CODECS[codec], 0, -1, -1, -1, 2**31 - 1)
    for number, value in enumerate(values):
        builder.append(number, 1000 + number, b"key", value, [("trace", b"%d" % number)])
    return first_offset.to_bytes(8) + bytes(builder.build())[8:]


def take(fetched, max_bytes):
    fetched.take(max_bytes, records := Records())
    return records


def batches(fetched, max_bytes):
    while fetched.position < fetched.end and not fetched.error:
        yield take(fetched, max_bytes)


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("max_bytes", [1, 100_000, 10**8])
def test_each_record_comes_once_from_the_offset_asked_for(codec, max_bytes):
    chance = random.Random(0)
    values = [b"%d" % n * chance.choice((0, 1, 50, 20_000)) for n in range(600)]
    data = packed(0, values[:20], codec) + packed(20, values[20:], codec)
    fetched = Fetched(data + packed(600, [b"cut off"])[:-1], 7, ())
    records = Records.joined(batches(fetched, max_bytes))
    assert (records.values, records.times_ms[-1]) == (values[7:], 1579)
    assert [record.offset for record in records[100:103]] == [107, 108, 109]
    assert [(r.offset, r.value) for r in records] == list(enumerate(values))[7:]
    assert (records[-1].timestamp, records[-1].headers) == (1579, [("trace", b"579")])
    assert fetched.position == 600


@pytest.mark.parametrize("codec", ["gzip", "lz4", "zstd"])
def test_memory_does_not_follow_what_one_batch_expands_to(codec):
    fetched = Fetched(packed(0, [b" " * 250_000] * 400, codec), 0, ())
    tracemalloc.start()
    try:
        assert sum(map(len, batches(fetched, 2**20))) == 400
        assert tracemalloc.get_traced_memory()[1] < 20 * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("codec", ["gzip", "lz4", "zstd"])
def test_a_record_too_large_to_unpack_is_cut_and_its_neighbours_are_whole(codec):
    values = [b"before", bytes(3 * MAX_UNPACKED_RECORD_BYTES), b"after"]
    before, cut, after = take(Fetched(packed(5, values, codec), 5, ()), 10**9)
    assert (before.value, cut.offset, after.offset, after.value) == (b"before", 6, 7, b"after")
    assert len(cut.value) < 1.5 * MAX_UNPACKED_RECORD_BYTES


@pytest.mark.parametrize("codec", ["none", "lz4"])
def test_the_checksum_covers_every_byte_from_itself_on(codec):
    whole = packed(0, [b"a", b"b"], codec)
    for place in range(17, len(whole)):
        damaged = bytearray(whole)
        damaged[place] ^= 1
        fetched = Fetched(bytes(damaged), 0, ())
        assert (take(fetched, 10**6).values, bool(fetched.error)) == ([], True), place


def test_a_batch_from_before_kafka_0_11_is_checked_too():
    builder = LegacyRecordBatchBuilder(1, 0, 2**20)
    builder.append(0, 1000, b"key", b"old")
    whole = bytes(builder.build())
    assert take(Fetched(whole, 0, ()), 10**6).values == [b"old"]
    fetched = Fetched(whole[:-1] + b"?", 0, ())
    assert (take(fetched, 10**6).values, bool(fetched.error)) == ([], True)


def test_a_damaged_batch_is_named_after_all_before_it():
    damaged = bytearray(packed(1, [b"b", b"c"]))
    damaged[-5] ^= 1
    fetched = Fetched(packed(0, [b"a"]) + bytes(damaged), 0, ())
    assert take(fetched, 10**6).values == [b"a"]
    assert (fetched.position, fetched.error.next_offset) == (1, 3)
