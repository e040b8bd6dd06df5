"""The share of fresh cases acted on, beside MAPIE on the same cases and target.

Needs mapie, msgspec and polars. From the checkout: python -m benchmarks.learner.power
"""

from pathlib import Path

import numpy as np

from benchmarks.learner import peer
from benchmarks.monitor.table import header, row
from grounded_decision.gate import Gate
from grounded_decision.history import read_history
from grounded_decision.learn import RiskTarget, learn_policy
from tests.support.populations import score_only

RUNS = 200
HISTORIES = Path(__file__).resolve().parents[3] / "shared" / "data"
MODELS = {
    "Sharp score": (-3.5, 2.2, 0.0),
    "Blunt score": (-2.6, 1.0, 0.0),
    "2% errors it cannot see": (-3.0, 1.8, 0.02),
}
COLUMNS = ("Cases", "Wide", "Classic", "MAPIE's default", "MAPIE's best setting")


def act_rates(history, fresh, target, seed):
    ours = [
        (Gate(learn_policy(history, target, recipe=recipe, seed=seed)).reasons(fresh) == 0).mean()
        for recipe in ("wide", "classic")
    ]
    scores, correct = history.cases.column("label_score"), history.action_was_correct
    thresholds = [
        peer.confidence_threshold(scores, correct, target, **options)
        for options in peer.SETTINGS.values()
    ]
    return ours + [(1 - fresh.column("label_score") >= each).mean() for each in thresholds]


def cells(runs):
    wide, classic, *mapie = np.mean(runs, axis=0)
    best = f"{max(mapie):.1%} ({list(peer.SETTINGS)[np.argmax(mapie)]})"
    return f"{wide:.1%}", f"{classic:.1%}", f"{mapie[0]:.1%}", best


def real_histories():
    header("Real histories, shuffled", "History, target", *COLUMNS)
    for name, risk in (("bitcoin_alpha", 0.05), ("tolokers", 0.1), ("tolokers", 0.05)):
        # Shuffled, it is one unchanging process; its times would show the learner its drift.
        whole = read_history(HISTORIES / f"{name}.jsonl.gz", times=False)
        for size in (1_200, 3_000, 7_000):
            runs = []
            for seed in range(RUNS):
                rows = np.random.default_rng([seed, size]).permutation(len(whole))
                history, fresh = whole.take(rows[:size]), whole.cases.take(rows[size:])
                runs.append(act_rates(history, fresh, RiskTarget(risk), seed))
            row(f"`{name}`, {risk:.0%}", f"{size:,}", *cells(runs))


def simulations():
    header("A score alone, target 5%", "Model", *COLUMNS, "Best possible")
    for name, shape in MODELS.items():
        population = score_only(*shape)
        for size in (1_200, 3_000, 10_000, 30_000):
            runs = []
            for seed in range(RUNS):
                history = population.draw(np.random.default_rng([seed, size]), size)
                runs.append(act_rates(history, population.members.cases, RiskTarget(0.05), seed))
            row(name, f"{size:,}", *cells(runs), f"{population.best_act_rate(0.05):.1%}")


if __name__ == "__main__":
    if HISTORIES.is_dir():
        real_histories()
    else:
        print(f"The real histories are not in {HISTORIES}; only the simulations run.")
    simulations()
