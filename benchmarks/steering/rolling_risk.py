"""The plain alternative: rolling risk control (Feldman et al., arXiv:2205.09095), on a quantile."""

import numpy as np

# How far the quantile falls for each error past the target. One gain serves every stream.
GAIN = 0.0005


def rolling_risk(stream, allowed, steps, gain=GAIN):
    """Which cases it acts on, among those `allowed` by the params. Only acts' outcomes move it."""
    history, acted = stream.history, np.zeros(len(allowed), bool)
    ranked = np.sort(next(iter(stream.policy.segments[""].calibration_scores.values())))
    ranks = ranked.searchsorted(stream.scores) / len(ranked)
    by_arrival = np.argsort(history.outcome_at_ms, kind="stable")
    edges = np.linspace(0, len(acted), steps + 1).astype(int)
    heard = history.outcome_at_ms[by_arrival].searchsorted(history.timestamp_ms[edges[:-1]])
    top = quantile = ranks[allowed].max()
    for start, end, news in zip(edges, edges[1:], np.split(by_arrival, heard), strict=False):
        excess = (stream.wrong[news] - stream.target) @ acted[news]
        # It never closes altogether, since then no outcome could open it again.
        quantile = np.clip(quantile - gain * excess, 0.02, top)
        acted[start:end] = allowed[start:end] & (ranks[start:end] <= quantile)
    return acted
