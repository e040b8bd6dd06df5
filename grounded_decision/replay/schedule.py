"""When, in a replay, each case is decided, each outcome arrives and the monitor looks."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from grounded_decision.cases.table import NO_TIME, UNKNOWN, Bools, History, Ints
from grounded_decision.errors import UserError
from grounded_decision.loop.records.ledger import cohort_of
from grounded_decision.loop.records.settings import Settings

_LATEST_MS = 2**43  # the year 2248


@dataclass(frozen=True, slots=True)
class Schedule:
    # In time order.
    history: History
    # The first row of each batch of decisions, and then the number of rows.
    edges: Ints
    # The rows that have an outcome, in order of arrival, and when.
    arrivals: Ints
    arrival_ms: Ints
    late: Bools

    @classmethod
    def of(cls, history: History, settings: Settings, delay_ms: int | None, steps: int) -> Self:
        _check_times(history)
        if (history.timestamp_ms[1:] < history.timestamp_ms[:-1]).any():
            history = history.take(np.argsort(history.timestamp_ms, kind="stable"))
        times, labelled = history.timestamp_ms, history.action_was_correct != UNKNOWN
        if delay_ms is None:
            _require(history, labelled & (history.outcome_at_ms == NO_TIME), _NO_OUTCOME_TIME)
            arrival = np.maximum(history.outcome_at_ms, times)
        else:
            arrival = times + delay_ms
        settles = cohort_of(times, settings.cohort_ms) + settings.outcome_window_ms
        late = labelled & (arrival > settles)
        rows = np.flatnonzero(labelled)
        rows = rows[np.argsort(arrival[rows], kind="stable")]
        return cls(history, _edges(times, steps), rows, arrival[rows], late)


def _edges(times: Ints, steps: int) -> Ints:
    """Batches small both in cases and in time, so that neither a burst nor a lull blurs them."""
    by_count = times[np.linspace(0, len(times), steps * 3 // 4, endpoint=False).astype(np.int64)]
    by_time = np.linspace(times[0], times[-1], steps // 4).astype(np.int64)
    starts = np.searchsorted(times, np.concatenate((by_count, by_time)))
    return np.unique(np.append(starts, len(times)))


_NO_OUTCOME_TIME = (
    "have an outcome but no outcome_at, such as {}. Say how late outcomes come with "
    "--outcome-delay, or name the column with --columns outcome_at=NAME."
)


def _check_times(history: History) -> None:
    if not len(history):
        raise UserError("The history has no cases to replay.")
    times = history.timestamp_ms
    _require(
        history,
        times == NO_TIME,
        "have no timestamp, such as {}, and a replay takes its clock from them. "
        "If the column has another name, give it with --columns timestamp=NAME.",
    )
    _require(
        history,
        (times < 0) | (times > _LATEST_MS),
        "have a timestamp outside the years 1970 to 2247, such as {}.",
    )


def _require(history: History, faulty: Bools, message: str) -> None:
    if faulty.any():
        example = repr(history.cases.case_ids[faulty.argmax()])
        raise UserError(f"{faulty.sum():,} of {len(history):,} cases {message.format(example)}")
