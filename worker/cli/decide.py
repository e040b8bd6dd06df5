"""The `decide` command."""

import sys
import time
from pathlib import Path

from worker.cli.options import Actions, Columns, Encoding
from worker.cli.params_files import Model, ParamsFiles, load_models
from worker.cli.terminal import activity

_BATCH_CASES = 20_000


def decide(
    file: Path,
    *,
    params: ParamsFiles,
    model: Model = None,
    columns: Columns = None,
    actions: Actions = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Decide the cases in a file and print JSON Lines, one decision for each row.

    Parameters
    ----------
    file
        Cases as JSON Lines, CSV or Parquet. Outcomes are not needed.
    params
        A file that `learn` wrote. Give it once for each model.
    """
    from grounded_decision.events import encode_decisions
    from grounded_decision.gate import Gate
    from grounded_decision.history import read_history

    gate = Gate(load_models(params))
    # Reading ends before any output starts, so a file with a fault gives no decisions at all.
    with activity(f"Reading {file}") as doing:
        cases = read_history(
            file,
            columns=columns,
            actions=actions or (),
            policy=gate.models,
            model=model,
            encoding=encoding,
            outcomes="ignored",
            times=False,
            invalid_evidence="keep",
            repeats="keep",
            parallel=True,
            progress=lambda rows: doing(f"Reading {file}: {rows:,} cases"),
        ).cases
    decided_at_ms = time.time_ns() // 1_000_000
    for start in range(0, len(cases), _BATCH_CASES):
        batch = cases.take(slice(start, start + _BATCH_CASES))
        decisions = encode_decisions(
            batch, gate.reasons(batch), gate.versions(batch), decided_at_ms
        )
        _print(b"".join((decisions + b"\n").joined(0, len(batch))))


def _print(data: bytes) -> None:
    unwritten = memoryview(data)
    # Under PYTHONUNBUFFERED, a write to a disk that fills up takes part and raises nothing.
    while unwritten:
        unwritten = unwritten[sys.stdout.buffer.write(unwritten) :]
