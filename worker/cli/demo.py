"""The `demo` command."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, Token

from worker.cli.options import Columns, Share


def _only_if_typed(_hint: object, tokens: Sequence[Token]) -> str | None:
    """A broker named in a variable or a config file is a real deployment's."""
    return tokens[0].value if tokens[0].source == "cli" else None


def demo(
    *,
    history: Path | None = None,
    max_risk: Share = 0.05,
    columns: Columns = None,
    broker: Annotated[str | None, Parameter(converter=_only_if_typed, metavar="URL")] = None,
    json: Annotated[bool, Parameter(negative=())] = False,
) -> int:
    """Run the whole loop on an embedded broker, with a live view.

    Parameters
    ----------
    history
        Learn from the start of this file and play the rest, in place of simulated traffic.
    max_risk
        The target for --history. Simulated traffic always has 5%.
    broker
        Use this Kafka, with topics of the demo's own that it deletes. It is read from the
        command line only.
    json
        Print the totals and the story as one object. The view goes to standard error.
    """
    began = time.monotonic()
    from worker.demo.runner import run_demo
    from worker.demo.traffic import recorded_traffic, simulated_traffic

    traffic = recorded_traffic(history, max_risk, columns or {}) if history else simulated_traffic()
    return run_demo(traffic, broker, began=began, as_json=json)
