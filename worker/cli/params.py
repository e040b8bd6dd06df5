"""The `params` commands."""

from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from grounded_decision.cases.spelling import spell_name
from grounded_decision.errors import UserError
from grounded_decision.loop.records.control import Approve, Retire, Rollback
from worker.cli.controls import Segment, submit_record
from worker.cli.kafka_options import KafkaOptions

params = App(name="params", help="List, show, publish, approve, roll back or retire params.")


@params.command(name="list")
def list_versions(
    *,
    kafka: KafkaOptions,
    json: Annotated[bool, Parameter(negative=())] = False,
    save: Path | None = None,
    model: str | None = None,
) -> None:
    """List every version that has been in force, and the candidates that await approval.

    Parameters
    ----------
    json
        Print one JSON array instead.
    save
        Also write the params in force to this file, for `explain` or `decide`.
    model
        Only this model's. --save needs it while several are in force.
    """
    import msgspec

    from grounded_decision.policy.models import describe_model
    from worker.kafka.client.failures import run_on_kafka
    from worker.operator.controls import params_in_force
    from worker.operator.views import show_versions
    from worker.topics.control import read_control

    control = run_on_kafka(read_control(kafka.connection(), kafka.names()))
    if save is not None:
        params_in_force(control, model).save(save)
    versions = control.versions
    if model is not None:
        name = spell_name(model, {version.model or "" for version in versions})
        versions = [version for version in versions if (version.model or "") == name]
        if not versions:
            raise UserError(f"There have been no params for {describe_model(name)}.")
    if json:
        print(msgspec.json.encode(versions).decode())
    else:
        show_versions(versions)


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
    """Put params in force on every decider, in place of their own model's and beside others'.

    This clears the alarm of a segment that no other model has, but not an operator's hold.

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
def rollback(
    fingerprint: str | None = None, /, *, kafka: KafkaOptions, model: str | None = None
) -> None:
    """Go back to earlier params.

    Parameters
    ----------
    fingerprint
        The version, as `params list` shows it. Default: the one before those in force.
    model
        Whose params go back, while several are in force.
    """
    submit_record(kafka, partial(Rollback, to=fingerprint, model=model))


@params.command
def retire(name: str, /, *, kafka: KafkaOptions) -> None:
    """Take one model's params out of force. The errors of its past acts still count.

    Parameters
    ----------
    name
        The model, as `params list` shows it, or "" for the params that name none.
    """
    submit_record(kafka, partial(Retire, model=name))
