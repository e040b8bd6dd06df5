from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from grounded_decision.cases.table import Categories
from grounded_decision.errors import UserError
from grounded_decision.gate import Gate
from grounded_decision.learn import WIDE, RiskTarget, learn_policy, learn_segment, policy_run
from grounded_decision.learn.procedures import fixed_sequence
from tests.support.populations import with_graph

TARGET = RiskTarget(0.05)
GRAPH = with_graph()


def draw(count, seed=0, **fields):
    history = GRAPH.draw(np.random.default_rng(seed), count)
    fields = {name: Categories.of(list(map(str, values))) for name, values in fields.items()}
    return replace(history, cases=replace(history.cases, fields=fields))


def test_each_segment_is_learned_alone_at_its_share_of_the_level():
    history = draw(8_000, country=["se"] * 4_000 + ["no"] * 3_970 + ["is"] * 20 + [""] * 10)
    result = policy_run(history, TARGET, segment_by="country", seed=4)
    policy = result.policy
    assert list(policy.segments) == list(result.runs) == ["", "is", "no", "se"]
    assert [learned.certified for learned in policy.segments.values()] == [False, False, True, True]
    assert (policy.target, policy.field_names) == (TARGET, ("country",))
    alone = history.take(slice(4_000))
    assert policy.segments["se"] == learn_segment(
        alone, TARGET, significance=TARGET.significance / 4, seed=4, segment_count=4
    )
    assert Gate(policy).held_by_reason(history.cases)["uncertified_segment"] == 30
    text = "\n".join(policy.explain())
    assert "Certified in 2 of 4 segments" in text and "Segment 'is': not certified" in text


@pytest.mark.parametrize("recipe", ["wide", "classic"])
@pytest.mark.parametrize("segments", [1, 64])
def test_params_fit_in_a_kafka_message(recipe, segments):
    history = draw(130_000, model=np.arange(130_000) % segments)
    history.cases.column("label_score")[:] *= -1e-100  # the longest that floats are written
    policy = learn_policy(history, TARGET, recipe=recipe, segment_by="model")
    lists = [s for learned in policy.segments.values() for s in learned.calibration_scores.values()]
    assert 19_900 < sum(map(len, lists)) <= 20_000
    assert len(policy.to_json()) < 700_000


def test_thinned_scores_keep_their_quantiles_and_are_the_ones_counted_with():
    history = draw(80_000)
    learned = learn_segment(history, TARGET, significance=Fraction(1, 20), seed=0, segment_count=50)
    order = np.random.default_rng(0).permutation(80_000)
    calibration, risk = history.take(order[:16_000]), history.take(order[16_000:])
    scores = calibration.cases.column("label_score")[calibration.action_was_correct == 1]
    expected = np.quantile(scores, np.arange(1, 201) / 201)
    assert learned.calibration_scores["allow"] == pytest.approx(expected, rel=0.01)
    policy = learn_policy(draw(100), TARGET).with_segment("", learned)
    assert (Gate(policy).reasons(risk.cases) == 0).sum() == learned.risk_split.acts > 0


def test_one_case_of_each_cluster_is_kept_whatever_the_outcomes():
    history = draw(6_000, card=[*(np.arange(5_900) // 2), *[""] * 100])
    flipped = replace(history, action_was_correct=1 - history.action_was_correct)
    recipe = replace(WIDE, calibration_fraction=0)
    first, second = (
        policy_run(each, TARGET, cluster_by="card", recipe=recipe).runs[""]
        for each in (history, flipped)
    )
    assert (first.candidates.errors + second.candidates.errors == first.candidates.acts).all()
    policy = learn_policy(history, RiskTarget(0.1), cluster_by="card")
    assert (policy.cluster_by, policy.field_names) == ("card", ("card",))
    text = "\n".join(policy.explain())
    assert "leaves 3,050 of 6,000" in text and "rate is per cluster" in text
    assert "100 of 6,000 cases have no 'card'" in text


def test_the_kept_case_is_not_always_a_clusters_first():
    history = draw(2_000, card=np.arange(2_000) // 2)
    history.action_was_correct[:] = np.arange(2_000) % 2
    candidates = policy_run(history, TARGET, cluster_by="card").runs[""].candidates
    assert candidates[0].errors / candidates[0].acts == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(
    ("fresh", "prior", "calibration", "prior_used"),
    [(1_000, 3_000, 0, 3_000), (1_000, 100, 200, 0), (1_000, 0, 200, 0), (5_000, 3_000, 1_000, 0)],
)
def test_a_prior_frees_all_cases_for_the_test_while_they_are_few(
    fresh, prior, calibration, prior_used
):
    learned = learn_segment(
        draw(fresh), TARGET, significance=Fraction(1, 40), seed=0, prior=draw(prior, seed=1)
    )
    assert (learned.risk_split.cases, learned.prior_cases) == (fresh - calibration, prior_used)


def test_a_prior_lends_neither_its_actions_nor_cases_of_the_tested_clusters():
    fresh, prior = draw(1_000, card=range(1_000)), draw(2_000, 1, card=range(500, 2_500))
    prior = replace(prior, cases=replace(prior.cases, actions=Categories.of(["refund"] * 2_000)))
    learned = learn_segment(
        fresh, TARGET, significance=Fraction(1, 40), seed=0, prior=prior, cluster_by="card"
    )
    assert (learned.prior_cases, learned.known_actions) == (1_500, ("allow", "block"))


@pytest.mark.parametrize(
    ("p_values", "certified"),
    [([0.02, 0.02, 0.04, 0.06], [0, 1, 2]), ([0.02, 0.03, 0.02, 0.04], [0, 2]), ([0.03] * 4, [])],
)
def test_a_stretch_hands_on_its_level_only_if_all_of_it_passed(p_values, certified):
    tests = fixed_sequence(
        [(np.array([0, 1]), Fraction(1, 40)), (np.array([2, 3]), Fraction(1, 40))],
        lambda rows, level: np.array(p_values)[rows] <= float(level),
    )
    assert tests.indices[tests.certified].tolist() == certified


def test_no_cases_certify_nothing():
    assert not learn_segment(draw(0), TARGET, significance=Fraction(1, 40), seed=0).certified


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"segment_by": "card"}, "65 different values, and at most 64"),
        ({"segment_by": "contry"}, "segment by 'contry': no case"),
        ({"cluster_by": "crd"}, "cluster by 'crd': no case"),
        ({"cluster_by": "proposed_action"}, "one case for each value"),
        ({"recipe": "narrow"}, "recipe must be one of"),
    ],
)
def test_unusable_options_are_refused(options, message):
    with pytest.raises(UserError, match=message):
        learn_policy(draw(65, card=range(65)), TARGET, **options)
