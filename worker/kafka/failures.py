"""Kafka's errors in words that name the cause and the remedy."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any, TypeVar

from aiokafka import errors

from grounded_decision.errors import UserError
from worker.logs import quiet_libraries

_Result = TypeVar("_Result")
_NOT_ALLOWED = {
    errors.TopicAuthorizationFailedError: "topic",
    errors.GroupAuthorizationFailedError: "consumer group",
    errors.TransactionalIdAuthorizationFailed: "transactional id",
    errors.ClusterAuthorizationFailedError: "cluster operation",
}


def explain(error: BaseException) -> UserError | None:
    """The error as the user's to mend, if it is one that trying again cannot cure."""
    for kind, thing in _NOT_ALLOWED.items():
        if isinstance(error, kind):
            named = f" ({error.args[0]})" if error.args else ""
            return UserError(f"Kafka refused access to a {thing}{named}. Check the ACLs.")
    return explain(error.__cause__) if error.__cause__ else None


def run_on_kafka(work: Coroutine[Any, Any, _Result]) -> _Result:
    """Runs a command's work, and turns whatever Kafka raises into a message."""
    if not logging.getLogger().isEnabledFor(logging.DEBUG):
        quiet_libraries()
    try:
        return asyncio.run(work)
    except errors.KafkaError as error:
        raise explain(error) or UserError(f"Kafka failed: {error}") from None
