"""The `feed` command."""

from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators
from msgspec import structs

from worker.cli.event_options import EventOptions, EvidenceFields, OutcomeFields
from worker.cli.kafka_options import KAFKA, KafkaOptions
from worker.cli.options import Actions, Columns, Duration, Encoding
from worker.cli.params_files import Model

Rate = Annotated[float, Parameter(validator=validators.Number(gt=0, lte=1e9))]


def feed(
    history: Path,
    /,
    *,
    kafka: KafkaOptions,
    rate: Rate | None = None,
    outcome_delay: Duration = timedelta(0),
    columns: Columns = None,
    model: Model = None,
    actions: Actions = None,
    encoding: Encoding = "utf-8",
    evidence_fields: EvidenceFields = None,
    outcome_fields: OutcomeFields = None,
    evidence_topic: Annotated[str | None, KAFKA] = None,
    outcomes_topic: Annotated[str | None, KAFKA] = None,
) -> None:
    """Play a history into the topics: evidence, then outcomes and heartbeats.

    The events have the shape that the app reads. --evidence-fields and --outcome-fields give that
    for an app that has not run yet.

    Parameters
    ----------
    history
        JSON Lines, CSV or Parquet. The fields that the params in force need are sent along.
    rate
        Cases a second. Default: as fast as the broker takes them.
    outcome_delay
        How long after its case each outcome is sent.
    evidence_topic
        Default: the one that the app uses.
    outcomes_topic
        Default: the one that the app uses.
    """
    from grounded_decision.history import read_history
    from worker.kafka.client.failures import run_on_kafka
    from worker.operator.feed import Pace, control_if_any, play
    from worker.topics.inputs import check_shape

    connection = kafka.connection()
    control = run_on_kafka(control_if_any(connection, kafka.names()))
    names, policy = kafka.names().as_logged(control.topics), control.models
    given = EventOptions(
        evidence_fields=evidence_fields, outcome_fields=outcome_fields, actions=actions
    ).shape()
    shape = structs.replace(control.event_shape, actions=control.classifier_actions)
    shape = shape if control.settings else given
    check_shape(structs.replace(shape, actions=given.actions or shape.actions), policy)
    names = replace(
        names,
        evidence=evidence_topic or names.evidence,
        outcomes=outcomes_topic or names.outcomes,
    )
    cases = read_history(
        history,
        columns=columns or {},
        actions=given.actions or shape.actions,
        policy=policy,
        model=model,
        encoding=encoding,
        outcomes="optional",
        times=False,
        invalid_evidence="keep",
        repeats="keep",
    )
    pace = Pace(rate, outcome_delay.total_seconds())
    run_on_kafka(play(connection, names, cases, pace, shape))
    print(f"Sent {len(cases):,} cases to {names.evidence} and their outcomes to {names.outcomes}.")
