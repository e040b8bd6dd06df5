from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from grounded_decision import learn
from grounded_decision.errors import UserError
from grounded_decision.gate import Gate
from grounded_decision.learn import (
    CLASSIC,
    WIDE,
    ParameterGrid,
    Policy,
    RiskTarget,
    decision_line_candidates,
    history_from_columns,
    learn_parameters,
    learn_policy,
    learning_run,
    p_value_risk_below,
    policy_run,
    upper_confidence_bound,
)
from tests.support.populations import Population, score_only, with_graph

TARGET = RiskTarget(0.05)
GRAPH = with_graph()


def draw(count, seed=0, population=GRAPH):
    return population.draw(np.random.default_rng(seed), count)


def parts(history, seed, calibration=0.3, holdout=0.2):
    order = np.random.default_rng(seed).permutation(len(history))
    cuts = np.cumsum([round(share * len(history)) for share in (calibration, holdout)])
    return np.split(order, cuts)


def test_every_public_name_loads():
    assert all(getattr(learn, name) for name in learn.__all__)
    assert not hasattr(learn, "no_such_name")


def test_classic_splits_calibrates_and_reports_as_documented():
    history = draw(5_001)
    learned = learn_parameters(history, TARGET, seed=3)
    calibration, holdout, risk = (history.take(rows) for rows in parts(history, 3))
    assert learned.split_sizes == {"calibration": 1_500, "risk": 2_501, "holdout": 1_000}
    assert learned.certified and learned.configurations_tried == 1_200
    for action in ("allow", "block"):
        right = calibration.cases.actions.isin([action]) & (calibration.action_was_correct == 1)
        scores = calibration.cases.column("label_score")[right]
        assert learned.calibration_scores[action] == tuple(sorted(scores))
    for part, report in ((holdout, learned.holdout), (risk, learned.risk_split)):
        acts = Gate(Policy.of(learned)).reasons(part.cases) == 0
        assert (report.acts, report.errors) == (
            acts.sum(),
            (part.action_was_correct[acts] == 0).sum(),
        )
    bound = upper_confidence_bound(learned.holdout.errors, learned.holdout.acts, 0.95)
    assert learned.holdout.error_rate_upper_bound == bound
    assert learned.risk_split.error_rate_upper_bound is None


@pytest.mark.parametrize("measure", ["error_rate_among_acts", "false_act_rate"])
@pytest.mark.parametrize("procedure", ["bonferroni", "holm", "fixed_sequence"])
def test_procedures_certify_what_their_definitions_do(procedure, measure):
    run = learning_run(draw(6_000), RiskTarget(0.05, measure=measure), procedure=procedure)
    candidates, level = list(run.candidates), 0.05
    assert [c.index for c in candidates] == list(range(1_200))
    assert all(c.trials == (3_000 if measure == "false_act_rate" else c.acts) for c in candidates)
    if procedure == "bonferroni":
        expected = {c.index for c in candidates if c.p_value <= level / 1_200}
    else:
        holm, expected = procedure == "holm", set()
        for place, c in enumerate(sorted(candidates, key=lambda c: c.p_value if holm else c.order)):
            if c.p_value > (level / (1_200 - place) if holm else level) or c.order >= 1_200:
                break
            expected.add(c.index)
        assert sum(c.tested for c in candidates) == min(len(expected) + 1, 1_200)
    certified = [c for c in candidates if c.certified]
    assert {c.index for c in certified} == expected != set()
    assert run.learned.configurations_certified == len(expected)
    assert run.chosen == min(certified, key=lambda c: (-c.acts, c.errors, c.index)).index
    divisor = 1 if procedure == "fixed_sequence" else 1_200
    assert run.significance_per_test == pytest.approx(level / divisor)


def test_classic_orders_by_the_p_value_that_calibration_predicts():
    history, grid = draw(2_000), ParameterGrid((-1, 1, 4), (0, 1, 2), (None,), (0, 0.2), (0, 0.9))
    run = learning_run(history, TARGET, grid=grid)
    seen = history.take(parts(history, 0)[0])
    arrays, keys = learn.case_arrays(seen, run.learned.calibration_scores), []
    for index, (margin, prefactor, line, alpha, support) in enumerate(grid.combinations()):
        acts = learn.predicted_acts(
            arrays,
            margin=margin,
            prefactor=prefactor,
            decision_line=line,
            alpha=alpha,
            minimum_support=support,
        )
        errors, trials = (
            round(int(n) * 1_000 / 600) for n in (arrays.wrong[acts].sum(), acts.sum())
        )
        if trials >= 59:
            keys.append((p_value_risk_below(errors, trials, 0.05), acts.sum(), index))
    order = {index: place for place, (*_, index) in enumerate(sorted(keys))}
    assert 0 < len(order) < grid.size
    assert [c.order for c in run.candidates] == [
        order.get(index, len(order) + index) for index in range(grid.size)
    ]


