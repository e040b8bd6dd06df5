"""Steers one segment: its counts in, the rungs to act on out."""

import math
from dataclasses import dataclass, field

import numpy as np

from grounded_decision.cases.table import Floats
from grounded_decision.loop.records.cutoffs import Cutoff
from grounded_decision.loop.steer import budget
from grounded_decision.loop.steer.arrivals import Arrivals
from grounded_decision.loop.steer.budget import Gains
from grounded_decision.loop.steer.delays import Delays
from grounded_decision.loop.steer.evidence import Evidence
from grounded_decision.loop.steer.forecast import Forecast, TrackRecord, forecast
from grounded_decision.loop.steer.rungs import RUNGS
from grounded_decision.loop.steer.sample_age import EpisodeOutcomes
from grounded_decision.loop.steer.slices import ACTS, Slices
from grounded_decision.loop.steer.terms import Terms

PROBE_RATE = 0.02
# Probes halve once they have cost three times this many errors, and fall to an eighth at most.
_PROBE_PATIENCE, _MOST_THINNING = 20, 8


@dataclass(slots=True)
class Remembered:
    """What the next owner needs besides the open slices."""

    evidence: Evidence = field(default_factory=Evidence)
    balance: float = 0.0
    record: Floats | None = None
    probe_losses: float = 0.0
    episode: EpisodeOutcomes = field(default_factory=EpisodeOutcomes)
    batch_every_ms: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Course:
    """The result of one look."""

    heard_through_ms: int
    cutoff: Cutoff
    # In errors of the typical weight.
    balance: float
    most_kept: float
    # The budget would hold more than --max-hold-rate lets it.
    capped: bool
    # The cases that the balance is spread over.
    horizon: float
    delay_ms: float
    gains: Gains
    # By rung, the share of weight that steering can act on.
    shares: Floats
    forecast: Forecast
    evidence: Evidence
    sample_is_stale: bool

    @property
    def is_in_debt(self) -> bool:
        """By more than chance brings about, as is the surplus below."""
        return self.balance < -4 * math.sqrt(self.most_kept)

    @property
    def has_budget_to_spare(self) -> bool:
        return self.balance > math.sqrt(self.most_kept)


