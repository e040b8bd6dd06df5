import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from grounded_decision.cases.table import UNKNOWN
from grounded_decision.errors import UserError
from grounded_decision.gate import Gate
from grounded_decision.learn import (
    CLASSIC,
    WIDE,
    Policy,
    RiskTarget,
    Weights,
    case_arrays,
    learn_policy,
    learn_segment,
    policy_run,
    predicted_acts,
)
from grounded_decision.learn.split import Part, split_history
from grounded_decision.reasons import Reason
from grounded_decision.simulate import simulate
from tests.support.ordinary import cubic
from tests.support.populations import most_misses_expected
from tests.support.weighted import (
    Payments,
    alike,
    heavy_ones_err_more,
    only_the_heaviest_err,
    payments,
)

TARGET = RiskTarget(0.05)
OF_ALL_CASES = RiskTarget(0.03, measure="false_act_rate")
SIMULATED = simulate(6_000)
AMOUNTS = SIMULATED.cases.weights("amount")


def with_amounts(history, amounts):
    return replace(history, cases=replace(history.cases, numbers={"amount": amounts}))


def run_of(history, target=TARGET, **options):
    return policy_run(history, target, weight_by="amount", **options).runs[""]


def parts_of(history, recipe=WIDE):
    return split_history(history, recipe, 0, None, "amount").parts


@pytest.mark.parametrize("spread", [0.5, 1.5])
@pytest.mark.parametrize("by_size", [alike, heavy_ones_err_more])
def test_it_is_true_and_acts_on_nine_tenths_of_what_is_possible(spread, by_size):
    process = Payments(spread, by_size)
    false, acts = process.results(20)
    assert false * 20 <= most_misses_expected(20, 0.05)
    assert acts >= 0.9 * process.best_act_rate()


@pytest.mark.parametrize("by_size", [heavy_ones_err_more, only_the_heaviest_err])
def test_where_nothing_is_safe_in_money_only_unweighted_params_certify(by_size):
    process = Payments(1.5, by_size, cases=4_000).barely_unsafe(cap=1_000)
    false, _ = process.results(100, weight_cap=1_000)
    assert false * 100 <= most_misses_expected(100, 0.05)
    assert process.results(10, weight_by=None)[0] >= 0.8


def test_the_rate_among_all_cases_is_true_in_money():
    false, acts = Payments(1, heavy_ones_err_more, cases=8_000).results(30, OF_ALL_CASES)
    assert false * 30 <= most_misses_expected(30, 0.05)
    assert acts > 0.6


@pytest.mark.parametrize("target", [TARGET, OF_ALL_CASES])
def test_p_values_and_sums_are_those_of_betting_case_by_case(target):
    run = run_of(SIMULATED, target, recipe=replace(CLASSIC, decision_lines=2))
    learned, parts, cap = run.learned, parts_of(SIMULATED, CLASSIC), run.learned.weight_cap
    arrays = case_arrays(SIMULATED, learned.calibration_scores)

    def acts_of(test):
        return (cap >= AMOUNTS) & predicted_acts(
            arrays,
            margin=test.reconstruction_margin,
            prefactor=test.window_prefactor,
            decision_line=test.decision_line,
            alpha=test.conformal_alpha,
            minimum_support=test.minimum_support,
        )

    for test in (*run.candidates[::97], run.candidates[run.chosen]):
        acts = acts_of(test)
        trials = (parts == Part.RISK) & (acts | target.counts_holds)
        gains = np.minimum(AMOUNTS / cap, 1) * (target.max_risk - (arrays.wrong & acts))
        wealth = np.prod(1 + run.candidates.test.bets[test.index] * gains[trials])
        assert min(1 / wealth, 1) <= test.p_value <= 1.001 / wealth
    for name, part in (("risk_split", Part.RISK), ("holdout", Part.HOLDOUT)):
        own = acts & (parts == part)
        expected = AMOUNTS[own].sum(), AMOUNTS[own & arrays.wrong].sum()
        assert getattr(learned.weights, name) == pytest.approx(expected)
        assert getattr(learned, name).acts == own.sum()
    tested = AMOUNTS[(parts == Part.RISK) & (cap >= AMOUNTS)]
    assert learned.weights.typical == pytest.approx((tested**2).sum() / tested.sum())
    assert Policy.from_json(Policy.of(learned).to_json()).segments[""] == learned


