import numpy as np
import pytest

from grounded_decision.loop.records.counts import DELAY_BINS, delay_bins
from grounded_decision.loop.records.settings import DAY_MS, Settings
from grounded_decision.loop.steer.delays import Delays
from grounded_decision.loop.steer.slices import COLUMNS, DELAYS, Slices
from grounded_decision.loop.steer.terms import Terms
from grounded_decision.policy.target import RiskTarget


def test_delays_are_learned_from_open_slices_while_the_error_rate_changes():
    settings, rng = Settings(outcome_window_ms=60 * DAY_MS), np.random.default_rng(0)
    now_ms, slice_ms = settings.outcome_window_ms, settings.slice_ms
    # Ten times as many errors in the last third, whose long delays cannot show yet.
    times = np.append(rng.uniform(0, now_ms, 50_000), rng.uniform(40 * DAY_MS, now_ms, 150_000))
    delays = rng.uniform(5 * DAY_MS, 45 * DAY_MS, len(times))
    times, delays = (column[times + delays < now_ms].astype(int) for column in (times, delays))
    ends = np.arange(slice_ms, now_ms + slice_ms, slice_ms)
    counts = np.zeros((len(ends), COLUMNS))
    np.add.at(counts[:, DELAYS], (times // slice_ms, delay_bins(delays, now_ms)), 1)

    terms = Terms(settings, RiskTarget(0.05), 0.04, 64)
    learned = Delays.learn(np.zeros(DELAY_BINS), Slices(ends, counts), now_ms, terms)
    ages = (now_ms - ends + slice_ms / 2) / DAY_MS
    assert learned.due() == pytest.approx(np.clip((ages - 5) / 40, 0, 1), abs=0.02)
    assert learned.mean_ms / DAY_MS == pytest.approx(25, abs=0.5)
