from dataclasses import replace

import numpy as np
import pytest

from grounded_decision import EvidenceSnapshot
from grounded_decision.cases.table import UNKNOWN, Categories
from grounded_decision.errors import UserError
from grounded_decision.gate import Gate
from grounded_decision.learn import Policy, RiskTarget, learn_policy, learn_segment, policy_run
from grounded_decision.reasons import Reason
from grounded_decision.simulate import simulate
from tests.support.ordinary import DOUBLES, STEADY, history_of
from tests.support.weighted import ACTIONS, two_actions

HISTORY = simulate(20_000)
BLOCKS = HISTORY.cases.actions.isin(["block"])
TARGETS = {"allow": RiskTarget(0.02), "block": RiskTarget(0.3)}


def with_field(history, name, values):
    fields = {**history.cases.fields, name: Categories.of(list(values))}
    return replace(history, cases=replace(history.cases, fields=fields))


@pytest.mark.parametrize("weight_by", [None, "amount"])
def test_targets_of_a_thousandth_and_a_fifth_both_hold_and_both_act(weight_by):
    risks, acts = two_actions(3, weight_by).transpose(2, 0, 1)
    assert (risks <= [process.max_risk for process in ACTIONS.values()]).all()
    assert (acts > 0.4).all()


def test_each_pair_of_a_segment_and_an_action_has_its_own_target_and_share_of_the_level():
    policy = learn_policy(HISTORY, TARGETS, segment_by="country")
    assert list(policy.segments)[:3] == ["BR/allow", "BR/block", "DE/allow"]
    rows = HISTORY.cases.fields["country"].isin(["US"]) & BLOCKS
    level = TARGETS["block"].significance / 8
    alone = learn_segment(
        HISTORY.take(rows), TARGETS["block"], significance=level, seed=0, segment_count=8
    )
    assert policy.segments["US/block"] == replace(
        alone, action="block", required_fields=("country",)
    )
    assert Policy.from_json(policy.to_json()) == policy
    assert learn_policy(HISTORY, TARGETS, segment_by="proposed_action") == learn_policy(
        HISTORY, TARGETS
    )


def test_an_action_with_no_target_is_held_and_that_is_said():
    run = policy_run(HISTORY, {"allow": TARGETS["allow"]})
    assert run.policy.segments["allow"].significance == pytest.approx(0.05)
    assert Gate(run.policy).held_by_reason(HISTORY.cases)[Reason.UNKNOWN_SEGMENT] == BLOCKS.sum()
    assert "Any other action has no target, and is always held" in run.policy.explain()[1]
    assert f"{BLOCKS.sum():,} of 20,000 cases, since 'block' got no target" in run.notes[0]


@pytest.mark.parametrize("missing_at_random", [False, True])
@pytest.mark.parametrize("weight_by", [None, "amount"])
def test_an_action_is_not_certified_from_silence(missing_at_random, weight_by):
    outcomes = np.where(BLOCKS, UNKNOWN, HISTORY.action_was_correct).astype(np.int8)
    history = replace(HISTORY, action_was_correct=outcomes)
    policy = learn_policy(
        history, TARGETS, missing_at_random=missing_at_random, weight_by=weight_by
    )
    assert [learned.certified for learned in policy.segments.values()] == [True, False]
    (warning,) = policy.segments["block"].warnings
    assert all(word in warning for word in ("'block'", "--audit-rate", "--missing-at-random"))


def test_an_audited_half_of_one_action_certifies_it():
    blank = BLOCKS & (np.random.default_rng(0).random(len(HISTORY)) < 0.5)
    outcomes = np.where(blank, UNKNOWN, HISTORY.action_was_correct).astype(np.int8)
    policy = learn_policy(
        replace(HISTORY, action_was_correct=outcomes), TARGETS, missing_at_random=True
    )
    assert all(learned.certified for learned in policy.segments.values())


def test_a_rise_in_one_actions_errors_does_not_tighten_another():
    rising, steady = DOUBLES.draw(0), STEADY.draw(1).take(slice(1_000))
    steady = replace(steady, cases=replace(steady.cases, actions=Categories.of(["block"] * 1_000)))
    policy = learn_policy(
        rising.concatenate([rising, steady]), dict.fromkeys(TARGETS, RiskTarget(0.05))
    )
    assert [bool(each.period.rests_since_ms) for each in policy.segments.values()] == [True, False]


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ({"Allow": RiskTarget(0.1)}, "'Allow', which no case proposes.*are 'allow', 'block'"),
        ({}, "map each action"),
        ({"allow": 0.1}, "map each action"),
        (0.1, "must be a RiskTarget"),
        ({"allow": RiskTarget(0.1), "block": RiskTarget(0.1, 0.9)}, "same confidence"),
    ],
)
def test_bad_targets_are_refused(targets, message):
    with pytest.raises(UserError, match=message):
        learn_policy(HISTORY, targets)


def test_too_many_pairs_and_pairs_of_one_name_are_refused():
    with pytest.raises(UserError, match="at most 64"):
        learn_policy(
            with_field(HISTORY, "shop", map(str, np.arange(20_000) % 40)),
            TARGETS,
            segment_by="shop",
        )
    history = history_of(
        np.zeros(2), np.zeros(2, bool), ["x"], x=["a/b", "a"], proposed_action=["c", "b/c"]
    )
    with pytest.raises(UserError, match="named 'a/b/c'"):
        learn_policy(history, dict.fromkeys(["c", "b/c"], RiskTarget(0.1)), segment_by="x")


def test_only_the_named_models_rows_are_learned_from():
    history = with_field(HISTORY, "model", ["v1", "v2", "v2", ""] * 5_000)
    run = policy_run(history, RiskTarget(0.05), model="v1")
    alone = learn_policy(HISTORY.take(slice(0, None, 4)), RiskTarget(0.05), model="v1")
    assert run.policy == alone
    assert run.notes == ("Left out: 15,000 of 20,000 cases, which are not of model 'v1'.",)
    assert alone.explain()[0].startswith("Certified for model 'v1': with 95% confidence")
    decision = alone.decide(EvidenceSnapshot(label_score=0.0), "allow", model="v2")
    assert decision.reasons == (Reason.UNKNOWN_MODEL,)
    with pytest.raises(UserError, match="model 'v3': the history has 'v1', 'v2'"):
        learn_policy(history, RiskTarget(0.05), model="v3")
    with pytest.raises(UserError, match="must have a name"):
        learn_policy(history, RiskTarget(0.05), model="")
