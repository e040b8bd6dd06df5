from dataclasses import replace

import numpy as np
import pytest

from grounded_decision.learn import RiskTarget, learn_policy
from grounded_decision.loop.decide.decider import Decider
from grounded_decision.loop.decide.early_sign import QUARTILES, EarlySign
from grounded_decision.loop.records.control import Hold
from tests.support.control_log import ControlLog, policy
from tests.support.episodes import scored_cases, scored_history


def compare(log, scores, batch, **fields):
    sign, decider, cases = EarlySign(), Decider(log.state), scored_cases(scores, **fields)
    for start in range(0, len(cases), batch):
        part = cases.take(slice(start, start + batch))
        decided = decider.decide(part, log.now_ms)
        sign.note(log.state.models, part, decided.certificates, decided.reasons)
    counts = sign.take_counts()
    assert not sign.take_counts()
    return counts


def departures(log, scores, batch):
    """Of the scores, as the alert reckons it, and of the share held."""
    counts = compare(log, scores, batch)
    quartiles = np.array([counts["", name] for name in QUARTILES])
    surplus, checked = (
        counts["", "held"] - counts["", "expected"],
        counts["", "passed"] + counts["", "held"],
    )
    return np.abs(quartiles / quartiles.sum() - 0.25).sum() / 2, surplus / checked


@pytest.mark.parametrize("batch", [50, 2000])
@pytest.mark.parametrize("digits", [1, 6])
def test_only_scores_unlike_the_historys_depart(batch, digits):
    rng = np.random.default_rng(0)
    history = scored_history(rng, 20_000, lambda scores: 0.005 + 0.6 * scores**3)
    history = replace(history, cases=scored_cases(history.cases.evidence[0].round(digits)))
    log = ControlLog(learn_policy(history, RiskTarget(0.05)))

    def live(scores):
        return departures(log, scores.round(digits), batch)

    assert live(rng.random(20_000)) == pytest.approx((0, 0), abs=0.06)
    assert live(rng.random(20_000) ** 0.3)[1] > 0.3
    assert live(rng.random(20_000) ** 4)[0] > 0.25
    assert live(np.full(2000, 0.3))[0] > 0.4


def test_each_segment_is_counted_apart_and_a_hold_is_no_departure():
    log = ControlLog(policy("de", "fr", acts_below=0.8))
    log.operator(Hold, segment="de")
    countries = ["de", "fr", "fr", "fr", "new"]
    counts = compare(log, np.array([0.1, 0.1, 0.9, np.nan, 0.1]), 2, country=countries)
    assert +counts == {
        ("fr", "expected"): 1,
        ("fr", "passed"): 1,
        ("fr", "held"): 1,
        ("fr", "1"): 1,
    }
