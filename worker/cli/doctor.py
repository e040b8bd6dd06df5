"""The `doctor` command."""

from typing import Annotated, Literal

from cyclopts import Parameter

from worker.cli.event_options import EventOptions
from worker.cli.kafka_options import KAFKA, KafkaOptions, SchemaRegistryOptions
from worker.cli.monitor_options import MILLISECOND
from worker.cli.options import Duration
from worker.cli.params_files import ParamsFiles
from worker.cli.run import parse_roles
from worker.topics.names import ROLES

_LABELS = {"ok": "ok", "warning": "WARN", "failure": "FAIL"}


def doctor(
    *,
    kafka: KafkaOptions,
    events: EventOptions | None = None,
    registry: SchemaRegistryOptions | None = None,
    evidence_topic: Annotated[str | None, KAFKA] = None,
    outcomes_topic: Annotated[str | None, KAFKA] = None,
    decisions_topic: Annotated[str | None, KAFKA] = None,
    guarantee: Annotated[Literal["exactly-once", "at-least-once"], KAFKA] = "exactly-once",
    params: ParamsFiles | None = None,
    role: str = ",".join(ROLES),
    outcome_window: Duration | None = None,
    json: Annotated[bool, Parameter(negative=())] = False,
) -> int:
    """Check what `run` needs, and change nothing. Exit 1 if a check fails.

    Parameters
    ----------
    evidence_topic
        Default: the one that the app has used, or evidence.
    outcomes_topic
        Default: the one that the app has used, or outcomes.
    decisions_topic
        Default: the one that the app has used, or decisions.
    guarantee
        As for `run`.
    params
        What the samples are checked against, while the app has no params of its own.
    role
        The roles whose permissions are checked, separated by commas.
    outcome_window
        What retention is checked against. Default: the one that the app has used.
    json
        Print one JSON object instead.
    """
    import msgspec

    from worker.kafka.client.failures import run_on_kafka
    from worker.operator.doctor.checks import Plan, examine
    from worker.operator.doctor.findings import Finding
    from worker.operator.views import printable

    given = {"evidence": evidence_topic, "outcomes": outcomes_topic, "decisions": decisions_topic}
    plan = Plan(
        connection=kafka.connection(),
        names=kafka.names(),
        topics={name: topic for name, topic in given.items() if topic is not None},
        roles=parse_roles(role),
        exactly_once=guarantee == "exactly-once",
        outcome_window_ms=None if outcome_window is None else outcome_window // MILLISECOND,
        registry=registry.options() if registry else None,
        events=(events or EventOptions()).shape(),
        params=params or (),
    )
    findings: list[Finding] = []

    def tell(finding: Finding) -> None:
        findings.append(finding)
        if not json:
            line = f"{_LABELS[finding.level]:<4}  {finding.check:<12}  {finding.message}"
            print(printable(line), flush=True)

    run_on_kafka(examine(plan, tell))
    failed = any(finding.level == "failure" for finding in findings)
    if json:
        print(msgspec.json.encode({"ok": not failed, "findings": findings}).decode())
    return int(failed)
