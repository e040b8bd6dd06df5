"""The `run` command."""

import dataclasses
import socket
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter, validators
from msgspec.structs import replace

from grounded_decision.errors import UserError
from worker.cli.event_options import EventOptions
from worker.cli.kafka_options import KAFKA, KafkaOptions, SchemaRegistryOptions
from worker.cli.monitor_options import MILLISECOND, OUTCOMES, MonitorOptions
from worker.cli.options import Duration
from worker.cli.params_files import ParamsFiles, load_models
from worker.topics.names import ROLES, Names

WORKER = Parameter(group=Group.create_ordered("Worker"), negative=())
Partitions = Annotated[int, Parameter(validator=validators.Number(gte=1, lte=1024))]
Port = Annotated[int, Parameter(validator=validators.Number(gte=1, lte=65535))]
_EMBEDDED_POLL_MS = 100


def run(
    *,
    kafka: KafkaOptions,
    monitor: MonitorOptions,
    events: EventOptions | None = None,
    registry: SchemaRegistryOptions | None = None,
    params: Annotated[ParamsFiles | None, WORKER] = None,
    role: Annotated[str, WORKER] = ",".join(ROLES),
    evidence_topic: Annotated[str, KAFKA] = Names.evidence,
    outcomes_topic: Annotated[str, KAFKA] = Names.outcomes,
    decisions_topic: Annotated[str, KAFKA] = Names.decisions,
    start_from: Annotated[Literal["earliest", "latest"] | None, KAFKA] = None,
    skip_lost_records: Annotated[bool, KAFKA, Parameter(negative=())] = False,
    partitions: Annotated[Partitions, KAFKA] = 6,
    ledger_partitions: Annotated[Partitions | None, KAFKA] = None,
    guarantee: Annotated[Literal["exactly-once", "at-least-once"], KAFKA] = "exactly-once",
    shorten_outcome_window: Annotated[bool, OUTCOMES] = False,
    max_evidence_age: Annotated[Duration | None, WORKER] = None,
    data_dir: Annotated[Path, WORKER] = Path("grounded-decision-data"),
    host: Annotated[str, WORKER] = "127.0.0.1",
    port: Annotated[Port, WORKER] = 6066,
    log_level: Annotated[Literal["debug", "info", "warning", "error"], WORKER] = "info",
    log_format: Annotated[Literal["text", "json"], WORKER] = "text",
    embedded_broker: Annotated[bool, Parameter(show=False)] = False,
) -> None:
    """Start the worker. Start more copies to share the load.

    Parameters
    ----------
    params
        A file from `learn`. It is published unless the control log has had it before. Give it once
        for each model.
    role
        The roles to run, separated by commas.
    evidence_topic
        Where the cases come in.
    outcomes_topic
        Where the outcomes and heartbeats come in.
    decisions_topic
        Where the decisions go. Read it with isolation.level=read_committed.
    start_from
        Whether a new app decides or skips the evidence that is already there.
    skip_lost_records
        Go on if retention has deleted records before they were processed.
    partitions
        For those of the three topics that have to be created.
    ledger_partitions
        How many joins can share the work. Fixed at the first start. Default: 6.
    guarantee
        With at-least-once, a crash can repeat decisions.
    shorten_outcome_window
        Confirms a shorter window than the one in force, which settles open cases early.
    max_evidence_age
        Hold cases whose record is older than this.
    data_dir
        Where the join keeps its state. It can be rebuilt from Kafka.
    host
        The address that serves /metrics, /healthz and /readyz.
    port
        Its port.
    log_level
        With debug, the Kafka libraries log too.
    log_format
        Plain lines, or one JSON object a line.
    """
    from worker.config import WorkerConfig
    from worker.kafka.client.failures import run_on_kafka
    from worker.logs import configure_logging
    from worker.supervisor.main import supervise
    from worker.supervisor.start_checks import Setup

    setup = Setup(
        roles=parse_roles(role),
        settings=replace(monitor.settings(), events=(events or EventOptions()).shape()),
        policies=tuple(load_models(params).policies.values()) if params else (),
        start_from=start_from,
        shorten_outcome_window=shorten_outcome_window,
        partitions=partitions,
        ledger_partitions=ledger_partitions,
    )
    poll_ms = _EMBEDDED_POLL_MS if embedded_broker else None
    config = WorkerConfig(
        connection=dataclasses.replace(kafka.connection(), longest_poll_ms=poll_ms),
        names=Names(kafka.app, evidence_topic, outcomes_topic, decisions_topic),
        worker_name=f"{socket.gethostname()}:{port}",
        data_dir=data_dir.absolute(),
        registry=registry.options() if registry else None,
        exactly_once=guarantee == "exactly-once",
        max_evidence_age_ms=None if max_evidence_age is None else max_evidence_age // MILLISECOND,
        skip_lost_records=skip_lost_records,
        embedded_broker=embedded_broker,
        log_level=log_level,
        log_format=log_format,
    )
    configure_logging("run", log_level, log_format)
    run_on_kafka(supervise(config, setup, host, port))


def parse_roles(typed: str) -> tuple[str, ...]:
    named = {name.strip().lower() for name in typed.split(",")}
    if unknown := named - set(ROLES):
        raise UserError(f"There is no role {min(unknown)!r}: choose from {', '.join(ROLES)}.")
    return tuple(role for role in ROLES if role in named)
