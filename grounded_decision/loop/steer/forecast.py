"""Each rung's error rate for the cases about to be decided.

The longest memory gives a first forecast. Each shorter one then proposes a correction, which is
taken as far as chance cannot explain it, and as far as that memory's earlier corrections came true
by the time that their cases were decided. So a storm that is over before its errors come is soon
not chased, while a change larger than any before it is believed at once.
"""

from dataclasses import dataclass

import numpy as np

from grounded_decision.cases.table import Floats
from grounded_decision.loop.steer import shape
from grounded_decision.loop.steer.evidence import Evidence, Observed
from grounded_decision.loop.steer.fading import fade
from grounded_decision.loop.steer.rungs import RUNGS
from grounded_decision.loop.steer.slices import Slices
from grounded_decision.loop.steer.terms import MEMORIES, Terms

# One from each memory after the longest, and one from the outcomes that have only just come.
CORRECTIONS = MEMORIES
# The log likelihood ratio at which half of a correction is taken. The last is tried most often.
_DOUBT = (3.0,) * (CORRECTIONS - 1) + (6.0,)


@dataclass(frozen=True, slots=True)
class Forecast:
    rates: Floats
    # By rung, of the errors that come in time: before each correction, and after the last.
    stages: Floats
    # By rung, as each was proposed.
    corrections: Floats
    # The forecast scaled to the freshest outcomes, however few. None in a sudden rise.
    hope: Floats | None


def forecast(
    evidence: Evidence,
    arrivals: Floats,
    record: Floats,
    delay_ms: float,
    batch_ms: int,
    terms: Terms,
) -> Forecast:
    """`arrivals` is as a row of `evidence.by_rung`, and `record` is from `TrackRecord.scored`."""
    memories = np.vstack((evidence.by_rung, arrivals))
    errors, outcomes = memories[:, :RUNGS], memories[:, RUNGS:]
    shares = evidence.usual.shares
    rates = shape.long_run(errors[0], outcomes[0], shares, terms)
    fits = shape.refitted(rates, errors[1:], outcomes[1:], shares)
    shares = shares / (shares.sum() + 1e-12)
    # A correction starts with the credit of having been right for a quarter of its own memory.
    lasting = evidence.usual.cases_per_ms * np.maximum(terms.memory_ms, delay_ms)
    credits = (np.maximum(terms.memory_cases, lasting)[[*range(1, MEMORIES), -1]] / 4).tolist()
    # Within a few batches, when errors come says more of the feed than of their rate.
    spans = np.maximum(terms.memory_cases, evidence.usual.cases_per_ms * terms.memory_ms)
    is_blurred = spans < 2 * batch_ms * evidence.usual.cases_per_ms
    is_blurred = np.append(is_blurred, batch_ms > terms.settings.watermark_interval_ms)
    came_true, proposed = record.reshape(2, -1).tolist()

    stages, corrections, size = [rates], [], 0.0
    for index, fit in enumerate(fits):
        change = fit - rates
        support = errors[index + 1] @ np.log(fit / rates) - outcomes[index + 1] @ change
        support = max(float(support), 0.0) ** 3
        weight = 0.0 if is_blurred[index + 1] else support / (support + _DOUBT[index] ** 3)
        size = weight * float(change @ shares)
        if index == CORRECTIONS - 1 and size < 0:
            # Outcomes that fail to arrive may only be late.
            weight = size = 0.0
        credit = credits[index] * size**2 + 1e-18
        trust = min(max((came_true[index] + credit) / (proposed[index] + credit), 0.0), 1.0)
        corrections.append(weight * change)
        stages.append(rates := rates + trust * corrections[-1])

    late, hope = evidence.late_factor(terms), None
    enough = np.flatnonzero(
        ((outcomes.sum(axis=1) * terms.target.max_risk >= 0.5) & ~is_blurred)[:-1]
    )
    if len(enough) and size < terms.target.max_risk / 10:
        hope = late * rates * (errors[enough[-1]].sum() + 0.25) / (outcomes[enough[-1]] @ rates)
    return Forecast(np.minimum(late * rates, 1), np.array(stages), np.array(corrections), hope)


class TrackRecord:
    """Compares each correction with the outcomes of the cases that were decided after it."""

    def __init__(self, sums: Floats | None = None) -> None:
        # For each correction, Σ proposed · needed; and then for each, Σ proposed².
        self.latest = self._settled = np.zeros(2 * CORRECTIONS) if sums is None else sums
        # A row for each slice that had a look: the rate before each correction, then each of them.
        self._said = np.zeros((1, 2 * CORRECTIONS))
        self._said_at_ms = np.zeros(1, np.int64)

    def note(self, said: Forecast, heard: Floats, now_ms: int, slice_ms: int) -> None:
        """`heard` is, by rung, the share of cases that will get an outcome."""
        # A later look may have seen the slice's own outcomes.
        if self._said_at_ms[-1] // slice_ms < now_ms // slice_ms:
            row = np.vstack((said.stages[:-1], said.corrections)) @ (heard / (heard.sum() + 1e-12))
            self._said = np.vstack((self._said, row))
            self._said_at_ms = np.append(self._said_at_ms, now_ms)

    def scored(self, slices: Slices, seen: Observed) -> Floats:
        rows = self._said_at_ms.searchsorted(slices.end_ms) - 1
        before, proposed = self._said[rows, :CORRECTIONS], self._said[rows, CORRECTIONS:]
        outcomes = seen.outcomes.sum(axis=1, keepdims=True)
        needed = seen.errors.sum(axis=1, keepdims=True) / (outcomes + 1e-9) - before
        weighted = proposed * seen.matured[:, None] * (outcomes > 0)
        products = np.hstack((weighted * needed, weighted * proposed))
        self.latest = fade(self._settled, products, seen.steps[0])
        return self.latest

    def settle(self, slices: Slices, seen: Observed) -> None:
        latest = self.latest
        self._settled, self.latest = self.scored(slices, seen), latest
        needed = self._said_at_ms.searchsorted(slices.end_ms[-1]) - 1
        self._said, self._said_at_ms = self._said[needed:], self._said_at_ms[needed:]
