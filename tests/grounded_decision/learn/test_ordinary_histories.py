"""The defaults on histories as people have them. benchmarks/learner has the long runs."""

from dataclasses import replace

import numpy as np
import pytest

from grounded_decision import EvidenceSnapshot
from grounded_decision.learn import (
    WIDE,
    Policy,
    RiskTarget,
    learn_parameters,
    learn_policy,
    policy_run,
)
from tests.support import ordinary
from tests.support.ordinary import Process, history_of
from tests.support.populations import most_misses_expected, with_graph

TARGET = RiskTarget(0.05)


@pytest.mark.parametrize("count", [80, 5_000])
def test_no_rule_reaches_past_the_scores_that_were_tested(count):
    scores = np.random.default_rng(0).uniform(0, 0.06, count)
    policy = learn_policy(history_of(scores, scores < 0, was_acted_on=scores > 0), TARGET)
    verdicts = [policy.decide(EvidenceSnapshot(label_score=s), "allow") for s in (0.05, 0.06, 0.99)]
    assert [each.reasons for each in verdicts] == [(), ("unusual_case",), ("unusual_case",)]
    assert "(the highest that was tested)" in "\n".join(policy.explain())


def test_what_was_tested_goes_by_action_and_needs_an_outcome():
    rng = np.random.default_rng(0)
    actions = rng.choice(["allow", "refund"], 20_000).astype(object)
    scores = rng.random(20_000) * np.where(actions == "refund", 0.06, 0.5)
    actions[np.random.default_rng(0).permutation(20_000)[0]] = "only calibrated"
    scores[:50] = np.linspace(0.6, 1, 50)
    history = history_of(scores, scores < 0, proposed_action=actions)
    history.action_was_correct[:50] = -1
    policy = Policy.from_json(learn_policy(history, TARGET).to_json())
    for action, score, reasons in [
        ("allow", 0.49, ()),
        ("allow", 0.7, ("unusual_case",)),
        ("refund", 0.05, ()),
        ("refund", 0.1, ("unusual_case",)),
        ("only calibrated", 0.01, ("unknown_action",)),
    ]:
        assert policy.decide(EvidenceSnapshot(label_score=score), action).reasons == reasons


def test_a_score_that_only_calibrated_was_not_tested():
    scores = np.linspace(0, 0.06, 5_000)
    scores[np.random.default_rng(0).permutation(5_000)[0]] = 0.99
    learned = learn_policy(history_of(scores, scores < 0), TARGET).segments[""]
    assert learned.calibration_scores["allow"][-1] == 0.99
    assert learned.cutoff("allow") <= 0.06


@pytest.mark.parametrize(
    "process",
    [ordinary.PAYMENTS, ordinary.rising_with_the_score(0.0015, 100_000)],
    ids=["spread", "rising"],
)
def test_with_rare_errors_the_default_is_not_behind_holm(process):
    false, acts = process.results(20)
    assert acts > process.results(20, recipe=replace(WIDE, procedure="holm"))[1] - 0.01
    assert acts > 0.8
    assert 20 * false <= most_misses_expected(20, 0.05)


def test_steps_are_fine_at_both_ends():
    assert 0.998 < ordinary.TOP_THOUSANDTH.results(10)[1] < 0.9997
    assert 0.015 < ordinary.LOWEST_FIFTIETH.results(20)[1] < 0.022


@pytest.mark.parametrize("max_risk", [0.05, 0.1], ids=["nothing certified", "all certified"])
def test_a_score_that_is_confidence_is_named_with_its_remedy(max_risk):
    history = Process().draw(0)
    scores, wrong = history.cases.column("label_score"), history.action_was_correct == 0
    text = "\n".join(learn_policy(history_of(1 - scores, wrong), RiskTarget(max_risk)).explain())
    assert "runs backwards" in text and "give 1 minus it" in text
    assert "improve the model" not in text
    for fair in (scores, np.roll(scores, 1), np.zeros(len(scores))):
        assert "backwards" not in "\n".join(learn_policy(history_of(fair, wrong), TARGET).explain())


def test_each_actions_rate_is_given_and_one_above_the_target_is_named():
    rng = np.random.default_rng(0)
    declined = rng.random(20_000) < 0.1
    wrong = rng.random(20_000) < np.where(declined, 0.069, 0.02)
    actions = np.where(declined, "decline", "allow")
    history = history_of(rng.random(20_000), wrong, proposed_action=actions)
    learned = learn_policy(history, RiskTarget(0.03)).segments[""]
    total = learned.risk_split
    assert np.sum(list(learned.by_action.values()), axis=0).tolist() == [total.acts, total.errors]
    acts, errors = learned.by_action["decline"]
    assert errors / acts == pytest.approx(0.069, abs=0.01)
    text = "\n".join(learned.explain())
    assert f"Action 'decline': {acts:,} acts, {errors} wrong" in text and "Action 'allow'" in text
    assert "The error rate of 'decline' is above 3%" in text


@pytest.mark.parametrize("graph", [False, True])
@pytest.mark.parametrize("max_risk", [0.2, 0.05, 0.0015])
@pytest.mark.parametrize("recipe", ["wide", "classic"])
def test_at_least_is_exact(recipe, max_risk, graph):
    def flawless(count):
        columns = {"support": np.ones(count)} if graph else {}
        history = history_of(np.linspace(0, 1, count), np.zeros(count, bool), **columns)
        return learn_policy(history, RiskTarget(max_risk), recipe=recipe).segments[""]

    advice = flawless(10).warnings[0]
    fewest = int(advice.split("Collect at least ")[1].split()[0].replace(",", ""))
    assert flawless(fewest).certified
    assert not any(flawless(fewest - less).certified for less in (1, 2, 3))


def test_a_check_that_is_off_is_not_mentioned():
    text = "\n".join(learn_policy(Process().draw(0), TARGET).explain())
    assert not any(word in text for word in ("p_hat", "degree", "support", "held out"))


def test_no_candidate_is_tested_twice_and_the_starts_spend_no_more_than_the_level():
    for seed in range(10):
        history = with_graph(0.2).draw(np.random.default_rng(seed), 3_000)
        history.action_was_correct[np.random.default_rng(0).permutation(3_000)[:600]] |= (
            np.arange(600) % 8 > 0
        )
        tests = policy_run(history, TARGET).runs[""].candidates.tests
        assert len(set(tests.indices)) == len(tests.indices)
        # Each start fails at once, so each test made shows that start's own share.
        assert not tests.certified.any()
        assert tests.levels.sum() == pytest.approx(0.05)


def test_the_classic_recipe_gives_what_it_gave_in_release_0_1_0():
    history = with_graph().draw(np.random.default_rng(0), 8_000)
    # The last bit of numpy's exp depends on the processor, and a version hashes every bit.
    history.cases.evidence[:] = history.cases.evidence.round(6)
    learned = learn_parameters(history, TARGET)
    assert learned.fingerprint == "params@c4e713aaae2a"
