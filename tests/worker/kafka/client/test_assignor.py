from collections import Counter

import pytest

from worker.kafka.client.assignor import share_out


def workers(count, start=""):
    return {f"member{start}-{number}": f"host-{number}".encode() for number in range(count)}


@pytest.mark.parametrize("partitions", [1, 2, 6, 7, 32])
@pytest.mark.parametrize("count", [1, 2, 3, 5, 9])
def test_every_partition_has_one_owner_and_loads_are_even(partitions, count):
    owners = share_out("topic", range(partitions), workers(count))
    loads = Counter(owners.values())
    assert sorted(owners) == list(range(partitions))
    assert {loads[member] for member in workers(count)} <= {
        partitions // count,
        -(-partitions // count),
    }


def test_a_restart_under_new_member_ids_gives_each_worker_the_same_partitions():
    def by_name(members):
        return {p: members[owner] for p, owner in share_out("topic", range(12), members).items()}

    assert by_name(workers(4)) == by_name(dict(reversed(workers(4, "-restarted").items())))


def test_most_partitions_stay_put_when_a_worker_leaves():
    before, after = (share_out("topic", range(64), workers(count)) for count in (8, 7))
    assert sum(before[partition] != after[partition] for partition in before) <= 20
