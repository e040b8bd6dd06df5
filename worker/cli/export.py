"""The `export` command."""

import sys
from functools import partial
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
    from grounded_decision.history.write import history_suffix
    from grounded_decision.loop.export import CountedCases, write_export
    from grounded_decision.spool import spool_for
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
    left_out = settings.missing_at_random
    with spool_for(output) as spool:
        count = partial(CountedCases, spool)
        cases = run_on_kafka(digest_settled(connection, names.settled, count, since_ms))
        if not cases:
            raise UserError(
                "No case has settled yet: each does one outcome window after its decision, once "
                "the outcome feed has shown life. See `status`."
            )
        # Read again, since new params may have decided some of those cases meanwhile.
        versions = run_on_kafka(read_control(connection, names)).history.listed
        missing = write_export(cases, versions, output, missing_at_random=left_out)
    print(f"Wrote {len(cases) - missing * left_out:,} settled cases to {output}.")
    if missing:
        fate = "left out" if left_out else "left blank, which `learn` reads as wrong"
        print(f"{missing:,} had no outcome and were {fate}.", file=sys.stderr)
