"""The `hold`, `resume`, `relearn` and `retire-source` commands."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from cyclopts import Parameter

from grounded_decision.errors import UserError
from grounded_decision.loop.records.control import Hold, Relearn, Resume, RetireSource, Skip
from worker.cli.kafka_options import KafkaOptions

MAX_NOTE_CHARACTERS = 1000
Segment = Annotated[str | None, Parameter(help="One segment of segmented params. Default: all.")]


def hold(*, kafka: KafkaOptions, note: str = "", segment: Segment = None) -> None:
    """Hold every decision until `resume`. It survives restarts.

    Parameters
    ----------
    note
        Why, for whoever reads `status`.
    """
    if len(note) > MAX_NOTE_CHARACTERS:
        raise UserError(f"--note may have {MAX_NOTE_CHARACTERS} characters at most.")
    submit_record(kafka, partial(Hold, note=note, segment=segment))


def resume(*, kafka: KafkaOptions, segment: Segment = None, skip_record: int | None = None) -> None:
    """End an operator's hold or, where there is none, clear the alarm.

    Parameters
    ----------
    skip_record
        Instead, go on without the control record at this offset, whose newer format holds all.
    """
    if skip_record is None:
        submit_record(kafka, partial(Resume, segment=segment))
    else:
        submit_record(kafka, partial(Skip, offset=skip_record))


def relearn(*, kafka: KafkaOptions, segment: Segment = None) -> None:
    """Start learning from the cases decided from now on."""
    submit_record(kafka, partial(Relearn, segment=segment))


def retire_source(name: str, *, kafka: KafkaOptions) -> None:
    """Let cases settle without a source of heartbeats that is gone for good.

    Outcomes that it still owes then count as missing, or as right under --silence-means-correct.
    It must vouch again from its next heartbeat on.

    Parameters
    ----------
    name
        As `status` gives it. The source that gives no name is "".
    """
    from worker.kafka.client.failures import run_on_kafka
    from worker.operator.controls import check_retirement

    run_on_kafka(check_retirement(kafka.connection(), kafka.names(), name))
    submit_record(kafka, partial(RetireSource, source=name))


def submit_record(kafka: KafkaOptions, make: Callable[..., Any]) -> None:
    from worker.kafka.client.failures import run_on_kafka
    from worker.operator.controls import submit

    run_on_kafka(submit(kafka.connection(), kafka.names(), make))
