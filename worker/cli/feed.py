"""The `feed` command."""

from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from worker.cli.kafka_options import KAFKA, KafkaOptions
from worker.cli.options import Columns, Duration

Rate = Annotated[float, Parameter(validator=validators.Number(gt=0, lte=1e9))]


def feed(
    history: Path,
    /,
    *,
    kafka: KafkaOptions,
    rate: Rate | None = None,
    outcome_delay: Duration = timedelta(0),
    columns: Columns = None,
    evidence_topic: Annotated[str | None, KAFKA] = None,
    outcomes_topic: Annotated[str | None, KAFKA] = None,
) -> None:
    """Play a history into the topics: evidence, then outcomes and heartbeats.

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
    from worker.operator.feed import Pace, play, what_the_app_reads

    connection = kafka.connection()
    names, fields = run_on_kafka(what_the_app_reads(connection, kafka.names()))
    names = replace(
        names,
        evidence=evidence_topic or names.evidence,
        outcomes=outcomes_topic or names.outcomes,
    )
    cases = read_history(
        history,
        columns=columns or {},
        fields=fields,
        outcomes="optional",
        times=False,
        invalid_evidence="keep",
        repeats="keep",
    )
    run_on_kafka(play(connection, names, cases, Pace(rate, outcome_delay.total_seconds())))
    print(f"Sent {len(cases):,} cases to {names.evidence} and their outcomes to {names.outcomes}.")
