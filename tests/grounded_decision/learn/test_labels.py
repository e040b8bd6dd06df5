from dataclasses import replace

import numpy as np
import pytest

from grounded_decision.cases.table import UNKNOWN, Categories
from grounded_decision.errors import UserError
from grounded_decision.learn import RiskTarget, learn_policy
from grounded_decision.learn.labels import labelled_cases
from tests.support.ordinary import Process, history_of, spot_checked

TARGET = RiskTarget(0.05)
WHOLE = Process().draw(0)
SCORES = WHOLE.cases.column("label_score")
CHANCE = np.random.default_rng(1).random(len(WHOLE))


def labelled(share, history=WHOLE):
    outcomes = np.where(share > CHANCE, history.action_was_correct, UNKNOWN).astype(np.int8)
    return replace(history, action_was_correct=outcomes)


def test_spot_checks_certify_once_they_are_said_to_be_random():
    false, acts = Process().results(40, spot_checked, missing_at_random=True)
    assert (false <= 0.1, acts > 0.8) == (True, True)
    history = labelled(0.2)
    blank = np.count_nonzero(history.action_was_correct == UNKNOWN)
    text = "\n".join(learn_policy(history, TARGET, missing_at_random=True).explain())
    assert f"Left out: {blank:,} more cases" in text and "chance alone decided" in text
    without = learn_policy(history, TARGET)
    assert not without.certified
    assert "--missing-at-random" in "\n".join(without.explain())


ACTED = replace(WHOLE, was_acted_on=(np.arange(len(WHOLE)) % 10 > 0).astype(np.int8))
DECLINED = np.arange(len(WHOLE)) % 3 == 0
_ACTIONS = Categories(("allow", "decline"), DECLINED.astype(np.int32))
TWO_ACTIONS = replace(WHOLE, cases=replace(WHOLE.cases, actions=_ACTIONS))


@pytest.mark.parametrize(
    ("history", "cause"),
    [
        (labelled(np.where(ACTED.was_acted_on, 0.2, 0.1), ACTED), "of held ones"),
        (labelled(np.where(SCORES < 0.95, 0.2, 0)), "of high-scoring ones"),
        (labelled(np.where(SCORES < 0.5, 0.1, 0.3)), "of high-scoring ones"),
        (labelled(1 - WHOLE.action_was_correct), "all are wrong"),
        (labelled(np.where(DECLINED, 0.05, 0.6), TWO_ACTIONS), "of 'allow' ones"),
    ],
)
def test_labels_that_follow_the_verdict_action_or_score_are_refused(history, cause):
    with pytest.raises(UserError, match=f"{cause}, so outcomes are not missing at random"):
        learn_policy(history, TARGET, missing_at_random=True)


def test_spot_checks_do_not_favour_large_clusters():
    # 5.7% by card, but under 4% among the cards that have some outcome.
    cards = np.r_[np.arange(8_000), 8_000 + np.arange(60_000) // 15]
    rng = np.random.default_rng(5)
    wrong = rng.random(68_000) < np.where(cards < 8_000, 0.08, 0.01)
    history = history_of(rng.random(68_000), wrong)
    fields = {"card": Categories.of(list(map(str, cards)))}
    history = spot_checked(replace(history, cases=replace(history.cases, fields=fields)))
    policy = learn_policy(history, TARGET, cluster_by="card", missing_at_random=True)
    assert not policy.certified
    assert "leaves 12,000 of 68,000" in "\n".join(policy.explain())


def test_each_segment_is_checked_by_itself():
    country = np.array(["a"] * 10_000 + ["b"] * 9_990 + ["thin"] * 10)
    fields = {"country": Categories.of(country.tolist())}
    history = replace(ACTED, cases=replace(ACTED.cases, fields=fields))
    shares = np.select([country == "a", country == "b"], [0.2, 0.6], 0)
    options = {"segment_by": "country", "missing_at_random": True}
    policy = learn_policy(labelled(shares, history), TARGET, **options)
    assert [each.certified for each in policy.segments.values()] == [True, True, False]
    shares[(country == "b") & (ACTED.was_acted_on == 0)] = 0
    with pytest.raises(UserError, match="In segment 'b'"):
        learn_policy(labelled(shares, history), TARGET, **options)


def test_fair_labels_are_not_refused_just_because_there_are_many_segments():
    for seed in range(20):
        outcomes = np.where(np.random.default_rng(seed).random(len(WHOLE)) < 0.5, 1, UNKNOWN)
        history = replace(ACTED, action_was_correct=outcomes.astype(np.int8))
        for rows in np.array_split(np.arange(len(WHOLE)), 64):
            part = history.take(rows)
            assert len(labelled_cases(part, 59, 64, "")) == (part.action_was_correct == 1).sum()