@pytest.mark.parametrize("recipe", [WIDE, CLASSIC])
def test_no_tested_weight_or_outcome_changes_the_cap_the_bets_or_the_order(recipe):
    tested = parts_of(SIMULATED, recipe) != Part.CALIBRATION
    other = with_amounts(SIMULATED, np.where(tested, AMOUNTS[::-1] * 3, AMOUNTS))
    outcomes = np.where(tested, 1, SIMULATED.action_was_correct).astype(np.int8)
    other = replace(other, action_was_correct=outcomes)
    first, second = run_of(SIMULATED, recipe=recipe), run_of(other, recipe=recipe)
    assert first.learned.weight_cap == second.learned.weight_cap
    assert (first.candidates.test.bets == second.candidates.test.bets).all()
    assert (first.candidates.order == second.candidates.order).all()


def test_the_hold_outs_bound_covers_the_true_rate_in_money():
    process = Payments(1, heavy_ones_err_more, lambda s: cubic(s) / 2, 6_000, max_risk=0.1)
    runs = [run_of(process.draw(s), RiskTarget(0.1), recipe="classic").learned for s in range(30)]
    ratios = np.array([r.holdout.error_rate_upper_bound / process.truth(r)[0] for r in runs])
    assert (ratios < 1).sum() <= most_misses_expected(30, 0.05)
    assert np.median(ratios) < 1.8


@pytest.mark.parametrize("weight", [1.0, 19.99])
@pytest.mark.parametrize("target", [TARGET, OF_ALL_CASES])
def test_equal_weights_give_the_exact_tests_and_the_unweighted_params(weight, target):
    history = with_amounts(simulate(4_000, drift_at=0.8), np.full(4_000, weight))
    weighted, plain = run_of(history, target), policy_run(history, target).runs[""]
    assert (weighted.candidates.log_p_values == plain.candidates.log_p_values).all()
    assert weighted.learned.weight_cap == weight
    name = plain.learned.dataset_fingerprint
    assert replace(weighted.learned, weights=None, dataset_fingerprint=name) == plain.learned


def test_light_cases_that_the_plan_did_not_foresee_cannot_pad_the_exact_test():
    scores, wrong = np.zeros(4_000), np.arange(4_000) % 50 == 0
    history = payments(scores, wrong, np.ones(4_000))
    light = (parts_of(history) == Part.RISK) & ~wrong
    assert run_of(history).learned.certified
    assert not run_of(with_amounts(history, np.where(light, 0.01, 1))).learned.certified


def test_the_cap_is_a_high_quantile_and_is_lower_where_evidence_is_scarce():
    history = Payments(chance=lambda s: cubic(s) / 50, cases=100_000).draw(0)
    ample, scarce = (run_of(history, RiskTarget(risk)).learned for risk in (0.05, 0.001))
    held = Gate(Policy.of(ample)).held_by_reason(history.cases)[Reason.OVER_WEIGHT_CAP]
    assert f"That is {held:,} of 100,000 cases" in " ".join(ample.explain())
    assert 0 < held < 300
    assert 1_000 < scarce.weights.over_cap[0] < 11_000


def test_fraud_that_grows_in_size_at_the_end_tightens_only_weighted_params():
    process = Payments(growth=3)
    false, acts = process.results(30)
    assert false == 0
    assert acts > 0.5
    assert process.results(10, weight_by=None)[0] == 1
    steady = (run_of(Payments(growth=1).draw(seed)).learned for seed in range(20))
    assert sum(learned.period.rests_since_ms is not None for learned in steady) <= 1


def test_a_rise_in_size_across_segments_tightens_those_too_thin_to_show_it():
    history = Payments(growth=2, cases=60_000).draw(0)
    part = payments(
        np.zeros(60_000),
        np.zeros(60_000, bool),
        np.ones(60_000),
        ["part"],
        part=np.arange(60_000) % 12,
    )
    history = replace(history, cases=replace(history.cases, fields=part.cases.fields))
    policy = learn_policy(history, TARGET, weight_by="amount", segment_by="part")
    assert all(learned.period.rests_since_ms for learned in policy.segments.values())