@pytest.mark.parametrize("recipe", [WIDE, CLASSIC, replace(WIDE, decision_lines=3)])
def test_grid_scores_and_order_never_see_an_outcome_of_the_risk_part(recipe):
    history = draw(8_000)
    flipped = history.action_was_correct.copy()
    flipped[parts(history, 0, recipe.calibration_fraction, recipe.holdout_fraction)[2]] ^= 1
    first, second = (
        policy_run(each, TARGET, recipe=recipe).runs[""]
        for each in (history, replace(history, action_was_correct=flipped))
    )
    assert first.learned.certified and not second.learned.certified
    assert first.learned.grid == second.learned.grid
    assert first.learned.calibration_scores == second.learned.calibration_scores
    assert (first.candidates.order == second.candidates.order).all()


def test_wide_pools_scores_and_tests_from_strict_to_loose():
    history = draw(5_000)
    run = policy_run(history, TARGET).runs[""]
    learned = run.learned
    assert learned.split_sizes == {"calibration": 1_000, "risk": 4_000, "holdout": 0}
    assert learned.calibration_scores["allow"] == learned.calibration_scores["block"]
    assert learned.grid.shape == (9, 5, 1, 142, 6)
    # But for the step from one of its two chains to the other.
    assert (np.diff(run.candidates.acts[run.candidates.tests.indices]) < -200).sum() <= 1


@pytest.mark.parametrize(("centre", "spread"), [(-3.5, 2.2), (-2.6, 1.0)])
def test_wide_comes_near_the_best_possible_act_rate(centre, spread):
    population = score_only(centre, spread, size=20_000)
    policies = [learn_policy(draw(30_000, seed, population), TARGET) for seed in range(20)]
    act_rate = np.mean([population.truth(policy)[1] for policy in policies])
    assert act_rate > 0.9 * population.best_act_rate(0.05)


def test_errors_behind_a_cliff_do_not_make_the_first_candidate_too_strict():
    score = np.linspace(0, 1, 2_000)
    population = Population.of(np.where(score < 0.6, 0.01, 0.6), label_score=score)
    target = RiskTarget(0.05, confidence=0.995)
    policies = [learn_policy(draw(1_000, seed, population), target) for seed in range(100)]
    assert sum(policy.certified for policy in policies) >= 80  # a single slope gives 62


@pytest.mark.parametrize(
    ("population", "count", "calibration"),
    [
        (score_only(-4, 1, size=500), 300, 60),
        (score_only(-4, 1, size=500), 1_500, 100),
        (score_only(-4, 1, size=500), 10_000, 500),
        (with_graph(0.5), 10_000, 1_000),
    ],
)
def test_wide_sets_aside_less_for_cutoffs_alone_or_when_errors_abound(
    population, count, calibration
):
    learned = learn_policy(draw(count, population=population), TARGET).segments[""]
    assert learned.split_sizes["calibration"] == calibration


def test_checks_without_inputs_are_switched_off():
    learned = learn_parameters(draw(3_000, population=score_only(-4, 1, size=500)), TARGET)
    assert learned.grid == ParameterGrid((-2,), (0,), (None,), (0, 0.02, 0.05, 0.1, 0.2), (0,))
    assert learned.certified and not learned.require_support


def test_a_learned_line_can_hold_what_lies_near_it():
    p_hat = np.linspace(0, 1, 2_001)
    population = Population.of(
        np.where(abs(p_hat - 0.5) < 0.1, 0.5, 0.01),
        label_score=np.full(2_001, 0.1),
        n=np.full(2_001, 50),
        p_hat=p_hat,
    )
    assert decision_line_candidates(population.members) == (None, 0.1, 0.3, 0.5, 0.7, 0.9)
    history = draw(6_000, population=population)
    assert not learn_policy(history, TARGET).certified
    policy = learn_policy(history, TARGET, recipe=replace(WIDE, decision_lines=5))
    assert policy.segments[""].decision_line == pytest.approx(0.5, abs=0.05)
    assert population.truth(policy) == pytest.approx((0.01, 0.74), abs=0.02)


