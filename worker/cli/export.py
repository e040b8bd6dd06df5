"""The `export` command."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from grounded_decision.errors import UserError
from worker.cli.kafka_options import KafkaOptions
from worker.cli.options import Duration


def export(
    *,
    kafka: KafkaOptions,
    output: Annotated[Path, Parameter(alias="-o")],
    last: Duration | None = None,
) -> None:
    """Write the settled cases as a history that `learn` reads.

    The column `outcome_source` is reported, silence or missing, and `params` names the version
    that decided.

    Parameters
    ----------
    output
        A .jsonl, .jsonl.gz, .csv or .parquet file.
    last
        Only the cases that settled within this time, such as 30d.
    """
    from grounded_decision.cases.table import UNKNOWN
    from grounded_decision.history.write import history_suffix, write_history
    from grounded_decision.loop.export import counted_cases, exported
    from worker.kafka.client.failures import run_on_kafka
    from worker.runtime.clock import now_ms
    from worker.topics.control import read_control
    from worker.topics.settled import digest_settled

    history_suffix(output)
    connection, names = kafka.connection(), kafka.names()
    settings = run_on_kafka(read_control(connection, names)).settings
    if settings is None:
        raise UserError(f"The app {names.app} has never run.")
    since_ms = None if last is None else now_ms() - round(last.total_seconds() * 1000)
    cases = run_on_kafka(digest_settled(connection, names.settled, counted_cases, since_ms))
    if not cases:
        raise UserError(
            "No case has settled yet: each does one outcome window after its decision, once the "
            "outcome feed has shown life. See `status`."
        )
    # Read again, since new params may have decided some of those cases meanwhile.
    history = exported(cases, run_on_kafka(read_control(connection, names)).history.listed)
    missing = history.action_was_correct == UNKNOWN
    if settings.missing_at_random:
        history = history.take(~missing)
    write_history(history, output)
    print(f"Wrote {len(history):,} settled cases to {output}.")
    if missing.any():
        fate = (
            "left out" if settings.missing_at_random else "left blank, which `learn` reads as wrong"
        )
        print(f"{missing.sum():,} had no outcome and were {fate}.", file=sys.stderr)