def test_an_action_is_named_for_its_rate_in_money():
    rng = np.random.default_rng(0)
    action, wrong = rng.choice(["allow", "refund"], 40_000, p=[0.9, 0.1]), rng.random(40_000) < 0.02
    amount = rng.uniform(1, 10, 40_000) + 25 * (wrong & (action == "refund"))
    history = payments(rng.random(40_000), wrong, amount, proposed_action=action)
    learned = run_of(history, weight_cap=40).learned
    rates = {action: errors / acts for action, acts, errors in learned.weights.by_action}
    assert rates == pytest.approx({"allow": 0.02, "refund": 0.1}, rel=0.2)
    assert "The error rate of 'refund' is above 5%" in " ".join(learned.warnings)
    assert "is above" not in " ".join(learn_policy(history, TARGET).segments[""].warnings)


def test_labels_that_favour_large_payments_are_not_missing_at_random():
    history = Payments().draw(0)
    luck = np.random.default_rng(0).random(len(history))

    def labelled(chance):
        outcomes = np.where(luck < chance, history.action_was_correct, UNKNOWN).astype(np.int8)
        return run_of(replace(history, action_was_correct=outcomes), missing_at_random=True)

    assert labelled(0.3).learned.certified
    with pytest.raises(UserError, match="of heavy ones"):
        labelled(np.where(history.cases.weights("amount") > 150, 0.9, 0.3))


def test_negative_and_absent_weights_are_held_and_counted():
    amounts = AMOUNTS.copy()
    amounts[:4] = -1, np.nan, np.inf, 0
    learned = run_of(with_amounts(SIMULATED, amounts)).learned
    assert [each[:48] for each in learned.warnings if "invalid" in each] == [
        "3 of 6,000 cases have a negative 'amount' or non"
    ]
    assert learned.dataset_fingerprint != run_of(SIMULATED).learned.dataset_fingerprint


def test_the_advice_on_how_many_cases_are_needed_allows_for_their_weights():
    process = Payments(chance=np.zeros_like, cases=5_000, max_risk=0.001)
    learned = run_of(process.draw(0), RiskTarget(0.001), weight_cap=400).learned
    assert "at these weights" in learned.warnings[0]
    for factor, certified in ((0.9, False), (1.4, True)):
        cases = math.ceil(factor * learned.minimum_risk_cases_needed)
        history = replace(process, cases=cases).draw(1)
        assert run_of(history, RiskTarget(0.001), weight_cap=400).learned.certified == certified


@pytest.mark.parametrize(
    ("cap", "advice"), [(1e-3, "Raise it"), (1e7, "Lower it"), (1e100, "Lower it")]
)
def test_a_cap_that_spoils_the_test_is_named(cap, advice):
    assert advice in run_of(SIMULATED, weight_cap=cap).learned.warnings[0]


@pytest.mark.parametrize("cases", [1, 2, 3, 10, 70])
@pytest.mark.parametrize("recipe", [WIDE, CLASSIC, replace(WIDE, procedure="holm")])
def test_a_tiny_history_certifies_nothing(cases, recipe):
    assert not run_of(SIMULATED.take(slice(cases)), recipe=recipe).learned.certified


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight_cap": 5}, "needs a field"),
        ({"weight_by": "amount", "weight_cap": 0}, "above 0"),
        ({"weight_by": "amount", "weight_cap": math.nan}, "above 0"),
        ({"weight_by": "price"}, "has no weights"),
        ({"weight_by": "action_was_correct"}, "cannot weigh"),
        ({"weight_by": "amount", "recipe": replace(WIDE, calibration_fraction=0)}, "calibration"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(UserError, match=message):
        learn_policy(SIMULATED, TARGET, **options)


def test_relearning_keeps_only_a_cap_that_was_given():
    recent, level = SIMULATED.take(slice(4_000)), Fraction(1, 40)

    def relearned(weights, history=recent, prior=None):
        return learn_segment(
            history, TARGET, significance=level, seed=0, weights=weights, prior=prior
        )

    assert relearned(Weights("amount", 250.0, True)).weight_cap == 250
    fresh = relearned(Weights("amount", 1.0), prior=simulate(3_000, seed=1))
    assert fresh.certified
    assert fresh.prior_cases == 3_000
    assert fresh.weight_cap > np.quantile(AMOUNTS, 0.88)
    weightless = with_amounts(simulate(3_000, seed=1), np.full(3_000, np.nan))
    assert relearned(Weights("amount"), prior=weightless) == relearned(Weights("amount"))
    assert not relearned(Weights("amount"), weightless).certified
