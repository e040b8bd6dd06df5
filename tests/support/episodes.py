"""Histories whose true error rates are known, and whole runs of the loop on them."""

from functools import cache
from pathlib import Path

import numpy as np

from grounded_decision.cases import (
    EVIDENCE_FIELDS,
    NO_TIME,
    UNKNOWN,
    Cases,
    Categories,
    History,
    strings,
)
from grounded_decision.gate import Gate
from grounded_decision.history import read_history
from grounded_decision.learn.policy import Policy
from grounded_decision.learn.segments import learn_policy
from grounded_decision.learn.target import RiskTarget
from grounded_decision.loop.records import Promotion
from grounded_decision.loop.settings import DAY_MS, HOUR_MS, Settings
from grounded_decision.replay import replay
from tests.support.control_log import START_MS

SHARED_HISTORIES = Path(__file__).parents[3] / "shared" / "data"


def scored_cases(scores, **fields):
    evidence = np.full((len(EVIDENCE_FIELDS), len(scores)), np.nan)
    evidence[0] = scores
    return Cases(
        strings([f"case-{number}" for number in range(len(scores))]),
        Categories(("allow",), np.zeros(len(scores), np.int32)),
        evidence,
        {name: Categories.of(list(values)) for name, values in fields.items()},
    )


def scored_history(rng, count, chance_wrong, per_day=1000, **fields):
    """Uniform scores. `chance_wrong` maps the array of them to each case's chance of an error."""
    scores = rng.random(count)
    return History(
        scored_cases(scores, **fields),
        (rng.random(count) >= chance_wrong(scores)).astype(np.int8),
        np.full(count, UNKNOWN, np.int8),
        START_MS + np.arange(count) * DAY_MS // per_day,
        np.full(count, NO_TIME),
    )


def replay_daily(history, params=None, *, held_outcomes=True, steps=None, **settings):
    """With a one-day window and outcomes 23 hours late."""
    return replay(
        history,
        Settings(outcome_window_ms=DAY_MS, **settings),
        params,
        outcome_delay_ms=23 * HOUR_MS,
        held_outcomes=held_outcomes,
        steps=steps,
    )


@cache
def _score_grid():
    return scored_cases((np.arange(4000) + 0.5) / 4000)


def promoted_error_rates(result, chance_wrong):
    """The true error rate of each params that a replay promoted."""
    grid = _score_grid()
    chances = np.broadcast_to(chance_wrong(grid.column("label_score")), len(grid))
    return [
        chances[Gate(Policy.from_json(bytes(record.params))).reasons(grid) == 0].mean()
        for record in result.log
        if isinstance(record, Promotion)
    ]


@cache
def _shared(name):
    return read_history(SHARED_HISTORIES / f"{name}.jsonl.gz")


def replay_after_learning(name, max_risk, seed, steps=None):
    history = _shared(name)
    params = learn_policy(history.take(slice(3000)), RiskTarget(max_risk), seed=seed)
    # The seed of the first params stands in for the start-up time, which seeds re-learning.
    rest = history.take(slice(3000, None))
    shifted = History(
        rest.cases,
        rest.action_was_correct,
        rest.was_acted_on,
        rest.timestamp_ms + seed * DAY_MS,
        rest.outcome_at_ms,
    )
    return replay_daily(shifted, params, steps=steps)
