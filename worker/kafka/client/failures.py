"""Kafka's errors in words that name the cause and the remedy."""

import asyncio
import logging
import socket
import ssl
from collections.abc import Coroutine
from typing import Any, TypeVar

from aiokafka import errors

from grounded_decision.errors import UserError
from worker.kafka.client.security import Sasl, Tls, advise_on_trust
from worker.kafka.client.tokens import NoTokenError
from worker.logs import logs_are_json, quiet_libraries

_Result = TypeVar("_Result")
_NOT_ALLOWED = {
    errors.TopicAuthorizationFailedError: "a topic",
    errors.GroupAuthorizationFailedError: "a consumer group",
    errors.TransactionalIdAuthorizationFailed: "a transactional id",
    # What an idempotent producer is told when it may write nowhere.
    errors.ClusterAuthorizationFailedError: "any topic for writing",
}
log = logging.getLogger(__name__)


class UnreachableError(UserError):
    """A command stops at this; a running worker waits and tries again."""


def explain(error: BaseException) -> UserError | None:
    """The error as the user's to mend, if it is one that trying again cannot cure."""
    for kind, thing in _NOT_ALLOWED.items():
        if isinstance(error, kind):
            subject = error.args[0] if error.args else ""
            parts = subject if isinstance(subject, set) else [subject]
            named = ", ".join(sorted(str(getattr(part, "topic", part)) for part in parts))
            return UserError(
                f"Kafka's ACLs refuse this user access to {thing}{named and f' ({named})'}. "
                "docs/security.md lists what each command needs."
            )
    return explain(error.__cause__) if error.__cause__ else None


def explain_connecting(
    error: BaseException, address: str, tls: Tls | None, sasl: Sasl | None, greeted: bool
) -> UserError:
    """`greeted` is whether the handshakes were over. No text of the broker's is passed on."""
    if sasl is not None and (refusal := _explain_login(error, address, sasl)):
        return refusal
    cause = error.__cause__ if isinstance(error, errors.KafkaConnectionError) else error
    if isinstance(cause, ssl.SSLCertVerificationError):
        return UserError(
            f"The certificate of {address} is not trusted: {cause.verify_message.rstrip('.')}. "
            + advise_on_trust(cause, "--tls-ca", tls.ca if tls else None)
        )
    if isinstance(cause, ssl.SSLError) and any(
        word in (cause.reason or "") for word in ("CERTIFICATE", "UNKNOWN_CA")
    ):
        if tls is not None and tls.certificate:
            return UserError(f"{address} does not accept the certificate in --tls-cert.")
        return UserError(f"{address} wants a client certificate. Give --tls-cert and --tls-key.")
    if isinstance(error, socket.gaierror):
        return UnreachableError(f"The host name of {address} is not known. Check --broker and DNS.")
    cut_off = errors.KafkaConnectionError | ConnectionResetError | BrokenPipeError | ssl.SSLError
    if not isinstance(error, cut_off):
        return UnreachableError(
            f"No Kafka broker answers at {address}. Check --broker, and that the broker is up."
        )
    # A broker that is stopping looks the same, so these are not final.
    if greeted:
        hint = (
            "it is stopping" if sasl else "it is stopping, or wants a login: give --sasl-mechanism"
        )
    elif tls is None:
        hint = "it wants TLS (give --tls), or is not Kafka's"
    else:
        hint = "it has no TLS (give --no-tls), wants another --tls-cert, or is not Kafka's"
    return UnreachableError(f"{address} closed the connection. Most likely {hint}.")


def _explain_login(error: BaseException, address: str, sasl: Sasl) -> UserError | None:
    if isinstance(error, NoTokenError):
        return UnreachableError(f"There is no token to log in with: {error.args[0]}.")
    if isinstance(error, errors.SaslAuthenticationFailed):
        if sasl.username is None:
            return UserError(f"{address} refused the token. Check its issuer, audience and expiry.")
        return UserError(
            f"{address} refused the {sasl.mechanism} login of {sasl.username!r}. "
            "Check --sasl-username, the password, and that the user exists for this mechanism."
        )
    if isinstance(error, errors.UnsupportedSaslMechanismError):
        return UserError(f"{address} does not offer {sasl.mechanism}. Check --sasl-mechanism.")
    if isinstance(error, errors.IllegalSaslStateError):
        return UserError(f"{address} takes no SASL login. Use its SASL port, or no --sasl options.")
    return None


def as_user_error(error: errors.KafkaError) -> UserError:
    return explain(error) or UserError(
        f"Kafka failed: {error}. Try again; `doctor` checks the connection and the topics."
    )


def run_on_kafka(work: Coroutine[Any, Any, _Result]) -> _Result:
    """Runs a command's work, and turns whatever Kafka raises into a message."""
    quiet_libraries()
    try:
        return asyncio.run(work)
    except errors.KafkaError as error:
        failure = as_user_error(error)
    except TimeoutError:
        failure = UnreachableError("Kafka did not answer in time. `doctor` checks the connection.")
    except UserError as error:
        failure = error
    if logs_are_json():
        # The last line is the one that matters most to whoever parses them.
        log.error("%s", failure)
        raise SystemExit(1)
    raise failure
