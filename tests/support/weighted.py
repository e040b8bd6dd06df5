"""Histories of payments with log-normal amounts, whose true rates in money are known exactly."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from grounded_decision.learn import RiskTarget, history_from_columns, learn_policy
from tests.support.ordinary import DAY_MS, START_MS, cubic

_SCORES = (np.arange(20_000) + 0.5) / 20_000
# The logarithm of an amount, in standard deviations, and the share of cases at each.
_LOGS = np.arange(-6, 7, 0.002) + 0.001
_SHARES = np.array(list(map(NormalDist().pdf, _LOGS))) * 0.002


def payments(scores, wrong, amount, fields=(), **columns):
    table = {"label_score": scores, "proposed_action": "allow", "action_was_correct": ~wrong}
    table |= {"amount": amount, **columns}
    return history_from_columns(table, fields=fields, weight_by="amount")


def alike(logs):
    return np.ones_like(logs)


def heavy_ones_err_more(logs):
    """The heaviest hundredth errs ten times as often as the lightest. The mean is about 1."""
    return np.exp(0.5 * np.clip(logs, -2.3, 2.3) - 0.12)


def only_the_heaviest_err(logs):
    return (logs > 1.28) * 1.0


@dataclass(frozen=True)
class Payments:
    """The chance of error is `chance` of the uniform score, times `by_size`."""

    spread: float = 1.0
    by_size: Callable = alike
    chance: Callable = cubic
    cases: int = 30_000
    max_risk: float = 0.05
    # A factor on the size of errors in the last fifth of the history. None leaves out the times.
    growth: float | None = None
    # The same for their number.
    rise: float = 1.0

    def draw(self, seed):
        rng = np.random.default_rng([seed, 15])
        scores, logs, luck, when = (
            rng.random(self.cases),
            rng.normal(size=self.cases),
            *rng.random((2, self.cases)),
        )
        late = when > 0.8
        wrong = luck < self.chance(scores) * self.by_size(logs) * np.where(late, self.rise, 1)
        amount = 40 * np.exp(self.spread * logs) * np.where(wrong & late, self.growth or 1, 1)
        history = payments(scores, wrong, amount)
        times = START_MS + (when * 56 * DAY_MS).astype(np.int64)
        return history if self.growth is None else replace(history, timestamp_ms=times)

    @cached_property
    def _amounts(self):
        return 40 * np.exp(self.spread * _LOGS)

    def truth(self, learned, action="allow"):
        """The true rate in money at the history's end, and the share of cases acted on."""
        if not learned.certified:
            return 0.0, 0.0
        passing, cap = (
            learned.cutoff(action) >= _SCORES,
            learned.weights.cap if learned.weights else np.inf,
        )
        erring = self.chance(_SCORES[passing]).mean() * self.by_size(_LOGS) * self.rise
        right = _SHARES * (1 - erring) * (self._amounts <= cap)
        grown = self._amounts * (self.growth or 1)
        wrong = _SHARES * erring * (grown <= cap)
        lost = (wrong * grown).sum()
        rate = lost / (lost + (right * self._amounts).sum())
        if learned.target.counts_holds:
            rate = lost * passing.mean() / (_SHARES * np.minimum(self._amounts, cap)).sum()
        return rate, passing.mean() * (right + wrong).sum()

    def best_act_rate(self):
        """That of the best cut-off and cap, for one who knows the truth."""
        by_cutoff = self.chance(_SCORES).cumsum() / np.arange(1, len(_SCORES) + 1)
        money = _SHARES * self._amounts
        by_cap = np.maximum((money * self.by_size(_LOGS)).cumsum() / money.cumsum(), 1e-9)
        cutoffs = np.searchsorted(by_cutoff, self.max_risk / by_cap, "right") / len(_SCORES)
        return (cutoffs * _SHARES.cumsum()).max()

    def barely_unsafe(self, cap):
        """With errors that the score cannot see, whose rate under this cap is just too high."""
        money = _SHARES * self._amounts * (self._amounts <= cap)
        level = 1.002 * self.max_risk / np.average(self.by_size(_LOGS), weights=money)
        return replace(self, chance=lambda scores: np.full(len(scores), level))

    def results(self, runs, target=None, weight_by="amount", **options):
        """The share of certificates that are false, and the mean act rate."""
        target = target or RiskTarget(self.max_risk)
        policies = (
            learn_policy(self.draw(s), target, seed=s, weight_by=weight_by, **options)
            for s in range(runs)
        )
        risks, act_rates = np.transpose([self.truth(each.segments[""]) for each in policies])
        return (risks > target.max_risk).mean(), act_rates.mean()


ACTIONS = {
    "allow": Payments(chance=lambda s: cubic(s) / 50, cases=190_000, max_risk=0.001),
    "decline": Payments(chance=lambda s: 0.05 + 0.6 * s**2, cases=10_000, max_risk=0.2),
}


def two_actions(runs, weight_by):
    """By history and action, the true rate and the act rate, under targets of 0.1% and 20%."""
    targets = {action: RiskTarget(own.max_risk) for action, own in ACTIONS.items()}
    truths = []
    for seed in range(runs):
        parts = [own.draw(2 * seed + place) for place, own in enumerate(ACTIONS.values())]
        history = payments(
            np.concatenate([part.cases.column("label_score") for part in parts]),
            np.concatenate([part.action_was_correct == 0 for part in parts]),
            np.concatenate([part.cases.weights("amount") for part in parts]),
            proposed_action=np.repeat(list(ACTIONS), [len(part) for part in parts]),
        )
        policy = learn_policy(history, targets, seed=seed, weight_by=weight_by)
        truths.append([own.truth(policy.segments[a], a) for a, own in ACTIONS.items()])
    return np.array(truths)
