"""Certificates in money: how often they are false, how much they act, and how long they take.

From the checkout: python -m benchmarks.learner.weights
"""

import time
from dataclasses import replace

import numpy as np

from benchmarks.monitor.table import header, row
from grounded_decision.learn import RiskTarget, learn_policy
from grounded_decision.simulate import simulate
from tests.support.guarantees import recipe
from tests.support.ordinary import cubic
from tests.support.weighted import (
    ACTIONS,
    Payments,
    alike,
    heavy_ones_err_more,
    only_the_heaviest_err,
    two_actions,
)

RUNS = 200
ERRORS = {"At any size": alike, "More when heavy": heavy_ones_err_more}


def shares(*values):
    return [f"{value:.1%}" for value in values]


def act_rates():
    columns = "Errors", "Spread", "False", "Acts", "Best possible", "Share of it"
    header("30,000 cases at 5%", *columns, "False in money, if learned unweighted")
    for name, by_size in ERRORS.items():
        for spread in (0.5, 1, 1.5):
            process = Payments(spread, by_size)
            (false, acts), best = process.results(RUNS), process.best_act_rate()
            unweighted, _ = process.results(RUNS, weight_by=None)
            row(name, spread, *shares(false, acts, best, acts / best, unweighted))


def nothing_safe():
    procedures = {"Default": "wide", "Holm": recipe("wide", "holm"), "Classic": "classic"}
    header("False, where every setting is just above 5%", "Errors", "Spread", *procedures)
    for name, by_size in (ERRORS | {"Only in the heaviest tenth": only_the_heaviest_err}).items():
        for spread in (0.5, 1.5):
            cap = 40 * np.exp(2.33 * spread)
            process = Payments(spread, by_size).barely_unsafe(cap)
            cap = None if by_size is alike else cap  # Then no cap is safe, and it may be learned.
            results = (process.results(RUNS, recipe=r, weight_cap=cap) for r in procedures.values())
            row(name, spread, *shares(*(false for false, _ in results)))


def low_targets_and_drift():
    header("Spread 1", "History", "False", "Acts", "False, unweighted", "Acts, unweighted")
    rare = Payments(chance=lambda score: cubic(score) / 50, max_risk=0.001)
    for name, process in {
        "100,000 cases at 10 bp": replace(rare, cases=100_000),
        "1,000,000 cases at 10 bp": replace(rare, cases=1_000_000),
        "Dated, and steady": Payments(growth=1),
        "Errors triple in size in the last fifth": Payments(growth=3),
        "Errors double in number in the last fifth": Payments(growth=1, rise=2),
    }.items():
        row(name, *shares(*process.results(RUNS), *process.results(RUNS, weight_by=None)))


def actions():
    header("allow=0.1%,decline=20%", "Weights", "Either false", "Both act", *ACTIONS)
    limits = [process.max_risk for process in ACTIONS.values()]
    for weight_by in (None, "amount"):
        risks, acts = two_actions(RUNS, weight_by).transpose(2, 0, 1)
        false, both = (risks > limits).any(axis=1).mean(), (acts > 0).all(axis=1).mean()
        row(weight_by or "none", *shares(false, both, *acts.mean(axis=0)))


def speed():
    header("`learn_policy` on 1,000,000 cases", "Checks", "Unweighted", "Weighted", "Ratio")
    for name, history in (("Score", Payments(cases=10**6).draw(0)), ("All four", simulate(10**6))):
        best = {None: np.inf, "amount": np.inf}
        for weight_by in [*best] * 5:
            start = time.process_time()
            learn_policy(history, RiskTarget(0.05), weight_by=weight_by)
            best[weight_by] = min(best[weight_by], time.process_time() - start)
        plain, weighted = best.values()
        row(
            name, f"{plain * 1000:,.0f} ms", f"{weighted * 1000:,.0f} ms", f"{weighted / plain:.1f}"
        )


if __name__ == "__main__":
    for table in (act_rates, nothing_safe, low_targets_and_drift, actions, speed):
        table()
