"""Payments, and the model that proposes to allow or block each."""

import numpy as np

from grounded_decision.cases.schema import EVIDENCE_FIELDS
from grounded_decision.cases.table import NO_TIME, Cases, Categories, Floats, History, Ints
from grounded_decision.errors import UserError
from grounded_decision.simulate.accounts import COUNTRIES, NO_RING, Accounts, accounts

MAX_CASES = 20_000_000

_START_MS = 1_577_836_800_000  # 2020-01-01
_MEAN_GAP_MS = 60_000
_FRAUD_SHARE_IN_RING = 0.92
_FRAUD_SHARE_OTHERWISE = 0.003
# The model takes a neighbourhood that is denser than this for a ring.
_RING_DENSITY = 0.5
# After the drift, this share of payments is fraud from reputable accounts that were taken over.
_TAKEOVER_SHARE = 0.24
# Amounts are log-normal. The spread is the standard deviation of their logarithm.
_MEDIAN_AMOUNT, _AMOUNT_SPREAD = 40.0, 1.0
_LARGEST_FRAUD_SIZE = 1_000


def simulate(
    cases: int, *, seed: int = 0, drift_at: float | None = None, fraud_size: float | None = None
) -> History:
    """Independent payments, about one a minute, with the fields `amount`, `country` and `ring`.

    After the share `drift_at` of them, rings start to use accounts that they have taken over.
    The graph shows nothing and the model still allows those payments, only with less confidence
    than usual, so old params act on them and stricter ones need not.

    With `fraud_size` the drift is another: fraud is as common as before, and that many times as
    large.
    """
    if not 1 <= cases <= MAX_CASES:
        raise UserError(f"The number of cases must be from 1 to {MAX_CASES:,}, not {cases:,}.")
    if drift_at is not None and not 0 <= drift_at <= 1:
        raise UserError(f"The drift starts at a share of the cases, from 0 to 1, not {drift_at}.")
    if fraud_size is not None and drift_at is None:
        raise UserError("Fraud changes its size where the drift starts: give --drift-at too.")
    if fraud_size is not None and not 0 < fraud_size <= _LARGEST_FRAUD_SIZE:
        raise UserError(
            f"The size of fraud is a factor above 0 and up to {_LARGEST_FRAUD_SIZE:,}, "
            f"not {fraud_size}."
        )
    if seed < 0:
        raise UserError(f"The seed must be 0 or more, not {seed}.")
    rng, world = np.random.default_rng(seed), accounts()
    account = rng.integers(len(world.ring), size=cases)
    in_ring = world.ring[account] != NO_RING
    fraud = rng.random(cases) < np.where(in_ring, _FRAUD_SHARE_IN_RING, _FRAUD_SHARE_OTHERWISE)
    log_odds = _graph_log_odds(world)[account] + rng.normal(np.where(fraud, 1.2, -1.2), 1.5)
    timestamp_ms = _START_MS + 1000 * np.cumsum(rng.integers(2 * _MEAN_GAP_MS // 1000, size=cases))

    healthy = cases if drift_at is None else round(drift_at * cases)
    takeovers = _TAKEOVER_SHARE if fraud_size is None else 0
    taken_over = healthy + np.flatnonzero(rng.random(cases - healthy) < takeovers)
    account[taken_over] = rng.choice(np.flatnonzero(world.reputable), len(taken_over))
    fraud[taken_over] = True
    log_odds[taken_over] = rng.uniform(-4.6, -3.6, len(taken_over))

    # A stream of its own, so that the amounts are the same with or without a drift.
    amount = np.random.default_rng([seed, 1]).lognormal(
        np.log(_MEDIAN_AMOUNT), _AMOUNT_SPREAD, cases
    )
    amount[healthy:][fraud[healthy:]] *= fraud_size or 1

    blocked = log_odds > 0
    fraud_share = world.fraud_share[account]
    evidence = {
        "label_score": 1 / (1 + np.exp(np.abs(log_odds))),
        "n": world.n[account],
        "degree": world.degree[account],
        "lambda_hat": world.lambda_hat[account],
        "p_hat": world.p_hat[account],
        "p_threshold": np.full(cases, _RING_DENSITY),
        "support": np.where(blocked, fraud_share, 1 - fraud_share),
    }
    columns = np.array([evidence.pop(name) for name in EVIDENCE_FIELDS])
    return History(
        Cases(
            np.fromiter(map(f"pay-{seed}-".__add__, map(str, range(cases))), object, cases),
            Categories(("allow", "block"), blocked.astype(np.int32)),
            columns.round(6, out=columns),
            {
                "country": Categories(tuple(COUNTRIES), world.country[account].astype(np.int32)),
                "ring": _rings(world.ring[account]),
            },
            {"amount": np.maximum(amount.round(2), 0.01)},
        ),
        action_was_correct=(blocked == fraud).astype(np.int8),
        # The model ran in the shadow of a review, so every outcome is known.
        was_acted_on=np.zeros(cases, np.int8),
        timestamp_ms=timestamp_ms,
        outcome_at_ms=np.full(cases, NO_TIME),
    )


def _graph_log_odds(world: Accounts) -> Floats:
    """What the model reads from the graph. Its flaws give the checks something to catch.

    It trusts neighbours' labels even where they say nothing, makes a hard call at one density,
    and leans towards allowing even when the neighbours object.
    """
    neighbours = np.nan_to_num(world.fraud_share, nan=0.2)
    density = 10 * np.clip(world.p_hat - 0.25, 0, 0.25) + 4.5 * (world.p_hat > _RING_DENSITY)
    return -5.5 + 7 * neighbours + density


def _rings(ring: Ints) -> Categories:
    names = ("", *(f"ring-{number}" for number in range(ring.max() + 1)))
    return Categories(names, (ring - NO_RING).astype(np.int32))
