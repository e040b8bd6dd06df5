"""The whole loop by weight and by action, through `replay` with default options.

From the checkout: python -m benchmarks.steering.targets [SEEDS]
"""

import sys
from dataclasses import replace

import numpy as np

from benchmarks.monitor.table import header, row
from grounded_decision.learn import learn_policy
from grounded_decision.loop.records.settings import DAY_MS, Settings
from grounded_decision.replay import replay
from tests.support.drift import real
from tests.support.episodes import SHARED_HISTORIES
from tests.support.money import BY_ACTION, GrowingFraud, two_actions, weighted_year_alarms

STEPS, YEARS = 300, 200
COLUMNS = "Act rate", "Errors / target", "Worst seed's", "Frozen: errors / target"


def streams(seeds):
    fraud = GrowingFraud(days=180, per_day=5000)
    draws = {
        "No drift": replace(fraud, size=1).draw,
        "Fraud triples in size, unweighted params": lambda seed: fraud.draw(seed, None),
        "Fraud triples in size": fraud.draw,
        "The same, at 1,000 a day": replace(fraud, per_day=1000).draw,
        "At 5,000 a day, with σ = 1.5": replace(fraud, sigma=1.5).draw,  # noqa: RUF001
    }
    if SHARED_HISTORIES.is_dir():
        draws["`flights`, by miles"] = lambda seed: real("flights", seed, weight_by="miles")
    header("By weight; only acts get outcomes", "Stream", *COLUMNS, "Seeds that alarm")
    for name, draw in draws.items():
        runs, alarmed = [], 0
        for seed in seeds:
            stream = draw(seed)
            result = stream.replay(False, STEPS)
            runs.append((*stream.rates(result.acted), stream.rates(result.frozen_acted)[1]))
            alarmed += result.status.alarms > 0
        row(name, *_cells(runs), f"{alarmed} of {len(runs)}")


def actions(seeds):
    header("Targets of 0.1% and 20%; errors among `allow` double", "Action", *COLUMNS)
    runs, days = {action: [] for action in BY_ACTION}, np.linspace(0, 180, 900_000)
    for seed in seeds:
        rng = np.random.default_rng(seed)
        params = learn_policy(two_actions(rng, np.zeros(200_000)), BY_ACTION, seed=seed)
        live = two_actions(rng, days, worse=np.where(days < 30, 1, 2))
        settings = Settings(outcome_window_ms=7 * DAY_MS)
        for each in replay(live, settings, params, held_outcomes=False).summary.segments:
            rates = each.error_rate / each.max_risk, each.frozen.error_rate / each.max_risk
            runs[each.name].append((each.act_rate, *rates))
    for action, own in runs.items():
        row(f"`{action}`", *_cells(own))


def false_alarms():
    volumes = 10**3, 10**5, 10**7
    title = f"Years of {YEARS} that alarm at a rate by weight exactly on the target"
    header(title, "Weights", *(f"{volume:,} a day" for volume in volumes))
    kinds = {"Log-normal": (1, 0), "Heavy cases err more": (1, 0.5), "Nearly equal": (0.03, 0)}
    for name, kind in kinds.items():
        rng = np.random.default_rng(0)
        alarms = (sum(weighted_year_alarms(rng, v, *kind) for _ in range(YEARS)) for v in volumes)
        row(name, *(f"{count / YEARS:.1%}" for count in alarms))


def _cells(runs):
    acts, errors, frozen = np.transpose(runs)
    return f"{acts.mean():.1%}", *(f"{x:.2f}" for x in (errors.mean(), errors.max(), frozen.mean()))


if __name__ == "__main__":
    chosen = range(int(sys.argv[1]) if len(sys.argv) > 1 else 10)
    streams(chosen)
    actions(chosen)
    false_alarms()
