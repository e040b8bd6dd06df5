"""Histories as people have them: uniform scores, and a known chance of error by score and time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from grounded_decision.gate import Gate
from grounded_decision.learn import Policy, RiskTarget, history_from_columns, learn_policy

DAY_MS = 86_400_000
START_MS = 20_000 * DAY_MS
_SCORES = (np.arange(100_000) + 0.5) / 100_000


def history_of(scores, wrong, fields=(), **columns):
    table = {"label_score": scores, "proposed_action": "allow", "action_was_correct": ~wrong}
    return history_from_columns(table | columns, fields=fields)


def cubic(score):
    return 0.005 + 0.25 * score**3


@dataclass(frozen=True)
class Process:
    chance: Callable = cubic
    cases: int = 20_000
    max_risk: float = 0.05
    # A factor on the chance, by the share of the history gone by. None leaves out the timestamps.
    drift: Callable | None = None
    days: int = 56

    def draw(self, seed):
        rng = np.random.default_rng([seed, 14])
        scores = rng.random(self.cases)
        if self.drift is None:
            return history_of(scores, rng.random(self.cases) < self.chance(scores))
        when = rng.random(self.cases)
        wrong = rng.random(self.cases) < self.chance(scores) * self.drift(when)
        times = START_MS + (when * self.days * DAY_MS).astype(np.int64)
        return replace(history_of(scores, wrong), timestamp_ms=times)

    @cached_property
    def _every_score(self):
        return history_of(_SCORES, _SCORES < 0).cases

    def truth(self, policy):
        """The true error rate at the history's end, and the act rate."""
        acts = Gate(policy).reasons(self._every_score) == 0
        at_end = self.chance(_SCORES) * (self.drift(1.0) if self.drift else 1)
        return at_end[acts].sum() / max(acts.sum(), 1), acts.mean()

    def results(self, runs, prepare=lambda history: history, **options):
        """The share of certificates that are false at the end, and the mean act rate."""
        target = RiskTarget(self.max_risk)
        policies = (
            learn_policy(prepare(self.draw(s)), target, seed=s, **options) for s in range(runs)
        )
        risks, act_rates = np.transpose([self.truth(policy) for policy in policies])
        return (risks > self.max_risk).mean(), act_rates.mean()


def undated(history):
    return replace(history, timestamp_ms=np.full(len(history), np.iinfo(np.int64).min))


def spot_checked(history):
    """With outcomes for a random fifth."""
    blank = np.random.default_rng(0).random(len(history)) > 0.2
    outcomes = np.where(blank, -1, history.action_was_correct).astype(np.int8)
    return replace(history, action_was_correct=outcomes)


def rising_with_the_score(max_risk, cases):
    return Process(lambda score: cubic(score) * max_risk / 0.05, cases, max_risk)


def spread_below_the_top(max_risk, cases):
    """Two thirds of the target at every score, and thirty times it in the top 2%."""
    return Process(lambda score: max_risk * np.where(score > 0.98, 30, 2 / 3), cases, max_risk)


def ending_on_a_weekend(days):
    return Process(drift=lambda when: np.where(when * days % 7 >= 5, 1.75, 0.7), days=days)


def results_in_segments(process, runs, count=10):
    """The share of histories with some segment false at the end, and the mean act rate."""
    part = (np.arange(process.cases) % count).astype(str)
    fields = history_of(np.zeros(len(part)), part == "", part=part, fields=["part"]).cases.fields
    truths = []
    for seed in range(runs):
        history = process.draw(seed)
        history = replace(history, cases=replace(history.cases, fields=fields))
        policy = learn_policy(history, RiskTarget(process.max_risk), seed=seed, segment_by="part")
        truths.append([process.truth(Policy.of(each)) for each in policy.segments.values()])
    risks, act_rates = np.transpose(truths, (2, 0, 1))
    return (risks > process.max_risk).any(axis=1).mean(), act_rates.mean()


STEADY = Process(drift=np.ones_like)
DOUBLES = Process(drift=lambda when: 1 + (when > 0.8))
CLIMBS = Process(drift=lambda when: 0.75 + 0.5 * when)
WEEKENDS = ending_on_a_weekend(56)
PAYMENTS = spread_below_the_top(0.0015, 96_000)
TOP_THOUSANDTH = Process(lambda score: np.where(score > 0.999, 0.8, 0.00005), 100_000, 0.0005)
LOWEST_FIFTIETH = Process(lambda score: np.where(score < 0.02, 0.005, 0.5))
