"""The cases that the demo plays, and the params learned from the cases before them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from grounded_decision.cases.table import History
from grounded_decision.errors import UserError
from grounded_decision.learn.segments import learn_policy
from grounded_decision.policy.policy import Policy
from grounded_decision.policy.target import RiskTarget
from grounded_decision.simulate import simulate

LEARN_FROM = 3000
OUTCOME_DELAY_S = 1
# For `run`, with a second for a day. Re-learning waits out the window, and steering does not.
TIME_SCALES = {"outcome-window": "6s", "budget-period": "30s"}

_SIMULATED_RATE = 200
_HEALTHY_S, _DRIFTED_S = 12, 30
# On a busy machine re-learning takes longer, so more traffic is kept ready.
_ENCORES, _ENCORE_S = 30, 6

_RECORDED_S = 60
_LEAST_RATE, _MOST_RATE = 50, 1000
_FEWEST_CASES = 100


@dataclass(frozen=True, kw_only=True)
class DemoTraffic:
    description: str
    policy: Policy
    learned_from: int
    cases: History
    # Cases a second.
    rate: float
    # Known of simulated traffic only: how many cases come before the drift.
    drift_after: int | None = None
    # Played one by one for as long as the story is unfinished.
    encores: tuple[History, ...] = ()


def simulated_traffic() -> DemoTraffic:
    healthy, encore = _HEALTHY_S * _SIMULATED_RATE, _ENCORE_S * _SIMULATED_RATE
    end = LEARN_FROM + healthy + _DRIFTED_S * _SIMULATED_RATE
    total = end + _ENCORES * encore
    history = simulate(total, drift_at=(LEARN_FROM + healthy) / total)
    return DemoTraffic(
        description="simulated payments",
        policy=learn_policy(history.take(slice(LEARN_FROM)), RiskTarget(0.05)),
        learned_from=LEARN_FROM,
        cases=history.take(slice(LEARN_FROM, end)),
        rate=_SIMULATED_RATE,
        drift_after=healthy,
        encores=tuple(history.take(slice(at, at + encore)) for at in range(end, total, encore)),
    )


def recorded_traffic(path: Path, max_risk: float, columns: Mapping[str, str]) -> DemoTraffic:
    from grounded_decision.history import read_history

    history = read_history(path, columns=columns, times=False)
    if len(history) < _FEWEST_CASES:
        raise UserError(f"{path} has {len(history)} cases, and the demo needs {_FEWEST_CASES}.")
    past = min(LEARN_FROM, len(history) // 2)
    cases = history.take(slice(past, past + _RECORDED_S * _MOST_RATE))
    return DemoTraffic(
        description=f"rows {past + 1:,} to {past + len(cases):,} of {path.name}",
        policy=learn_policy(history.take(slice(past)), RiskTarget(max_risk)),
        learned_from=past,
        cases=cases,
        rate=max(len(cases) // _RECORDED_S, _LEAST_RATE),
    )
