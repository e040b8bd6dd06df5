"""Shares each topic's partitions evenly, and gives a worker the same ones after a restart."""

from collections.abc import Iterable, Mapping
from hashlib import blake2b
from typing import Any

from aiokafka.coordinator.assignors.abstract import AbstractPartitionAssignor
from aiokafka.coordinator.protocol import (
    ConsumerProtocolMemberAssignment,
    ConsumerProtocolMemberMetadata,
)


def share_out(
    topic: str, partitions: Iterable[int], workers: Mapping[str, bytes]
) -> dict[int, str]:
    """Each partition's member, by rendezvous hashing on the workers' names with even loads."""
    numbers = sorted(partitions)
    each, spare = divmod(len(numbers), len(workers))
    bids = sorted(
        (blake2b(f"{topic}/{number}/".encode() + name, digest_size=8).digest(), number, member)
        for number in numbers
        for member, name in workers.items()
    )
    owners: dict[int, str] = {}
    loads = dict.fromkeys(workers, 0)
    for _, number, member in bids:
        if number not in owners and loads[member] < each + bool(spare):
            spare -= loads[member] == each
            loads[member] += 1
            owners[number] = member
    return owners


def assignor_for(worker_name: str) -> type[AbstractPartitionAssignor]:
    """The usual assignors go by member ids, which change at each start, so disks go to waste."""

    class ByName(AbstractPartitionAssignor):  # type: ignore[misc]
        name = "grounded-decision-by-name"

        @classmethod
        def assign(cls, cluster: Any, members: Mapping[str, Any]) -> dict[str, Any]:
            shares: dict[str, dict[str, list[int]]] = {member: {} for member in members}
            for topic in {topic for sent in members.values() for topic in sent.subscription}:
                names = {
                    member: sent.user_data
                    for member, sent in members.items()
                    if topic in sent.subscription
                }
                partitions = cluster.partitions_for_topic(topic) or ()
                for number, member in share_out(topic, partitions, names).items():
                    shares[member].setdefault(topic, []).append(number)
            return {
                member: ConsumerProtocolMemberAssignment(0, sorted(share.items()), b"")
                for member, share in shares.items()
            }

        @classmethod
        def metadata(cls, topics: Iterable[str]) -> ConsumerProtocolMemberMetadata:
            return ConsumerProtocolMemberMetadata(0, list(topics), worker_name.encode())

        @classmethod
        def on_assignment(cls, assignment: Any) -> None:
            """Nothing is remembered between assignments."""

    return ByName
