"""Finite populations with a known chance of error for each case, so that true rates are exact."""

from dataclasses import dataclass, replace

import numpy as np

from grounded_decision.cases.table import Categories, History
from grounded_decision.gate import Gate
from grounded_decision.learn import history_from_columns


@dataclass(frozen=True)
class Population:
    members: History
    chance_wrong: np.ndarray

    @classmethod
    def of(cls, chance_wrong, fields=(), **columns):
        table = {"proposed_action": "allow", "action_was_correct": chance_wrong < 0.5, **columns}
        return cls(history_from_columns(table, fields=fields), chance_wrong)

    def draw(self, rng, count, ring_size=1):
        """A history of independent rings, whose cases share their evidence and one outcome."""
        rings = count // ring_size
        rows = rng.integers(len(self.members), size=rings)
        correct = (rng.random(rings) >= self.chance_wrong[rows]).astype(np.int8)
        history = replace(self.members.take(rows), action_was_correct=correct)
        if ring_size == 1:
            return history
        ring = Categories.of([f"ring-{number}" for number in range(rings)])
        history = replace(history, cases=replace(history.cases, fields={"ring": ring}))
        return history.take(rng.permutation(np.repeat(np.arange(rings), ring_size)))

    def truth(self, policy, among=slice(None)):
        """The policy's true risk and act rate."""
        return self.truth_of(Gate(policy).reasons(self.members.cases) == 0, policy.target, among)

    def truth_of(self, acts, target, among=slice(None)):
        acts, chance = acts[among], self.chance_wrong[among]
        trials = len(acts) if target.counts_holds else max(acts.sum(), 1)
        return chance[acts].sum() / trials, acts.mean()

    def best_act_rate(self, max_risk):
        """That of the best cut-off on the score, for one who knows the truth."""
        chance = self.chance_wrong[np.argsort(self.members.cases.column("label_score"))]
        sizes = np.arange(1, len(chance) + 1)
        return sizes[chance.cumsum() / sizes <= max_risk].max(initial=0) / len(chance)


def logistic(log_odds):
    return 1 / (1 + np.exp(-log_odds))


def score_only(centre, spread, floor=0.0, size=100_000):
    """The log odds of error are normal, and the score is that chance. `floor` it cannot see."""
    score = logistic(np.random.default_rng(0).normal(centre, spread, size))
    return Population.of(floor + (1 - floor) * score, label_score=score)


def with_graph(chance_wrong=None, size=3_000):
    """Two actions and all inputs, each telling something, unless `chance_wrong` is one number."""
    rng = np.random.default_rng(0)
    doubt, weakness, dissent = rng.normal(size=(3, size))
    chance = logistic(-3 + doubt + 0.5 * weakness + 0.5 * dissent)
    return Population.of(
        chance if chance_wrong is None else np.full(size, chance_wrong),
        proposed_action=rng.choice(["allow", "block"], size, p=[0.8, 0.2]),
        label_score=logistic(doubt - 2),
        n=rng.integers(2, 200, size),
        degree=np.exp(2 - 0.7 * weakness),
        lambda_hat=rng.uniform(0.4, 1, size),
        p_hat=rng.random(size),
        p_threshold=np.full(size, 0.3),
        support=logistic(1.8 - dissent),
    )


def with_bad_segment(size=4_000):
    """4% wrong overall, and 20% in the twentieth of cases whose country is "small"."""
    small = np.arange(size) % 20 == 0
    country = np.where(small, "small", np.array(["a", "b", "c"])[np.arange(size) % 3])
    score = np.random.default_rng(0).random(size)
    chance = 2 * score * np.where(small, 0.2 / score[small].mean() / 2, 0.03 / 0.95)
    return Population.of(chance, fields=["country"], label_score=score, country=country)


def most_misses_expected(runs, level):
    """A count of misses that a valid method exceeds in under one suite of runs in a thousand."""
    return int(runs * level + 3.3 * (runs * level * (1 - level)) ** 0.5)
