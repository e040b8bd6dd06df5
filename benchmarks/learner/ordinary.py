"""The defaults on histories that drift, have spot checks, or need fine steps.

From the checkout: python -m benchmarks.learner.ordinary
"""

from dataclasses import replace

from benchmarks.monitor.table import header, row
from grounded_decision.learn import WIDE
from tests.support import ordinary

RUNS = 200
RARE_DOUBLING = replace(
    ordinary.DOUBLES, chance=lambda s: 0 * s + 0.00083, cases=96_000, max_risk=0.0015
)


def shares(*values):
    return [f"{value:.1%}" if not 0.998 < value < 1 else f"{value:.2%}" for value in values]


def main():
    header(
        f"False at the history's end, and acted on; {RUNS} histories each",
        *("Errors", "False", "Acts", "False without timestamps", "Acts without timestamps"),
    )
    for name, process in {
        "Steady": ordinary.STEADY,
        "Double in the last fifth": ordinary.DOUBLES,
        "Climb from 0.75 to 1.25 times the mean": ordinary.CLIMBS,
        "Double in the last fifth, from 8.3 bp; 96,000 cases at 15 bp": RARE_DOUBLING,
    }.items():
        row(name, *shares(*process.results(RUNS), *process.results(RUNS, ordinary.undated)))
    in_segments = ordinary.results_in_segments(ordinary.DOUBLES, RUNS)
    row("Double in the last fifth; any of 10 segments", *shares(*in_segments), "", "")
    # The week's average is the truth here, not the Sunday on which the history ends.
    for days in (56, 14):
        process = ordinary.ending_on_a_weekend(days)
        dated, undated = shares(
            process.results(RUNS)[1], process.results(RUNS, ordinary.undated)[1]
        )
        row(f"2.5 times as high at weekends; {days} days, ending on one", "", dated, "", undated)

    header(f"Other histories, {RUNS} each", "History", "False", "Acts", "Acts under Holm")
    spot_checks = {"prepare": ordinary.spot_checked, "missing_at_random": True}
    for name, process, options in (
        ("96,000 payments at 15 bp", ordinary.PAYMENTS, {}),
        ("Errors in the top 0.1% of scores", ordinary.TOP_THOUSANDTH, {}),
        ("Only the lowest 2% are safe", ordinary.LOWEST_FIFTIETH, {}),
        ("A random fifth is labelled", ordinary.Process(), spot_checks),
    ):
        _, holm = process.results(RUNS, recipe=replace(WIDE, procedure="holm"), **options)
        row(name, *shares(*process.results(RUNS, **options), holm))


if __name__ == "__main__":
    main()