def test_support_is_required_only_if_every_case_had_it():
    history, grid = draw(4_000), ParameterGrid((-2,), (0,), (None,), (0.5,), (0.5,))
    assert learn_parameters(history, TARGET, grid=grid).require_support
    history.cases.column("support")[17] = np.nan
    assert not learn_parameters(history, TARGET, grid=grid).require_support


def test_with_nothing_safe_everything_is_held():
    run = learning_run(draw(3_000, population=with_graph(0.3)), TARGET)
    assert (run.chosen, run.learned.status) == (None, "no_safe_configuration")
    assert run.learned.reconstruction_margin == 1e12
    assert Gate(Policy.of(run.learned)).reasons(GRAPH.members.cases).all()


def flawless(count, **columns):
    table = {"label_score": np.linspace(0, 1, count), "action_was_correct": np.ones(count, bool)}
    acted = np.arange(count) % 2
    return history_from_columns(
        {**table, "proposed_action": "allow", "was_acted_on": acted} | columns
    )


def test_a_sound_history_gets_no_warning():
    assert learn_parameters(flawless(1_000), TARGET).warnings == ()


def test_the_history_that_a_warning_asks_for_suffices():
    learned = learn_parameters(flawless(100), TARGET)
    assert learned.minimum_risk_cases_needed == 59
    assert "Too little history" in learned.warnings[0] and "117 cases" in learned.warnings[0]
    assert learn_parameters(flawless(117), TARGET).certified


ROWS = np.arange(1_000)


@pytest.mark.parametrize(
    ("columns", "warning"),
    [
        ({"was_acted_on": [None] * 1_000}, "was_acted_on was never given"),
        ({"was_acted_on": ROWS >= 0}, "only for cases that were acted on"),
        ({"action_was_correct": np.where(ROWS % 2, 1, np.nan)}, "only for cases that were acted"),
        ({"action_was_correct": np.where(ROWS < 7, np.nan, 1)}, "7 of 1,000 cases have no outcome"),
        ({"action_was_correct": ROWS % 3 > 0}, "first candidate in the sequence failed"),
        ({"action_was_correct": ROWS % 3 > 0}, "No candidate's error rate"),
        ({"action_was_correct": ROWS % 25 > 0}, "cases or more would certify"),
        ({"support": np.where(ROWS < 4, 2, 1)}, "4 of 1,000 cases have invalid evidence"),
        ({"label_score": np.where(ROWS < 3, -1, 0.5)}, "outside [0, 1], such as -1"),
        (
            {"proposed_action": np.where(ROWS < 20, "ban", "allow")},
            "few calibration scores for 'ban'",
        ),
        (
            {"proposed_action": np.where(ROWS < 5, "ban", "allow"), "action_was_correct": ROWS > 4},
            "No calibration scores for 'ban'",
        ),
    ],
)
def test_warnings_name_their_cause(columns, warning):
    assert warning in "\n".join(learn_parameters(flawless(1_000, **columns), TARGET).warnings)


def test_a_case_with_no_outcome_counts_as_wrong():
    history = flawless(1_000, action_was_correct=np.where(ROWS % 10, 1, np.nan))
    assert not learn_policy(history, TARGET).certified


@pytest.mark.parametrize("recipe", ["wide", "classic"])
@pytest.mark.parametrize("count", [1, 2, 3, 10])
def test_a_tiny_history_is_told_so(recipe, count):
    assert "Too little history" in learn_policy(draw(count), TARGET, recipe=recipe).explain()[3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"calibration_fraction": 0.6, "holdout_fraction": 0.4}, "no risk part"),
        ({"calibration_fraction": 0.6, "holdout_fraction": 0.399}, "no risk part"),
        ({"holdout_fraction": -0.1}, "holdout_fraction"),
        ({"procedure": "sidak"}, "procedure must be one of"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        learn_parameters(draw(100), TARGET, **options)


def test_bad_targets_grids_and_histories_are_refused():
    with pytest.raises(UserError, match=r"max_risk.*give 0\.05"):
        RiskTarget(5)
    with pytest.raises(UserError, match="conformal_alphas"):
        ParameterGrid(conformal_alphas=(0, 5))
    with pytest.raises(UserError, match="no cases"):
        learn_parameters([], TARGET)
    with pytest.raises(UserError, match="proposed_action has 1,001 different values"):
        learn_policy(flawless(1_001, proposed_action=np.arange(1_001)), TARGET)
    assert TARGET.significance == 1 - Fraction(0.95)
