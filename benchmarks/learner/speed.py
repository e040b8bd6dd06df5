"""The learner beside MAPIE, its growth with the history, and the cost of a decision.

Needs mapie and msgspec, and 3 GB. From the checkout: python -m benchmarks.learner.speed
"""

import time
import timeit
from dataclasses import replace

import numpy as np

from benchmarks.learner import peer
from benchmarks.monitor.table import header, row
from grounded_decision import EvidenceSnapshot, decide
from grounded_decision.cases.schema import EVIDENCE_FIELDS
from grounded_decision.cases.table import Categories
from grounded_decision.gate import Gate
from grounded_decision.learn import (
    HistoricalCase,
    ParameterGrid,
    RiskTarget,
    history_from_columns,
    learn_parameters,
    learn_policy,
)
from tests.support.populations import with_graph

TARGET = RiskTarget(0.05)
STEPS = np.linspace(0, 0.99, 1_200)
POPULATION = with_graph(size=100_000)


def seconds(work, repeat=5, number=1):
    return min(timeit.repeat(work, timer=time.process_time, repeat=repeat, number=number)) / number


def draw(size):
    history = POPULATION.draw(np.random.default_rng(size), size)
    # As the readers give it: each field's values side by side in memory.
    evidence = np.ascontiguousarray(history.cases.evidence)
    segment = Categories(tuple(map(str, range(50))), np.arange(size, dtype=np.int32) % 50)
    return replace(history, cases=replace(history.cases, evidence=evidence, fields={"s": segment}))


def snapshots(history):
    rows = history.cases.evidence.T.tolist()
    return [EvidenceSnapshot(**dict(zip(EVIDENCE_FIELDS, row, strict=True))) for row in rows]


def mapie_run(history):
    scores, correct = history.cases.column("label_score"), history.action_was_correct
    return lambda: peer.confidence_threshold(scores, correct, TARGET, list_predict_params=STEPS)


def mapie_wall_seconds():
    return min(timeit.repeat(mapie_run(draw(100_000)), repeat=3, number=1))


def beside_mapie():
    history = draw(100_000)
    scores, correct = history.cases.column("label_score"), history.action_was_correct
    score_grid = ParameterGrid((-2,), (0,), (None,), tuple(STEPS), (0,))
    arrays = {"label_score": scores, "proposed_action": "allow", "action_was_correct": correct}
    parts = snapshots(history), history.cases.actions.tolist(), (correct == 1).tolist()
    objects = list(map(HistoricalCase, *parts))

    header("100,000 cases by 1,200 candidates", "Learner", "Time", "MAPIE's time over it")
    mapie = seconds(mapie_run(history), 2)
    row("MAPIE, 1,200 thresholds", f"{mapie * 1e3:,.0f} ms", 1)
    for name, work in {
        "1,200 alphas, from MAPIE's arrays": lambda: learn_parameters(
            history_from_columns(arrays), TARGET, grid=score_grid
        ),
        "Classic grid, four checks": lambda: learn_parameters(history, TARGET),
        "The same, from `HistoricalCase` objects": lambda: learn_parameters(objects, TARGET),
        "Wide recipe": lambda: learn_policy(history, TARGET),
    }.items():
        taken = seconds(work)
        row(name, f"{taken * 1e3:,.1f} ms", f"{mapie / taken:.0f}")


def growth():
    header("`learn_policy`, all four checks", "Cases", "No segments", "50 segments")
    for size in (10**3, 10**4, 10**5, 10**6, 10**7):
        history, repeat = draw(size), 1 if size > 10**6 else 3
        times = (
            seconds(lambda h=history, by=by: learn_policy(h, TARGET, segment_by=by), repeat)
            for by in (None, "s")
        )
        row(f"{size:,}", *(f"{taken * 1e3:,.0f} ms" for taken in times))


def deciding():
    history = draw(200_000)
    policies = [learn_policy(history, TARGET, segment_by=by) for by in (None, "s")]
    header("Time for each case", "Call", "No segments", "50 segments")
    (evidence,), learned = snapshots(history.take(slice(1))), policies[0].segments[""]
    applied, limits = learned.apply(evidence, "allow"), learned.limits()
    row("`decide`", f"{seconds(lambda: decide(applied, limits), number=20_000) * 1e6:.1f} µs", "")
    times = [seconds(lambda p=p: p.decide(evidence, "allow", "7"), number=20_000) for p in policies]
    row("`Policy.decide`", *(f"{taken * 1e6:.1f} µs" for taken in times))
    for size in (1, 500, 20_000):
        cases = draw(size).cases
        gates = map(Gate, policies)
        times = [seconds(lambda g=g, c=cases: g.reasons(c), number=100) / size for g in gates]
        row(f"`Gate.reasons`, batch of {size:,}", *(f"{taken * 1e6:.3g} µs" for taken in times))


if __name__ == "__main__":
    beside_mapie()
    growth()
    deciding()
