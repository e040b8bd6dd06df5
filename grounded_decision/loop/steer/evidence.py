"""All that steering remembers of a segment's past, in sums of a fixed size."""

from dataclasses import dataclass, field, fields, replace
from typing import Self

import numpy as np

from grounded_decision.cases.table import Floats
from grounded_decision.loop.records.counts import DELAY_BINS
from grounded_decision.loop.steer import slices as column
from grounded_decision.loop.steer.fading import fade
from grounded_decision.loop.steer.reviews import are_credible
from grounded_decision.loop.steer.rungs import RUNGS
from grounded_decision.loop.steer.slices import Slices
from grounded_decision.loop.steer.terms import MEMORIES, Terms

# The columns of `traffic`: cases by rung, and then these. A hold is due as its errors would be.
_CASES, _TIME_MS, _HOLDS_DUE, _HOLDS_RIGHT, _HOLDS_WRONG = range(RUNGS, RUNGS + 5)
_OTHERS_DUE, _OTHERS_RIGHT, _HEADS = range(RUNGS + 5, RUNGS + 8)
_TRAFFIC_COLUMNS = _HEADS + RUNGS + 1


@dataclass(frozen=True, slots=True)
class Traffic:
    """What cases have been like, over a quarter of a period or over the last slice."""

    sums: Floats

    @property
    def shares(self) -> Floats:
        """Of all weight, that on each rung. The rest is held by the params."""
        shares: Floats = self.sums[:RUNGS] / (self.sums[_CASES] + 1e-12)
        return shares

    @property
    def case_shares(self) -> Floats:
        """The same by the number of cases, which is what reviewers and act rates go by."""
        shares: Floats = self.sums[_HEADS:-1] / (self.sums[_HEADS:].sum() + 1e-12)
        return shares

    @property
    def cases_per_ms(self) -> float:
        return float(self.sums[_CASES] / (self.sums[_TIME_MS] + 1e-12))

    @property
    def holds_heard(self) -> float:
        """The share of steering's holds that get an outcome. Errors alone say nothing of a rate."""
        due, right, wrong = self.sums[_HOLDS_DUE : _HOLDS_WRONG + 1].tolist()
        return min((right + wrong) / (due + 1e-9), 1.0) if right > wrong / 4 else 0.0

    @property
    def all_holds_right(self) -> float:
        """The share of all held cases that are reported right, which re-learning needs."""
        right = self.sums[_HOLDS_RIGHT] + self.sums[_OTHERS_RIGHT]
        return float(right / (self.sums[_HOLDS_DUE] + self.sums[_OTHERS_DUE] + 1))


@dataclass(frozen=True, slots=True)
class Observed:
    """What each of some slices shows."""

    # By rung. `outcomes` are the cases whose error, if they have one, should have come by now.
    errors: Floats
    outcomes: Floats
    # The slice's cases on any rung, as far as their outcomes are due, heard of or not.
    matured: Floats
    # How far it moves each memory on.
    steps: Floats


