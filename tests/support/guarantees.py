"""Experiments on the learner's guarantee. Tests run them briefly, and a benchmark at length."""

from dataclasses import replace

import numpy as np

from grounded_decision.learn import RiskTarget, learn_policy, learn_then_test
from grounded_decision.learn.recipe import as_recipe
from tests.support.populations import logistic, score_only, with_bad_segment

TARGET = RiskTarget(0.05)


def learn_many(population, target, runs, cases, ring_size=1, **options):
    for seed in range(runs):
        history = population.draw(np.random.default_rng([seed, 7]), cases, ring_size)
        yield learn_policy(history, target, seed=seed, **options)


def misses_and_act_rate(population, target, runs, cases, **options):
    """How many of the policies truly exceed the target, and their mean act rate."""
    policies = learn_many(population, target, runs, cases, **options)
    risks, act_rates = np.transpose([population.truth(policy) for policy in policies])
    return int((risks > target.max_risk).sum()), act_rates.mean()


def recipe(name, procedure):
    return replace(as_recipe(name), procedure=procedure)


def segment_misses(runs, cases, segment_by):
    """In how many histories some country truly exceeds 5%, and the mean act rate."""
    population = with_bad_segment()
    country = population.members.cases.fields["country"]
    misses, act_rates = 0, []
    for policy in learn_many(population, TARGET, runs, cases, segment_by=segment_by):
        risks = [population.truth(policy, country.isin([name]))[0] for name in country.names]
        misses += max(risks) > TARGET.max_risk
        act_rates.append(population.truth(policy)[1])
    return misses, np.mean(act_rates)


def ring_misses(runs, cluster_by):
    """The same for 1,000 rings of 10 that share one outcome."""
    population = score_only(-2.8, 1.2, size=5_000)
    return misses_and_act_rate(
        population, TARGET, runs, 10_000, ring_size=10, cluster_by=cluster_by
    )


def missed_positive_risks(splits=200, calibration=600):
    """A logistic regression's share of missed positives, at each split's certified threshold."""
    rng = np.random.default_rng(0)
    features = np.c_[np.ones(12_000), rng.normal(size=(12_000, 4))]
    positive = rng.random(12_000) < logistic(features @ [0, 1.5, -1, 0.5, 0])
    weights = np.zeros(5)
    for _ in range(300):
        train = features[:2_000]
        weights += (positive[:2_000] - logistic(train @ weights)) @ train / 2_000
    predicted = logistic(features[2_000:] @ weights)
    losses = positive[2_000:, None] & (predicted[:, None] < np.linspace(0, 0.99, 100))
    totals, risks = losses.sum(axis=0), []
    for _ in range(splits):
        seen = losses[rng.choice(len(losses), calibration, replace=False)]
        test = learn_then_test(seen, 0.1, 0.9, bound="hoeffding", procedure="bonferroni")
        unseen = (totals - seen.sum(axis=0)) / (len(losses) - calibration)
        risks.append(unseen[test.certified].max())
    return np.array(risks)
