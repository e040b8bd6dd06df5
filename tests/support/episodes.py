"""Histories whose true error rates are known, and whole runs of the loop on them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np

from grounded_decision.cases.schema import EVIDENCE_FIELDS
from grounded_decision.cases.table import NO_TIME, UNKNOWN, Cases, Categories, History, strings
from grounded_decision.gate import Gate
from grounded_decision.history import read_history
from grounded_decision.learn.segments import learn_policy
from grounded_decision.loop.records.control import AttemptStarted, Promotion
from grounded_decision.loop.records.counts import Kind, Label
from grounded_decision.loop.records.settings import DAY_MS, HOUR_MS, Settings
from grounded_decision.loop.records.settled import Settled
from grounded_decision.policy.policy import ACTION, Policy
from grounded_decision.policy.target import RiskTarget
from grounded_decision.replay import replay
from tests.support.control_log import START_MS, policy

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


def settled(history, cohort, activation, segment=0, kind=Kind.HELD):
    cases = history.cases
    return Settled.of(
        list(map(str.encode, cases.case_ids)),
        {name: cases.categories(name).tolist() for name in (ACTION, *cases.fields)},
        evidence=cases.evidence.T,
        decided_at=history.timestamp_ms,
        label=np.array([Label.WRONG, Label.RIGHT, Label.MISSING])[history.action_was_correct],
        cohort=cohort,
        activation=activation,
        segment=segment,
        kind=kind,
    )


def replay_daily(history, params=None, *, held_outcomes=True, steps=None, steer="off", **settings):
    """With a one-day window and outcomes 23 hours late, and by default no steering."""
    return replay(
        history,
        Settings(outcome_window_ms=DAY_MS, steer=steer, **settings),
        params,
        outcome_delay_ms=23 * HOUR_MS,
        held_outcomes=held_outcomes,
        steps=steps,
    )


@cache
def _score_grid():
    return scored_cases((np.arange(4000) + 0.5) / 4000)


@dataclass(frozen=True)
class World:
    """An unchanging process, and the options under which re-learning meets it."""

    chance_wrong: Callable
    # Where the first params stop acting. None is a cold start.
    acts_below: float | None = None
    options: dict = field(default_factory=dict)

    def episodes(self, seed, cases):
        """For each episode that made an attempt, the true error rates of what it promoted."""
        history = scored_history(np.random.default_rng(seed), cases, self.chance_wrong)
        first = None if self.acts_below is None else policy(acts_below=self.acts_below)
        log = replay_daily(history, first, max_risk=0.05, steps=cases // 400, **self.options).log
        rates = {record.episode: [] for record in log if isinstance(record, AttemptStarted)}
        grid = _score_grid()
        chances = np.broadcast_to(self.chance_wrong(grid.column("label_score")), len(grid))
        for record in log:
            if isinstance(record, Promotion):
                acted = Gate(Policy.from_json(bytes(record.params))).reasons(grid) == 0
                rates[record.episode].append(chances[acted].mean())
        return list(rates.values())


def _sloped(scores):
    """Acting up to a score of 0.6 errs at exactly 5%."""
    return 0.005 + 0.15 * scores


def _bad_beyond_half(scores):
    return np.where(scores > 0.5, 0.3, 0.02)


_WIDENING = {"held_outcomes": False, "relearn_every_ms": 4 * DAY_MS}
WORLDS = {
    "Cold start, some settings safe": World(_sloped),
    "Cold start, nothing safe: 5.01% at any score": World(lambda scores: 0.0501),
    "After an alarm, some settings safe": World(lambda scores: _sloped(scores) + scores**8, 0.99),
    "After an alarm, nothing safe": World(lambda scores: 0.0501 + scores**8, 0.99),
    "Only acts get outcomes, alarm with --on-alarm continue": World(
        lambda scores: _sloped(scores) + scores**8,
        0.99,
        {"held_outcomes": False, "on_alarm": "continue"},
    ),
    "Only acts get outcomes, scheduled; held cases 30% wrong": World(
        _bad_beyond_half, 0.5, _WIDENING
    ),
    "The same, with --missing-at-random": World(
        _bad_beyond_half, 0.5, _WIDENING | {"missing_at_random": True}
    ),
}


@cache
def _shared(name):
    return read_history(SHARED_HISTORIES / f"{name}.jsonl.gz")


def replay_after_learning(name, max_risk, seed, steps=None):
    history = _shared(name)
    params = learn_policy(history.take(slice(3000)), RiskTarget(max_risk), seed=seed)
    rest = history.take(slice(3000, None))
    # The time at which an episode opens seeds its attempts, so each seed starts on its own day.
    rest = replace(rest, timestamp_ms=rest.timestamp_ms + seed * DAY_MS)
    return replay_daily(rest, params, steps=steps)
