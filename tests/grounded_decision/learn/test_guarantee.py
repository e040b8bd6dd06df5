"""Over independent histories, false certificates are no more common than the level allows."""

from fractions import Fraction

import numpy as np
import pytest

from grounded_decision.learn import Policy, RiskTarget, learn_segment, policy_run
from tests.support import guarantees
from tests.support.populations import most_misses_expected, score_only, with_graph

RUNS = 200
# At 80% confidence a leak shows within a few hundred runs.
LEVEL = 0.2


@pytest.mark.parametrize("procedure", ["fixed_sequence", "holm", "bonferroni"])
@pytest.mark.parametrize("name", ["wide", "classic"])
@pytest.mark.parametrize(
    ("chance_wrong", "target"),
    [
        (None, RiskTarget(0.06, 1 - LEVEL)),
        (None, RiskTarget(0.02, 1 - LEVEL, "false_act_rate")),
        (0.0501, RiskTarget(0.05, 1 - LEVEL)),
    ],
    ids=["some safe", "false act rate", "none safe"],
)
def test_each_recipe_and_procedure(name, procedure, chance_wrong, target):
    runs = RUNS if procedure == "fixed_sequence" else RUNS // 4
    misses, act_rate = guarantees.misses_and_act_rate(
        with_graph(chance_wrong), target, runs, 2_500, recipe=guarantees.recipe(name, procedure)
    )
    assert misses <= most_misses_expected(runs, LEVEL)
    assert chance_wrong or act_rate > 0.25


def test_the_experiment_catches_testing_without_correction():
    population, target, misses = with_graph(0.0501), RiskTarget(0.05, 1 - LEVEL), 0
    for seed in range(50):
        run = policy_run(population.draw(np.random.default_rng(seed), 2_500), target).runs[""]
        misses += run.candidates.log_p_values.min() <= np.log(LEVEL)
    assert misses > most_misses_expected(50, LEVEL)


@pytest.mark.parametrize("population", [with_graph(0.0501), with_graph()], ids=["none", "some"])
def test_a_misleading_prior_costs_no_validity(population):
    rosy, target, misses = with_graph(0.001), RiskTarget(0.05), 0
    for seed in range(RUNS):
        rng = np.random.default_rng(seed)
        learned = learn_segment(
            population.draw(rng, 1_000),
            target,
            significance=Fraction(LEVEL),
            seed=seed,
            prior=rosy.draw(rng, 1_000),
        )
        misses += population.truth(Policy.of(learned))[0] > 0.05
    assert misses <= most_misses_expected(RUNS, LEVEL)


def test_a_prior_adds_power_and_a_stale_one_does_not_block_repair():
    now, before = score_only(-2.8, 1.8, size=5_000), score_only(-2.8, 1.8, size=5_000)
    before.chance_wrong[:] /= 10

    def act_rate(earlier):
        rates = []
        for seed in range(40):
            rng = np.random.default_rng(seed)
            history, prior = now.draw(rng, 1_000), earlier and earlier.draw(rng, 4_000)
            learned = learn_segment(
                history, RiskTarget(0.05), significance=Fraction(1, 240), seed=seed, prior=prior
            )
            rates.append(now.truth(Policy.of(learned))[1])
        return np.mean(rates)

    assert min(act_rate(now), act_rate(before)) > act_rate(None) > 0.2


def test_only_segmented_learning_protects_a_small_bad_segment():
    assert guarantees.segment_misses(20, 20_000, None) == (20, pytest.approx(1, abs=0.01))
    misses, act_rate = guarantees.segment_misses(100, 20_000, "country")
    assert misses <= 5
    assert act_rate > 0.9


def test_rings_break_the_guarantee_unless_each_counts_once():
    assert guarantees.ring_misses(RUNS, None)[0] > most_misses_expected(RUNS, 0.05)
    misses, act_rate = guarantees.ring_misses(RUNS, "ring")
    assert misses <= 0.05 * RUNS
    assert act_rate > 0.2


def test_missed_positives_of_a_logistic_regression():
    risks = guarantees.missed_positive_risks(splits=200, calibration=600)
    assert (risks > 0.1).mean() <= 0.1
    assert risks.mean() > 0.01
