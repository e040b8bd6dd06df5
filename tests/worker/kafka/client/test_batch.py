from worker.kafka.client.batch import LEAST_BYTES, MOST_BYTES, SizeLimit


def sizes_at(limit, bytes_per_s, batches):
    sizes = []
    for _ in range(batches):
        sizes.append(limit.bytes)
        limit.adapt(limit.bytes / bytes_per_s, was_limited=True)
    return sizes


def test_the_limit_follows_the_link():
    limit = SizeLimit()
    assert sizes_at(limit, 10**9, 9)[::8] == [LEAST_BYTES, MOST_BYTES]
    assert sizes_at(limit, 2**18, 4) == [MOST_BYTES, 2**18, 2**18, 2**18]
    assert sizes_at(limit, 1, 2)[-1] == LEAST_BYTES
    assert sizes_at(limit, 10**9, 9)[-1] == MOST_BYTES


def test_batches_that_are_not_full_prove_nothing():
    limit = SizeLimit()
    limit.adapt(0.001, was_limited=False)
    assert limit.bytes == LEAST_BYTES
