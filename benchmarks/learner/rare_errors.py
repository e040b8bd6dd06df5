"""At targets of 15 bp and 1 bp: the default beside Holm's procedure and release 0.1.0's default.

From the checkout: python -m benchmarks.learner.rare_errors
"""

import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.monitor.table import header, row
from grounded_decision.learn import WIDE
from tests.support import ordinary
from tests.support.release import FORMAT_1, source_of

RUNS = 200
SHAPES = {
    "Rise with the score": ordinary.rising_with_the_score,
    "Spread below the top": ordinary.spread_below_the_top,
}


def under_the_first_release(*setting):
    """Runs this module again, with that release's library found first."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "grounded_decision").symlink_to(source_of(FORMAT_1) / "grounded_decision")
        program = (
            f"import sys; sys.path.insert(0, {folder!r}); import json;"
            "from benchmarks.learner.rare_errors import results;"
            f"print(json.dumps(results(*{setting!r})))"
        )
        return json.loads(subprocess.check_output([sys.executable, "-c", program]))


def results(shape, max_risk, cases, runs, **options):
    return SHAPES[shape](max_risk, cases).results(runs, **options)


def main():
    header(
        "The mean share acted on",
        *("Errors", "Target", "Cases", "Default", "False", "Holm", "0.1.0's default"),
    )
    for cases in (10**5, 10**6):
        for shape in SHAPES:
            for max_risk in (0.0015, 0.0001):
                false, acts = results(shape, max_risk, cases, RUNS)
                _, holm = results(
                    shape, max_risk, cases, RUNS, recipe=replace(WIDE, procedure="holm")
                )
                _, old = under_the_first_release(shape, max_risk, cases, RUNS)
                shares = (f"{share:.1%}" for share in (acts, false, holm, old))
                row(shape, f"{max_risk * 10**4:.0f} bp", f"{cases:,}", *shares)


if __name__ == "__main__":
    main()