class SegmentSteering:
    def __init__(self, remembered: Remembered | None = None) -> None:
        past = remembered or Remembered()
        # Of the settled slices.
        self._evidence, self._balance = past.evidence.with_precision(np.float64), past.balance
        self._record, self._probe_losses = TrackRecord(past.record), past.probe_losses
        self.episode = past.episode
        self._arrivals = Arrivals(past.batch_every_ms)
        self._looked_at_ms = 0

    def remembered(self) -> Remembered:
        # Single precision lets 64 segments fit in one message.
        evidence = self._evidence.with_precision(np.float32)
        record = self._record.latest
        return Remembered(
            evidence,
            self._balance,
            record,
            self._probe_losses,
            self.episode,
            self._arrivals.batch_every_ms,
        )

    def settle(self, slices: Slices, terms: Terms) -> None:
        slices = slices.in_units_of(terms.typical)
        if slices.counts[:, ACTS].any() and self._evidence.is_deaf(slices):
            # No outcome was due, so only the traffic is remembered.
            none_due, end_ms = np.zeros(len(slices)), int(slices.end_ms[-1])
            self._evidence, _ = self._evidence.extended(slices, none_due, end_ms, terms)
            return
        self._evidence, seen = self._evidence.settled(slices, terms)
        self._balance = budget.balance_after(self._balance, slices, 0.0, self._evidence, terms)
        self._record.settle(slices, seen)
        self.episode = self.episode.extended(slices, seen, terms)

    def look(self, slices: Slices, now_ms: int, terms: Terms) -> Course:
        """`slices` are the open ones, with every outcome that had been reported by `now_ms`."""
        settled, settings = self._evidence, terms.settings
        slices = slices.in_units_of(terms.typical)
        known_delays = settled.delays if settled.delays.any() else None
        delays = Delays.learn(known_delays, slices, now_ms, terms)
        due, delay_ms = delays.due(), delays.mean_ms
        evidence, seen = settled.extended(slices, due, now_ms, terms)

        since_ms, self._looked_at_ms = self._looked_at_ms or now_ms, now_ms
        elapsed_ms = min(max(now_ms - since_ms, 0), settings.outcome_window_ms)
        fell_due = (due - delays.due(elapsed_ms)) * settled.acts_heard(terms)
        arrivals = self._arrivals.add(slices, fell_due, seen.steps[-1], elapsed_ms, terms)
        record, batch_ms = self._record.scored(slices, seen), self._arrivals.batch_every_ms
        said = forecast(evidence, arrivals, record, delay_ms, batch_ms, terms)

        to_come = slices.counts[:, ACTS] @ said.rates * (1 - due)
        balance = budget.balance_after(self._balance, slices, to_come, evidence, terms)
        if settled.is_deaf(slices):
            # Silence earns nothing, and spends nothing.
            balance = min(self._balance, 0)
        # Repaying faster than outcomes come back would overshoot.
        in_flight = evidence.usual.cases_per_ms * delay_ms
        horizon = max(budget.period_cases(evidence, terms), 4 * in_flight)

        beyond = settings.steer == "both" and balance > 0
        in_reach = np.arange(RUNGS) < (RUNGS if beyond else terms.ceiling)
        shares = evidence.usual.shares * in_reach
        gains = Gains.of(said.rates, shares, terms)
        rungs = gains.affordable(balance / horizon)
        is_failing = not gains.fastest_repaying
        if said.hope is not None:
            is_failing &= bool(said.hope @ shares > 2 * terms.target.max_risk * shares.sum())
            # Acting is the quickest way to learn that trouble is over, and soon shows if it is not.
            hoped_safe = Gains.of(said.hope, shares, terms).fastest_repaying
            rungs = max(rungs, min(hoped_safe, terms.ceiling))
        least = _least_rungs(evidence, terms)

        probe_rate = self._probe_rate(evidence, gains if is_failing else None, elapsed_ms)
        heard = max(probe_rate, evidence.holds_heard)
        acted = np.arange(RUNGS) < max(rungs, least)
        self._record.note(said, shares * np.where(acted, 1, heard), now_ms, settings.slice_ms)
        return Course(
            heard_through_ms=now_ms,
            cutoff=Cutoff(max(rungs, least), beyond, probe_rate),
            balance=balance,
            most_kept=budget.most_kept(evidence, terms),
            capped=least > rungs,
            horizon=horizon,
            delay_ms=delay_ms,
            gains=gains,
            shares=shares,
            forecast=said,
            evidence=evidence,
            sample_is_stale=self.episode.extended(slices, seen, terms).differs_from(said, terms),
        )

    def _probe_rate(self, evidence: Evidence, failing: Gains | None, elapsed_ms: int) -> float:
        """Where held cases get no outcomes, only acting on a few can tell when they are safe."""
        if failing is None:
            self._probe_losses = 0.0
        else:
            probes = PROBE_RATE * evidence.usual.cases_per_ms * elapsed_ms
            self._probe_losses += probes * max(-float(failing.by_rungs[-1]), 0)
        if evidence.holds_heard > 5 * PROBE_RATE:
            return 0.0
        thinning = math.sqrt(1 + self._probe_losses / _PROBE_PATIENCE)
        return round(PROBE_RATE / min(thinning, _MOST_THINNING), 4)


def _least_rungs(evidence: Evidence, terms: Terms) -> int:
    """The fewest that keep all holds within the reviewers' capacity."""
    if (most_held := terms.settings.max_hold_rate) is None:
        return 0
    acted = np.append(0, evidence.latest.case_shares).cumsum()
    return min(int(acted.searchsorted(1 - most_held)), terms.ceiling)
