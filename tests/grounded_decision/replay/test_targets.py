"""The whole loop by weight, by action and across models."""

from dataclasses import replace

import numpy as np
import pytest

from grounded_decision.errors import UserError
from grounded_decision.explain.replay import verdict
from grounded_decision.explain.reports.replay import replay_report
from grounded_decision.learn import RiskTarget, learn_policy
from grounded_decision.loop.records.settings import DAY_MS, Settings
from grounded_decision.policy.models import Models
from grounded_decision.reasons import Reason
from grounded_decision.replay import replay
from tests.support.control_log import START_MS
from tests.support.drift import history_of, real, usual_chance
from tests.support.episodes import SHARED_HISTORIES
from tests.support.money import BY_ACTION, GrowingFraud, two_actions

WEEK = Settings(outcome_window_ms=7 * DAY_MS)


def test_fraud_that_triples_in_size_is_seen_only_by_weight():
    fraud = GrowingFraud(days=180)
    blind, weighted = fraud.draw(weight_by=None), fraud.draw()
    unnoticed, result = blind.replay(False, 100), weighted.replay(False, 150)
    assert (unnoticed.summary.alarms, blind.rates(unnoticed.acted)[1] > 2) == (0, True)
    acts, errors = weighted.rates(result.acted)
    assert (result.summary.alarms > 0, errors <= 1.1, acts > 0.6) == (True, True, True)
    summary, status = result.summary, result.status
    assert summary.error_rate == pytest.approx(errors * 0.05)
    assert (status.acts_weight, status.errors_weight) == (
        summary.acts_weight,
        summary.errors_weight,
    )
    assert "by 'amount', within the target of 5%" in verdict(summary)


def test_the_share_held_goes_by_cases_whatever_they_weigh():
    stream = GrowingFraud(days=90, size=6).draw()
    result = stream.replay(False, 100, max_hold_rate=0.25)
    steering = result.summary.segments[0].steering
    assert 1 - result.acted[stream.days > 70].mean() == pytest.approx(0.24, abs=0.02)
    assert steering.share_held_in_all == pytest.approx(0.24, abs=0.02)
    assert steering.over_capacity and steering.budget < -10_000


@pytest.mark.skipif(not SHARED_HISTORIES.is_dir(), reason="the real histories are not here")
def test_flights_stay_within_their_target_by_miles():
    stream = real("flights", weight_by="miles")
    summary = stream.replay(False, 200).summary
    assert summary.error_rate <= 0.08 < summary.frozen.error_rate
    assert summary.act_rate > 0.55


def test_two_actions_keep_their_own_targets_when_one_of_them_drifts():
    rng = np.random.default_rng(0)
    params = learn_policy(two_actions(rng, np.zeros(200_000)), BY_ACTION)
    days = np.linspace(0, 120, 600_000)
    live = two_actions(rng, days, worse=np.where(days < 20, 1, 2.5))
    result = replay(live, WEEK, params, held_outcomes=False, steps=80, with_bounds=True)
    allow, decline = result.summary.segments
    assert allow.error_rate <= 0.0011 < 0.0014 < allow.frozen.error_rate
    assert decline.error_rate <= 0.2 and decline.act_rate > decline.frozen.act_rate - 0.01
    assert min(allow.act_rate, decline.act_rate) > 0.6
    said = verdict(result.summary)
    assert "the target of 0.1%" in said and "within the target of 20%" in said
    assert "each action has its own target" in replay_report(result, "payments")


def test_a_cold_start_learns_each_action_by_weight():
    live = two_actions(np.random.default_rng(0), np.linspace(0, 60, 120_000))
    targets = {"allow": 0.02, "decline": 0.3}
    settings = Settings(
        outcome_window_ms=3 * DAY_MS, max_risk=targets, weight_by="amount", weight_cap=300.0
    )
    result = replay(live, settings, steps=30)
    for segment in result.summary.segments:
        assert segment.act_rate > 0.3 and segment.error_rate <= targets[segment.name]
        learned = result.control.policy.segments[segment.name]
        assert (learned.target.max_risk, learned.weight_cap) == (targets[segment.name], 300)
    assert result.status.acts_weight == result.summary.acts_weight
    assert live.cases.weights("amount")[result.acted].max() <= 300
    with pytest.raises(UserError, match="names 'alow', but"):
        replay(live, Settings(outcome_window_ms=DAY_MS, max_risk={"alow": 0.1}))


def test_relearning_keeps_to_the_cap_that_the_options_give():
    stream = GrowingFraud(size=1, days=40, window=3, delay=1, sigma=0.5).draw()
    cap = stream.policy.segments[""].weight_cap
    larger = replace(
        stream.history.cases, numbers={"amount": 4 * stream.history.cases.weights("amount")}
    )
    stream = replace(stream, history=replace(stream.history, cases=larger))
    options = {"weight_by": "amount", "weight_cap": 3 * cap, "relearn_every_ms": 20 * DAY_MS}
    result = stream.replay(steps=30, **options)
    assert result.status.promotions and not result.control.refused
    assert result.control.policy.segments[""].weight_cap == 3 * cap
    assert result.acted[-1000:].mean() > 0.7


def scored_by(rng, models, days, worse=1):
    """v2's scores are a tenth of v1's."""
    doubt = rng.random(len(days))
    wrong = rng.random(len(days)) < usual_chance(doubt) * worse
    scores = np.where(models == "v2", doubt / 10, doubt)
    return history_of(scores, wrong, START_MS + days * DAY_MS, DAY_MS, model=models)


def test_each_model_is_learned_again_from_its_own_scores():
    rng = np.random.default_rng(0)
    past = scored_by(rng, rng.choice(["v1", "v2"], 40_000), np.zeros(40_000))
    first = Models.of(learn_policy(past, RiskTarget(0.05), model=name) for name in ("v1", "v2"))
    days, models = np.linspace(0, 100, 100_000), rng.choice(["v1", "v2", "v3"], 100_000)
    live = scored_by(rng, models, days, worse=2)
    settings = Settings(outcome_window_ms=3 * DAY_MS, steer="off")
    result = replay(live, settings, first, steps=100)
    assert (
        result.held_for(Reason.UNKNOWN_MODEL) + result.held_for(Reason.RISK_ABOVE_TARGET)
        >= (models == "v3").sum()
    )
    assert not result.acted[models == "v3"].any()
    cutoffs = {m: each.segments[""].cutoff("allow") for m, each in result.control.in_force.items()}
    assert 0.5 < cutoffs["v1"] < 0.72 and 0.05 < cutoffs["v2"] < 0.072
    assert result.summary.best_fixed.act_rate > 0.44