@dataclass(frozen=True, slots=True)
class Evidence:
    # The end of the last slice in these sums, or 0.
    through_ms: int = 0
    # For each memory, errors by rung and then outcomes by rung.
    by_rung: Floats = field(default_factory=lambda: np.zeros((MEMORIES, 2 * RUNGS)))
    traffic: Floats = field(default_factory=lambda: np.zeros((2, _TRAFFIC_COLUMNS)))
    # Over two periods, for `are_credible`.
    compared: Floats = field(default_factory=lambda: np.zeros(4 * RUNGS))
    # From settled slices alone: errors by delay, and acts, right, missing, wrong and late.
    delays: Floats = field(default_factory=lambda: np.zeros(DELAY_BINS))
    labels: Floats = field(default_factory=lambda: np.zeros(5))

    @property
    def usual(self) -> Traffic:
        return Traffic(self.traffic[0])

    @property
    def latest(self) -> Traffic:
        return Traffic(self.traffic[1])

    @property
    def outcomes(self) -> float:
        """How many the longest memory holds."""
        return float(self.by_rung[0, RUNGS:].sum())

    @property
    def doubts_holds(self) -> bool:
        return not are_credible(self.compared)

    @property
    def holds_heard(self) -> float:
        """The share of steering's holds that get an outcome which can be believed."""
        return 0.0 if self.doubts_holds else self.usual.holds_heard

    def acts_heard(self, terms: Terms) -> float:
        """The share of acts whose outcome comes in time, which stand for those with none."""
        acts, right, missing, wrong, _ = self.labels.tolist()
        errors_alone = right <= wrong / 2 and not terms.some_silent
        return 1.0 if errors_alone else max(1 - missing / (acts + 1e-9), 0.01)

    def is_deaf(self, slices: Slices) -> bool:
        """No outcome of an act is remembered or in these slices. Even where silence means
        correct, only an error now and then shows that errors would be reported."""
        _, right, _, wrong, late = self.labels.tolist()
        return right + wrong + late < 0.01 and not slices.acts_heard

    def late_factor(self, terms: Terms) -> float:
        """By how much errors that come after the window raise the rate that the others show."""
        *_, wrong, late = self.labels.tolist()
        return max(self.acts_heard(terms) * float(1 + late / (wrong + 10)), 1.0)

    def errors_per_report(self, terms: Terms) -> float:
        """How many errors each reported one stands for. Late ones are charged when they come."""
        *_, wrong, late = self.labels.tolist()
        return max(1 / self.acts_heard(terms) - float(late / (wrong + 1)), 1.0)

    def extended(
        self, slices: Slices, due: Floats, now_ms: int, terms: Terms
    ) -> tuple[Self, Observed]:
        """With later slices, of whose errors the shares `due` should have been reported."""
        counts = slices.counts
        acts, holds = counts[:, column.ACTS], counts[:, column.HOLDS]
        held, others = holds.sum(axis=1), counts[:, column.OTHER_HOLDS]
        right, wrong = counts[:, column.HOLDS_RIGHT], counts[:, column.HOLD_ERRORS].sum(axis=1)
        steered = acts.sum(axis=1) + held
        span_ms = self._spans(slices, now_ms, terms)

        extras = [steered + others, span_ms, held * due, right, wrong, others * due]
        extras += [counts[:, column.OTHERS_RIGHT], counts[:, column.HEADS]]
        rows = np.column_stack((acts + holds, *extras))
        # Before steering began, as in a cold start, cases had no rung whatever their score.
        rows *= (steered.cumsum() + self.traffic[0, :RUNGS].sum() > 0)[:, None]
        spans = np.array([[terms.settings.budget_period_ms / 4], [terms.settings.slice_ms]])
        steps = np.minimum((steered + others) / (40 * terms.cases_per_error), span_ms / spans)
        traffic = fade(self.traffic, rows, steps)

        errors = counts[:, column.ACT_ERRORS]
        outcomes = acts * (due * self.acts_heard(terms))[:, None]
        heard = Traffic(traffic[0]).holds_heard
        # Reviews may come sooner than the errors of acts do, or a review's "wrong" may.
        reviewed = np.maximum((right + wrong) / np.maximum(held, 1), due * heard) * (heard > 0)
        of_holds = counts[:, column.HOLD_ERRORS], holds * reviewed[:, None]
        rows = np.hstack((errors, outcomes, *of_holds)) / terms.settings.cluster_size
        compared = fade(self.compared, rows, steps[0] / 8)
        if heard and are_credible(compared):
            errors, outcomes = errors + of_holds[0], outcomes + of_holds[1]
        size = outcomes.sum(axis=1) + 1e-9
        matured = np.maximum(steered * due, size)
        cases = terms.memory_cases[:, None]
        matured_ms = span_ms * np.minimum(matured / np.maximum(steered, 1), 1)
        steps = np.minimum(matured / cases, matured_ms / terms.memory_ms[:, None])
        # Heavy traffic would make a slight error in timing look like proof of a change. The
        # longest memory proves nothing, and needs all that there is for the shape.
        weights = np.minimum(2 * steps * cases / size, 1)
        weights[0] = 1
        rows = np.hstack((errors, outcomes)) / terms.settings.cluster_size
        by_rung = fade(self.by_rung, rows, steps, weights)
        evidence = replace(
            self, through_ms=now_ms, by_rung=by_rung, traffic=traffic, compared=compared
        )
        return evidence, Observed(errors, outcomes, matured, steps)

    def settled(self, slices: Slices, terms: Terms) -> tuple[Self, Observed]:
        counts = slices.counts
        labels = np.column_stack(
            (
                counts[:, column.ACTS].sum(axis=1),
                counts[:, column.ACTS_RIGHT],
                counts[:, column.ACTS_MISSING],
                counts[:, column.ACT_ERRORS].sum(axis=1),
                counts[:, column.LATE_ERRORS],
            )
        )
        end_ms = int(slices.end_ms[-1])
        # By acts, so that a long hold forgets nothing of how their outcomes come.
        steps = np.minimum(
            labels[:, 0] / terms.memory_cases[1],
            self._spans(slices, end_ms, terms) / terms.settings.budget_period_ms,
        )
        return replace(
            self,
            delays=fade(self.delays, counts[:, column.DELAYS], steps),
            labels=fade(self.labels, labels, steps),
        ).extended(slices, np.ones(len(slices)), end_ms, terms)

    def as_first_guess(self, terms: Terms) -> "Evidence":
        """For a new segment cut from these cases: so light that its own soon outweigh it."""
        most = terms.memory_cases[-3]
        by_rung = self.by_rung / np.maximum(self.by_rung[:, RUNGS:].sum(1, keepdims=True) / most, 1)
        traffic = self.traffic / np.maximum(self.traffic[:, _CASES, None] / most, 1)
        return Evidence(by_rung=by_rung, traffic=traffic, delays=self.delays, labels=self.labels)

    def with_precision(self, dtype: type) -> Self:
        arrays = (each.name for each in fields(self) if each.name != "through_ms")
        return replace(self, **{name: getattr(self, name).astype(dtype) for name in arrays})

    def _spans(self, slices: Slices, now_ms: int, terms: Terms) -> Floats:
        """The time that each slice stands for, which takes in any lull before it."""
        slice_ms = terms.settings.slice_ms
        is_current = (slices.end_ms - slice_ms < now_ms) & (now_ms < slices.end_ms)
        ends = np.where(is_current, now_ms, slices.end_ms)
        starts = np.append(self.through_ms or slices.end_ms[:1] - slice_ms, ends[:-1])
        spans: Floats = np.maximum(ends - starts, 1.0)
        return spans
