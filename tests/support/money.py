"""Payments with amounts and two actions, for the whole loop. Benchmarks use them too."""

from dataclasses import dataclass

import numpy as np

from grounded_decision.learn import RiskTarget, learn_policy
from grounded_decision.loop.records.counts import Kind, Label
from grounded_decision.loop.records.settings import DAY_MS, YEAR_MS
from tests.support.control_log import START_MS, weighted
from tests.support.drift import Stream, history_of, usual_chance
from tests.support.streams import TARGET, Watched, counts


def amounts(rng, count, sigma=1.0):
    return rng.lognormal(np.log(40), sigma, count).round(2)


@dataclass(frozen=True)
class GrowingFraud:
    """From the day `grows_on`, wrong payments are `size` times as large, and no more common."""

    size: float = 3
    days: int = 360
    per_day: int = 1000
    grows_on: int = 30
    delay: float = 5
    window: int = 30
    target: float = 0.05
    sigma: float = 1.0

    def draw(self, seed=0, weight_by="amount"):
        rng = np.random.default_rng([seed, 2])
        past = self._payments(rng, np.zeros(round(1500 / self.target)))[0]
        policy = learn_policy(past, RiskTarget(self.target), seed=seed, weight_by=weight_by)
        days = np.sort(rng.uniform(0, self.days, self.days * self.per_day))
        return Stream(policy, *self._payments(rng, days), self.window * DAY_MS)

    def _payments(self, rng, days):
        scores = rng.random(len(days))
        wrong = rng.random(len(days)) < usual_chance(scores) * self.target / 0.05
        sizes = np.where(wrong & (days >= self.grows_on), self.size, 1)
        amount = (amounts(rng, len(days), self.sigma) * sizes).round(2)
        times = START_MS + days * DAY_MS
        return history_of(scores, wrong, times, self.delay * DAY_MS, "amount", amount=amount), wrong


BY_ACTION = {"allow": RiskTarget(0.001), "decline": RiskTarget(0.2)}


def two_actions(rng, days, worse=1.0):
    """A twentieth are declines, 27% of them wrong. 0.135% of the allowed payments are."""
    scores, declined = rng.random(len(days)), rng.random(len(days)) < 0.05
    wrong = rng.random(len(days)) < usual_chance(scores) * np.where(declined, 4, 0.02 * worse)
    columns = {
        "proposed_action": np.where(declined, "decline", "allow"),
        "amount": amounts(rng, len(days)),
    }
    return history_of(scores, wrong, START_MS + days * DAY_MS, 2 * DAY_MS, "amount", **columns)


def weighted_year_alarms(rng, per_day, sigma, tilt, rate=TARGET):
    """Whether a year alarms whose rate by weight is `rate`. Errors go as weight to the `tilt`."""
    sizes = np.exp(sigma * np.linspace(-3, 3, 25))
    shares = np.exp(-(np.linspace(-3, 3, 25) ** 2) / 2)
    chance = sizes**tilt * rate * (shares @ sizes) / (shares @ sizes ** (1 + tilt))
    assert chance.max() <= 1
    params = weighted(cap=sizes[-1], typical=shares @ sizes**2 / (shares @ sizes))
    watched = Watched(params, outcome_window_ms=60 * DAY_MS)
    cohort_ms = watched.settings.cohort_ms
    mean = per_day * cohort_ms / DAY_MS * shares / shares.sum()
    cases = rng.poisson(mean, (YEAR_MS // cohort_ms, len(sizes)))
    wrong = rng.binomial(cases, chance)
    rows = counts(watched.cohorts(len(cases)), watched.control.activation)
    parts = np.rint(sizes * float(watched.control.scale_of("").parts_per_unit))
    for label, by_size in ((Label.RIGHT, cases - wrong), (Label.WRONG, wrong)):
        rows["cases"][:, Kind.ACTED, label] = by_size.sum(axis=1)
        rows["weights"][:, Kind.ACTED, label] = by_size @ parts
    watched.monitor.update(0, rows)
    return bool(watched.monitor.step(watched.control, watched.log.now_ms))
