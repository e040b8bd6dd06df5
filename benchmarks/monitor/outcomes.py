"""The alarm when outcomes are late, missing, or shared by rings of cases.

From the checkout: python -m benchmarks.monitor.outcomes
"""

import numpy as np

from benchmarks.monitor.table import header, row
from grounded_decision.loop.records.settings import DAY_MS
from tests.support.streams import days_to_alarm, delayed_stream, year_alarms

RUNS = 50
YEARS = 500


def delays():
    header(
        f"{RUNS} runs of 90 days, 1,000 cases a day, a 30-day window",
        *("True rate", "Errors come", "Right outcomes come", "Runs that alarm"),
        "Days that read within_target",
    )
    when = {0: "at once", 6: "6 days late"}
    for rate, errors, right in ((0.04, 0, 6), (0.05, 0, 6), (0.075, 0, 0), (0.075, 6, 0)):
        runs = [
            [day.risk_status for day in delayed_stream(rng, [rate] * 90, errors, right)]
            for rng in map(np.random.default_rng, range(RUNS))
        ]
        alarmed = np.mean(["above_target" in days for days in runs])
        within = np.mean(np.array(runs) == "within_target")
        row(f"{rate:.1%}", when[errors], when[right], f"{alarmed:.0%}", f"{within:.2%}")

    days = [days_to_alarm(np.random.default_rng(seed)) for seed in range(RUNS)]
    print(
        "\nFrom 3.6% to 10%, errors a median 6 days late: the alarm came after a median of "
        f"{np.median(days):.0f} days and at most {max(days)}. The first cohort settles after 30."
    )


def rings():
    header(
        f"Share of {YEARS:,} years with a false alarm: 1,000 cases a day in rings of 10",
        *("True rate", "A ring's cases come", "Without --cluster-size", "--cluster-size 10"),
    )
    for rate in (0.04, 0.05):
        for name, ring in (("together", (10,)), ("over 10 cohorts", (1,) * 10)):
            rng = np.random.default_rng([round(100 * rate), len(ring)])
            shares = [
                np.mean(
                    [
                        year_alarms(rng, 1000, rate, 60 * DAY_MS, ring, cluster_size=size)
                        for _ in range(YEARS)
                    ]
                )
                for size in (1, 10)
            ]
            row(f"{rate:.0%}", name, *(f"{share:.1%}" for share in shares))


if __name__ == "__main__":
    delays()
    rings()
