"""Asking the broker what this user's ACLs allow, without changing anything."""

import uuid
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from aiokafka import errors
from aiokafka.admin.config_resource import ConfigResourceType
from aiokafka.protocol.admin import CreateTopicsRequest, DescribeConfigsRequest
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.protocol.group import HeartbeatRequest
from aiokafka.protocol.transaction import EndTxnRequest
from aiokafka.protocol.types import Array, Boolean, Int16, Int32, Schema, String

from grounded_decision.errors import UserError
from worker.kafka.client.connection import REQUEST_TIMEOUT_MS, Connection
from worker.kafka.client.failures import UnreachableError, explain
from worker.kafka.client.sockets import Socket

# Kafka's AclOperation codes, which number the bits of a set of authorized operations.
_OPERATIONS = {"Read": 3, "Write": 4, "Delete": 6, "Describe": 8, "DescribeConfigs": 10}
_NOT_TOLD = -(2**31)
_TOPIC_REFUSED = errors.TopicAuthorizationFailedError.errno
_TEXT = String("utf-8")


@dataclass(frozen=True, order=True)
class Grant:
    # "topic", "group" or "transactional-id", as kafka-acls names them. The last is a prefix.
    kind: str
    name: str
    operation: str


@dataclass(frozen=True)
class TopicView:
    """A topic as this user sees it. One that it may not describe seems not to exist."""

    exists: bool
    allowed: frozenset[str]
    leaderless: int
    # The fewest in-sync replicas of any partition.
    in_sync: int


async def view_topics(socket: Socket, topics: Iterable[str]) -> dict[str, TopicView]:
    """Never makes a topic appear, as aiokafka's own look-up can."""
    response = await socket.send(_AuthorizedMetadata(sorted(topics)))
    views = {}
    for code, name, _, partitions, operations in response.topics:
        views[name] = TopicView(
            exists=bool(partitions),
            allowed=frozenset(() if code == _TOPIC_REFUSED else _named(operations)),
            leaderless=sum(leader < 0 for _, _, leader, *_ in partitions),
            in_sync=min((len(in_sync) for *_, in_sync, _ in partitions), default=0),
        )
    return views


async def missing(socket: Socket, grants: Collection[Grant]) -> set[Grant]:
    """Those of `grants` that are refused, and Create on each of their topics that is absent."""
    views = await view_topics(socket, {grant.name for grant in grants if grant.kind == "topic"})
    # Of a hidden topic it is not known whether it must be created.
    absent = [name for name, view in views.items() if view.allowed and not view.exists]
    refused = {Grant("topic", name, "Create") for name in await _not_creatable(socket, absent)}
    for grant in grants:
        if grant.kind == "topic":
            allowed = grant.operation in views[grant.name].allowed
            # It is the one operation that does not bring Describe along.
            if not allowed and grant.operation == "DescribeConfigs":
                resource = ConfigResourceType.TOPIC, grant.name, ["retention.ms"]
                answer = await socket.send(DescribeConfigsRequest([resource]))
                allowed = answer.resources[0][0] != _TOPIC_REFUSED
        # The broker checks the ACL first, and then finds no such member or transaction.
        elif grant.kind == "group":
            answer = await socket.send(
                HeartbeatRequest(grant.name, -1, uuid.uuid4().hex)
                if grant.operation == "Read"
                else OffsetFetchRequest(grant.name, [])
            )
            allowed = answer.error_code != errors.GroupAuthorizationFailedError.errno
        else:
            answer = await socket.send(EndTxnRequest(grant.name + uuid.uuid4().hex, 0, 0, False))
            allowed = answer.error_code != errors.TransactionalIdAuthorizationFailed.errno
        if not allowed:
            refused.add(grant)
    return refused


def in_words(grants: Iterable[Grant]) -> list[str]:
    return [
        f"{', '.join(grant.operation for grant in same)} on {kind} {name}"
        + (" (as a prefix)" if kind == "transactional-id" else "")
        for (kind, name), same in groupby(sorted(grants), lambda grant: (grant.kind, grant.name))
    ]


async def require(connection: Connection, grants: Collection[Grant]) -> None:
    """At the start, since some are first used hours later, on the first bad record."""
    async with connection.socket(await connection.reach()) as socket:
        try:
            refused = await missing(socket, grants)
        except NotImplementedError:
            # The server cannot be asked, so a refusal is reported when it comes.
            return
    if refused:
        raise UserError(f"Kafka's ACLs must also allow this user: {'; '.join(in_words(refused))}.")


async def sharpen(
    error: BaseException, connection: Connection, grants: Collection[Grant]
) -> BaseException:
    """For a refusal, an error that names the ACL, as the broker's answer often does not."""
    if explain(error) is not None:
        try:
            await require(connection, grants)
        except UnreachableError:
            pass
        except UserError as named:
            return named
    return error


async def _not_creatable(socket: Socket, topics: list[str]) -> list[str]:
    """By a dry run, since Create can be allowed on the topic or on the whole cluster."""
    if not topics:
        return []
    new: list[Any] = [(name, 1, 1, [], []) for name in topics]
    response = await socket.send(CreateTopicsRequest(new, REQUEST_TIMEOUT_MS, validate_only=True))
    return [name for name, code, *_ in response.topic_errors if code == _TOPIC_REFUSED]


def _named(operations: int) -> set[str]:
    """A broker that does not tell gets the benefit of the doubt."""
    return {
        name
        for name, bit in _OPERATIONS.items()
        if operations == _NOT_TOLD or operations >> bit & 1
    }


class _MetadataResponse(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 8
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("brokers", Array(("id", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT))),
        ("cluster_id", _TEXT),
        ("controller_id", Int32),
        (
            "topics",
            Array(
                ("error_code", Int16),
                ("name", _TEXT),
                ("is_internal", Boolean),
                (
                    "partitions",
                    Array(
                        ("error_code", Int16),
                        ("partition", Int32),
                        ("leader", Int32),
                        ("leader_epoch", Int32),
                        ("replicas", Array(Int32)),
                        ("in_sync", Array(Int32)),
                        ("offline", Array(Int32)),
                    ),
                ),
                ("operations", Int32),
            ),
        ),
        ("cluster_operations", Int32),
    )


class _MetadataRequest(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 3, 8, _MetadataResponse
    SCHEMA = Schema(
        ("topics", Array(_TEXT)),
        ("allow_auto_topic_creation", Boolean),
        ("include_cluster_authorized_operations", Boolean),
        ("include_topic_authorized_operations", Boolean),
    )


class _AuthorizedMetadata(Request[_MetadataRequest]):  # type: ignore[misc]
    """Version 8 (Kafka 2.3) tells what the caller may do. aiokafka stops at version 5."""

    API_KEY = 3

    def __init__(self, topics: list[str]) -> None:
        self._topics = topics

    def build(self, request_struct_class: Any) -> Any:
        return request_struct_class(self._topics, False, False, True)
