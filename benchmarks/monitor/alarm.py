"""False alarms and detection, beside the plain window rule, a CUSUM and MAPIE's RiskMonitoring.

Needs mapie, numpy and msgspec. From the checkout: python -m benchmarks.monitor.alarm
"""

import numpy as np

from benchmarks.monitor import peers
from benchmarks.monitor.table import header, row
from grounded_decision.loop.records.settings import DAY_MS
from tests.support.streams import TARGET, Jump, cusum_threshold, year_alarms

YEARS = 1000
FINE_YEARS = 100
JUMPS = 300


def window_rule_year(rng, per_day):
    for start in range(0, 365 * per_day, 20_000):
        outcomes = min(20_000, 365 * per_day - start)
        if peers.window_rule_alarms(rng.random(outcomes) < TARGET).any():
            return True
    return False


def mapie_year(rng, per_day, level):
    """Read once an hour."""
    trials = round(per_day / 24)
    return peers.mapie_alarms(rng.binomial(trials, TARGET, 365 * 24), trials, level).any()


def share(event, runs):
    return f"{np.mean([event() for _ in range(runs)]):.1%}"


def false_alarms(per_day):
    rng = np.random.default_rng(per_day)
    row(
        f"{per_day:,}",
        share(lambda: year_alarms(rng, per_day), YEARS),
        share(lambda: year_alarms(rng, per_day, window_ms=DAY_MS), FINE_YEARS),
        share(lambda: window_rule_year(rng, per_day), YEARS),
        share(lambda: mapie_year(rng, per_day, peers.MAPIE_LEVELS["default"]), YEARS),
    )


def detection(per_day, rate):
    rng = np.random.default_rng([per_day, round(rate * 1000)])
    threshold = cusum_threshold(rng, rate, 3650 * per_day)
    needed = []
    for _ in range(JUMPS):
        jump = Jump.draw(rng, rate, after=60_000)
        stream = np.concatenate((jump.before, jump.after)) * 1
        late = peers.mapie_alarms(stream, 1, peers.MAPIE_LEVELS["10%"])[len(jump.before) :]
        assert late.any()
        cusum = jump.outcomes_to_cusum_alarm(rate, threshold)
        needed.append((jump.outcomes_to_alarm(rng, per_day), cusum, late.argmax() + 1))
    ours, cusum, mapie = np.mean(needed, axis=0)
    row(
        f"{per_day:,}",
        f"{rate:.1%}",
        *(f"{outcomes:,.0f}" for outcomes in (ours, cusum)),
        f"{ours / cusum:.2f}",
        f"{mapie:,.0f}",
        f"{mapie / ours:.0f}",
    )


def main():
    peers.check_mapie(np.random.default_rng(0))
    header(
        "Mean outcomes from a jump to its alarm",
        *("Outcomes a day", "Jump to", "Monitor", "CUSUM", "Monitor / CUSUM"),
        *("MAPIE", "MAPIE / monitor"),
    )
    for per_day in (10**3, 10**5):
        for rate in (0.075, 0.10, 0.15):
            detection(per_day, rate)
    header(
        "Share of years with a false alarm",
        *("Outcomes a day", "Monitor, 60-day window", "Monitor, 1-day window"),
        *("Plain window rule", "MAPIE"),
    )
    for per_day in (10**3, 10**5, 10**8):
        false_alarms(per_day)


if __name__ == "__main__":
    main()
