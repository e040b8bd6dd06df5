"""Streams that drift, with params learned from before they did. Benchmarks use them too."""

from dataclasses import dataclass, replace
from functools import cache
from unittest.mock import patch

import numpy as np
import polars as pl

from grounded_decision.cases.table import UNKNOWN, History
from grounded_decision.learn import history_from_columns, learn_policy
from grounded_decision.loop.decide.decider import Decider
from grounded_decision.loop.records.settings import DAY_MS, Settings
from grounded_decision.policy.policy import Policy
from grounded_decision.policy.target import RiskTarget
from grounded_decision.replay import replay
from tests.support.control_log import START_MS
from tests.support.episodes import SHARED_HISTORIES

CHARGEBACKS = "log-normal, with a median of 20 days"


@dataclass(frozen=True)
class Stream:
    policy: Policy
    # In time order, with the outcomes that the loop is given.
    history: History
    wrong: np.ndarray
    window_ms: int

    @property
    def target(self):
        return self.policy.target.max_risk

    @property
    def days(self):
        return (self.history.timestamp_ms - START_MS) / DAY_MS

    @property
    def scores(self):
        return self.history.cases.column("label_score")

    def replay(self, held_outcomes=True, steps=None, with_bounds=False, **options):
        settings = Settings(outcome_window_ms=self.window_ms, **options)
        return replay(
            self.history,
            settings,
            self.policy,
            held_outcomes=held_outcomes,
            steps=steps,
            with_bounds=with_bounds,
        )

    def rates(self, acted):
        """The act rate, and the true error rate as a multiple of the target. It is by weight
        wherever the cases have one, whether or not the params know."""
        weights = acted * self.history.cases.weights(next(iter(self.history.cases.numbers), None))
        return acted.mean(), weights @ self.wrong / max(weights.sum(), 1) / self.target

    def replay_with_lax_reviewers(self, steps=None, seed=0, share=0.5):
        """Reviewers call this share of the wrong cases that are held right. Acts tell the truth."""
        history = replace(self.history, action_was_correct=self.history.action_was_correct.copy())
        missed = self.wrong & (np.random.default_rng(seed).random(len(self.wrong)) < share)
        decide, done = Decider.decide, 0

        def decide_and_review(*arguments, **named):
            nonlocal done
            decided = decide(*arguments, **named)
            rows = slice(done, done := done + len(decided.reasons))
            history.action_was_correct[rows] |= missed[rows] & (decided.reasons != 0)
            return decided

        with patch.object(Decider, "decide", decide_and_review):
            return replace(self, history=history).replay(steps=steps)

    def with_outcomes_once_a_day(self):
        midnight = -(-self.history.outcome_at_ms // DAY_MS) * DAY_MS
        return replace(self, history=replace(self.history, outcome_at_ms=midnight))

    def with_a_share_reported(self, share):
        lost = np.random.default_rng(0).random(len(self.wrong)) >= share
        labels = np.where(lost, UNKNOWN, ~self.wrong).astype(np.int8)
        return replace(self, history=replace(self.history, action_was_correct=labels))

    def with_errors_alone(self):
        labels = np.where(self.wrong, 0, UNKNOWN).astype(np.int8)
        return replace(self, history=replace(self.history, action_was_correct=labels))


def usual_chance(scores):
    """6.75% wrong in all, and 5% among the lowest 90% of scores."""
    return 0.005 + 0.25 * scores**3


def scaled(factor):
    return lambda scores, days: usual_chance(scores) * factor(days)


def between(first, last, inside, outside=1):
    return lambda days: np.where((days >= first) & (days < last), inside, outside)


def collapse(first, last):
    """Half of all proposals are wrong, whatever their score."""
    return lambda scores, days: between(first, last, 0.5, usual_chance(scores))(days)


@dataclass(frozen=True)
class Drift:
    """`chance(scores, days)` is that of an error. Delays and the window are in days."""

    days: int
    per_day: int
    chance: object
    delay: float | str
    window: int
    # Every chance is scaled with it, so the cut-offs that are safe stay the same.
    target: float = 0.05

    def policy(self, seed=0):
        """Learned from as many errors as 20,000 cases have at a 5% target."""
        return _learned(self.target, seed)

    def delays(self, rng, count):
        if self.delay is CHARGEBACKS:
            return rng.lognormal(np.log(20), 0.7, count).clip(max=self.window - 1)
        return np.full(count, self.delay)

    def draw(self, seed=0):
        rng = np.random.default_rng([seed, 1])
        days = np.sort(rng.uniform(0, self.days, self.days * self.per_day))
        scores = rng.random(len(days))
        wrong = rng.random(len(days)) < self.chance(scores, days) * self.target / 0.05
        delays_ms = self.delays(rng, len(days)) * DAY_MS
        history = history_of(scores, wrong, START_MS + days * DAY_MS, delays_ms)
        return Stream(self.policy(seed), history, wrong, self.window * DAY_MS)


@cache
def _learned(target, seed):
    rng, scale = np.random.default_rng(seed), target / 0.05
    scores = rng.random(round(20_000 / scale))
    past = history_of(scores, rng.random(len(scores)) < scale * usual_chance(scores))
    return learn_policy(past, RiskTarget(target, 0.95), seed=seed)


DOUBLING = scaled(between(30, np.inf, 2))
DRIFTS = {
    "steady": Drift(180, 1000, scaled(lambda days: 1), 1, 30),
    "weekend": Drift(180, 2000, scaled(lambda days: between(5, 7, 1.3, 0.88)(days % 7)), 1, 30),
    "incident": Drift(60, 5000, scaled(between(2, 5, 5)), 1 / 24, 1),
    "recurrent": Drift(720, 500, scaled(lambda days: between(60, 90, 3)(days % 90)), 20, 30),
    "doubles": Drift(720, 500, scaled(between(60, 720, 2)), CHARGEBACKS, 90),
    "heals": Drift(720, 500, scaled(between(60, 150, 4)), CHARGEBACKS, 90),
}


def real(name, seed=0, graph_evidence=False, weight_by=None):
    """Params from the start of a real history, and outcomes 23 hours late."""
    rows, learned_from, target = _real(name)
    extra = {c: rows[c].to_numpy() for c in rows.columns[3:] if graph_evidence or c == weight_by}
    times, scores, wrong = (rows[column].to_numpy() for column in rows.columns[:3])
    history = history_of(scores, wrong, times, DAY_MS * 23 / 24, weight_by, **extra)
    past, later = slice(learned_from), slice(learned_from, None)
    policy = learn_policy(
        history.take(past), RiskTarget(target, 0.95), seed=seed, weight_by=weight_by
    )
    return Stream(policy, history.take(later), wrong[later], DAY_MS)


@cache
def _real(name):
    if name == "flights":
        rows = pl.read_parquet(SHARED_HISTORIES / "flights.parquet")
        return (
            rows.select(pl.col("scheduled_at").dt.epoch("ms"), "p_late", "was_late", "miles"),
            30_000,
            0.08,
        )
    rows = pl.read_ndjson(SHARED_HISTORIES / f"{name}.jsonl.gz").unnest("evidence")
    time = pl.col("timestamp").str.to_datetime(time_zone="UTC").dt.epoch("ms")
    others = "proposed_action", "n", "degree", "lambda_hat", "p_hat", "support"
    return rows.select(time, "label_score", ~pl.col("action_was_correct"), *others), 3000, 0.05


def history_of(scores, wrong, times_ms=None, delay_ms=0, weight_by=None, **columns):
    table = {"proposed_action": "allow", "label_score": scores, "action_was_correct": ~wrong}
    table |= {"case_id": np.arange(len(scores)), **columns}
    history = history_from_columns(table, fields={"model"} & table.keys(), weight_by=weight_by)
    if times_ms is None:
        return history
    times_ms = times_ms.astype(np.int64)
    return replace(history, timestamp_ms=times_ms, outcome_at_ms=(times_ms + delay_ms).astype(int))
