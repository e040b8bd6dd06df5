"""The `params` commands."""

from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from grounded_decision.errors import UserError
from grounded_decision.loop.records.control import Approve, Rollback
from worker.cli.controls import Segment, submit_record
from worker.cli.kafka_options import KafkaOptions

params = App(name="params", help="List, show, publish, approve or roll back params.")


@params.command(name="list")
def list_versions(
    *,
    kafka: KafkaOptions,
    json: Annotated[bool, Parameter(negative=())] = False,
    save: Path | None = None,
) -> None:
    """List every version that has been in force, and the candidates that await approval.

    Parameters
    ----------
    json
        Print one JSON array instead.
    save
        Also write the params in force to this file, for `explain` or `decide`.
    """
    import msgspec

    from worker.kafka.client.failures import run_on_kafka
    from worker.operator.views import show_versions
    from worker.topics.control import read_control

    control = run_on_kafka(read_control(kafka.connection(), kafka.names()))
    if save is not None:
        if control.policy is None:
            raise UserError("There are no params to save yet.")
        control.policy.save(save)
    if json:
        print(msgspec.json.encode(control.versions).decode())
    else:
        show_versions(control.versions)


@params.command
def show(version: str, /, *, kafka: KafkaOptions, save: Path | None = None) -> None:
    """Say what one version certifies, however old it is, and who put it in force.

    Parameters
    ----------
    version
        As a decision's `params` or `params list` gives it. May be a candidate.
    save
        Also write it to this file, for `decide` or `params publish`.
    """
    from worker.kafka.client.failures import run_on_kafka
    from worker.operator.controls import read_version
    from worker.operator.views import show_versions

    policy, entries = run_on_kafka(read_version(kafka.connection(), kafka.names(), version))
    if save is not None:
        policy.save(save)
    show_versions(entries)
    print(*policy.explain(), sep="\n")


@params.command
def publish(file: Path, /, *, kafka: KafkaOptions) -> None:
    """Put params in force on every decider. This clears an alarm, but not an operator's hold.

    Parameters
    ----------
    file
        A file from `learn`.
    """
    from grounded_decision.policy.policy import Policy
    from worker.topics.control import publish_record

    policy = Policy.load(file)
    if not policy.certified:
        raise UserError(f"{file} certifies nothing. To hold every case, use `hold`.")
    submit_record(kafka, partial(publish_record, policy))


@params.command
def approve(
    fingerprint: str | None = None, /, *, kafka: KafkaOptions, segment: Segment = None
) -> None:
    """Put re-learned params in force, under --promote manual.

    Parameters
    ----------
    fingerprint
        The candidate, as `params list` shows it. Default: whichever await approval.
    """
    submit_record(kafka, partial(Approve, fingerprint=fingerprint, segment=segment))


@params.command
def rollback(fingerprint: str | None = None, /, *, kafka: KafkaOptions) -> None:
    """Go back to earlier params.

    Parameters
    ----------
    fingerprint
        The version, as `params list` shows it. Default: the one before those in force.
    """
    submit_record(kafka, partial(Rollback, to=fingerprint))
