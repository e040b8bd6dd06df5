"""The `simulate` command."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from worker.cli.terminal import activity


def simulate(
    *,
    cases: int,
    output: Annotated[Path, Parameter(alias="-o")],
    seed: int = 0,
    drift_at: Annotated[float | None, Parameter(metavar="SHARE")] = None,
    fraud_size: Annotated[float | None, Parameter(metavar="FACTOR")] = None,
) -> None:
    """Write a synthetic fraud history.

    Parameters
    ----------
    cases
        How many payments to write.
    output
        Its name sets the format: .jsonl, .jsonl.gz, .csv, .csv.gz or .parquet.
    seed
        The same seed gives the same history.
    drift_at
        The share of the cases, from 0 to 1, after which the fraud changes.
    fraud_size
        Change only its size then: each fraud's amount is this many times as large.
    """
    from grounded_decision import simulate as simulator
    from grounded_decision.history.write import history_suffix, write_history

    history_suffix(output)
    with activity("Simulating") as doing:
        history = simulator.simulate(cases, seed=seed, drift_at=drift_at, fraud_size=fraud_size)
        doing(f"Writing {output}")
        write_history(history, output)
    wrong = 1 - history.action_was_correct.mean()
    print(f"Wrote {cases:,} simulated cases to {output}. The model is wrong on {wrong:.1%}.")
