from fractions import Fraction

import numpy as np
import pytest

from grounded_decision.errors import UserError
from grounded_decision.gate import Gate, invalid_evidence
from grounded_decision.learn import RiskTarget
from grounded_decision.learn.segments import learn_policy, learn_segment
from grounded_decision.policy.policy import Policy
from grounded_decision.simulate import simulate
from tests.support.histories import contents


def rates(policy, history):
    """The share of cases acted on, and the share of those that are wrong."""
    acts = Gate(policy).reasons(history.cases) == 0
    return acts.mean(), (history.action_was_correct[acts] == 0).sum() / max(acts.sum(), 1)


def test_a_seed_fixes_the_history():
    first, again, other = (contents(simulate(200, seed=seed)) for seed in (1, 1, 2))
    assert first == again
    assert first["evidence"] != other["evidence"]
    assert len({*first["case_ids"], *other["case_ids"]}) == 400


def test_cases_are_valid_and_in_time_order():
    history = simulate(20_000, drift_at=0.5)
    assert not invalid_evidence(history.cases).any()
    assert (np.diff(history.timestamp_ms) >= 0).all()
    assert set(history.cases.fields["country"].tolist()) == {"US", "GB", "DE", "BR"}
    assert 0.05 < 1 - history.cases.fields["ring"].isin([""]).mean() < 0.25


def test_nothing_changes_before_the_drift():
    drifting, healthy = simulate(1000, drift_at=0.6), simulate(1000)
    assert contents(drifting.take(slice(600))) == contents(healthy.take(slice(600)))
    assert drifting.action_was_correct[600:].mean() < 0.8


@pytest.mark.parametrize("check", range(4), ids=["strength", "knife edge", "score", "support"])
def test_each_check_catches_errors_that_the_others_pass(check):
    history = simulate(50_000)
    score, n, degree, lambda_hat, p_hat, line, support = history.cases.evidence
    near_line = abs(p_hat - line) <= 0.5 / np.log(n)
    fails = np.array([degree * lambda_hat**2 <= 1.5, near_line, score > 0.2, support < 0.6])
    wrong, alone = history.action_was_correct == 0, fails[check] & (fails.sum(axis=0) == 1)
    assert alone.sum() > 200
    assert wrong[alone].mean() > 10 * wrong[~fails.any(axis=0)].mean()


def test_the_drift_breaks_old_params_and_can_be_relearned():
    target, seeds = RiskTarget(0.05), range(20)
    healthy, drifted = simulate(20_000, seed=100), simulate(20_000, seed=101, drift_at=0)
    repaired = 0
    for seed in seeds:
        policy = learn_policy(simulate(3000, seed=seed), target)
        assert rates(policy, healthy)[0] > 0.8
        assert rates(policy, drifted)[1] > 0.15
        sample = simulate(1000, seed=200 + seed, drift_at=0)
        learned = learn_segment(sample, target, significance=Fraction(1, 240), seed=seed)
        acted, wrong = rates(Policy.of(learned), drifted)
        repaired += acted > 0.4 and wrong < 0.05
    assert repaired >= len(seeds) - 2


@pytest.mark.parametrize(
    "options",
    [{"cases": 0}, {"cases": 10**9}, {"seed": -1}, {"drift_at": 50}, {"drift_at": np.nan}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(UserError):
        simulate(**{"cases": 10} | options)


def test_fraud_can_grow_in_size_and_in_nothing_else():
    steady, grown = simulate(20_000), simulate(20_000, drift_at=0.5, fraud_size=3)
    before, after = (history.cases.weights("amount") for history in (steady, grown))
    assert (before.round(2) == before).all()
    assert (np.median(before), np.log(before).std()) == pytest.approx((40, 1), rel=0.03)
    fraud = steady.cases.actions.isin(["block"]) == steady.action_was_correct
    changed = fraud & (np.arange(20_000) >= 10_000)
    assert after == pytest.approx(np.where(changed, 3, 1) * before, abs=0.021)
    assert (grown.action_was_correct == steady.action_was_correct).all()
    assert np.array_equal(grown.cases.evidence, steady.cases.evidence, equal_nan=True)


@pytest.mark.parametrize(("drift_at", "size"), [(None, 3), (0.5, 0), (0.5, float("nan"))])
def test_a_size_of_fraud_needs_a_start_and_must_be_positive(drift_at, size):
    with pytest.raises(UserError, match="size"):
        simulate(10, drift_at=drift_at, fraud_size=size)
