from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from grounded_decision.cases.table import UNKNOWN, History
from grounded_decision.errors import UserError
from grounded_decision.history import read_history, write_history
from grounded_decision.learn import (
    Policy,
    RiskTarget,
    history_from_columns,
    learn_parameters,
    learn_policy,
    learn_segment,
)
from grounded_decision.simulate import simulate

TARGET = RiskTarget(0.05)
HISTORY = simulate(2_000)
LEARNERS = pytest.mark.parametrize("learn", [learn_policy, learn_parameters])


@LEARNERS
def test_repeated_ids_are_refused_however_the_history_was_made(learn, tmp_path):
    path = tmp_path / "h.csv"
    write_history(HISTORY, path)
    checked = read_history(path)
    twice = History.concatenate([checked, checked])
    write_history(twice, path)
    for history in (
        twice,
        checked.take(np.arange(2_001) % 2_000),
        read_history(path, repeats="keep"),
    ):
        with pytest.raises(UserError, match="'pay-0-0' occurs 2 times"):
            learn(history, TARGET)
    checked.cases.case_ids[1] = "pay-0-0"
    with pytest.raises(UserError, match="'pay-0-0' occurs 2 times"):
        learn(checked, TARGET)


def test_relearning_counts_each_id_once_and_never_in_its_prior_too():
    def learned(history, prior):
        return learn_segment(history, TARGET, significance=Fraction(1, 20), seed=0, prior=prior)

    fresh, earlier = HISTORY.take(slice(1_000)), HISTORY.take(slice(1_000, None))
    assert learned(History.concatenate([fresh, fresh]), HISTORY) == learned(fresh, earlier)


@LEARNERS
def test_a_history_with_no_outcome_is_refused(learn):
    blank = replace(HISTORY, action_was_correct=np.full(2_000, UNKNOWN, np.int8))
    with pytest.raises(UserError, match="empty in all 2,000 cases"):
        learn(blank, TARGET)


@pytest.mark.parametrize("field", ["action_was_correct", "was_acted_on", "outcome_at"])
def test_a_field_that_is_known_only_later_is_refused(field):
    table = {"label_score": [0.1], "proposed_action": "a", "action_was_correct": [1], "x": [1]}
    for attempt in (
        lambda: learn_policy(HISTORY, TARGET, segment_by=field),
        lambda: learn_policy(HISTORY, TARGET, cluster_by=field),
        lambda: learn_segment(HISTORY, TARGET, significance=0.05, seed=0, cluster_by=field),
        lambda: history_from_columns(table, fields=["x"], columns={field: "x"}),
        lambda: history_from_columns(table, fields=["x"], columns={"x": field}),
        lambda: Policy(learn_policy(HISTORY, TARGET).segments, segment_by=field),
    ):
        with pytest.raises(UserError, match="not known when a case is decided"):
            attempt()


@pytest.mark.parametrize("shares", [(1e-300, 0.95), (0.05, 1e-300)])
def test_a_vanishing_target_is_refused(shares):
    with pytest.raises(UserError, match="must be at least 1e-09"):
        RiskTarget(*shares)


def test_the_rule_says_that_a_case_on_a_learned_line_is_held_at_prefactor_0():
    learned = learn_policy(HISTORY, TARGET).segments[""]
    learned = replace(learned, operational_fk_prefactor=0.0, decision_line=0.1234567)
    assert "  - p_hat, if given, is not exactly 0.1234567" in learned.explain()
