from dataclasses import replace

import pytest

from grounded_decision.loop.records.control import Hold
from grounded_decision.loop.records.counts import Kind
from grounded_decision.policy.policy import Policy
from tests.support.control_log import learned, policy
from tests.support.streams import Watched


def test_a_cold_start_says_what_it_waits_for():
    watched = Watched(None, max_risk=0.05)
    watched.settle(kind=Kind.HELD, right=120)
    watched.report(watched.cohorts(1), kind=Kind.HELD, missing=1500)
    assert watched.segment.notes == [
        "Holding: there are no certified params yet.",
        "Re-learning waits for 500 settled cases decided since 2024-10-04 00:00:00 UTC. It has "
        "120, and 1,500 more are inside their 1d outcome window. Held cases need outcomes too.",
    ]
    watched.settle(kind=Kind.HELD, right=380)
    assert "next attempt is starting" in watched.segment.notes[1]


def test_a_hold_names_who_and_why():
    watched = Watched()
    watched.log.operator(Hold, note="model swap")
    assert watched.segment.notes == [
        "Held by ada since 2024-10-04 00:00:00 UTC (model swap). `resume` lifts the hold."
    ]


def test_held_cases_without_outcomes_make_relearning_stuck():
    watched = Watched()
    watched.settle(wrong=100)
    assert not watched.segment.episode.stuck
    watched.settle(kind=Kind.HELD, missing=600)
    assert watched.segment.episode.stuck
    assert "100% of held cases get no outcome" in watched.segment.notes[-1]


def test_a_feed_of_errors_alone_is_pointed_to_silence_means_correct():
    watched = Watched()
    watched.settle(wrong=20, missing=980)
    assert "--silence-means-correct" in watched.segment.notes[-1]


def test_missing_labels_are_mentioned_only_above_a_fifth_of_the_target():
    for missing, mentioned in ((10, False), (11, True)):
        watched = Watched()
        watched.settle(right=1000 - missing, missing=missing)
        assert bool(watched.segment.remedies) == mentioned


def test_with_relearning_off_an_alarm_says_how_to_go_on():
    watched = Watched(relearn=False)
    watched.settle(wrong=100)
    assert watched.segment.notes[-1] == "Re-learning is off. Run `relearn`, or publish params."


def test_without_params_or_a_target_it_asks_for_one():
    assert "--max-risk" in Watched(None).segment.notes[0]


@pytest.mark.parametrize("held_errors", [0, 100])
@pytest.mark.parametrize("silent", [(), ("refund",)])
def test_the_advice_on_a_feed_of_errors_outlasts_the_start_of_the_hold(held_errors, silent):
    watched = Watched(silence_means_correct=silent)
    watched.settle(wrong=20, missing=980)
    watched.settle(5, kind=Kind.HELD, wrong=held_errors, missing=900)
    first, second = watched.segment.remedies
    assert ("Only errors" in first, "did not cover" in first) == (True, bool(silent))
    assert ("--audit-rate" in second, "--missing-at-random" in second) == (True, False)


@pytest.mark.parametrize(("right", "suggested"), [(0, False), (400, True)])
def test_missing_at_random_is_suggested_only_if_right_outcomes_come_too(right, suggested):
    watched = Watched(None, max_risk=0.05)
    watched.settle(kind=Kind.HELD, right=right, wrong=50, missing=500)
    assert ("--missing-at-random" in watched.segment.remedies[0]) == suggested


def test_declared_silence_is_never_told_to_try_missing_at_random():
    watched = Watched(silence_means_correct=("allow",))
    watched.settle(kind=Kind.ACTED_SILENCE_IS_CORRECT, wrong=3, missing=300)
    watched.settle(kind=Kind.HELD, right=20, missing=180)
    (remedy,) = watched.segment.remedies
    assert ("held cases" in remedy, "--missing-at-random" in remedy) == (True, False)


def test_status_says_when_later_params_lack_a_silent_action():
    watched = Watched(None, max_risk=0.05, silence_means_correct=("Allow",))
    assert watched.status.notes == []
    watched.log.publish(policy())
    assert "names 'Allow', but the actions of the params are 'allow'" in watched.status.notes[0]


@pytest.mark.parametrize(("size", "notes"), [(1, [True]), (10, [])])
def test_params_that_cluster_ask_for_cluster_size_before_any_alarm(size, notes):
    clustered = replace(learned(), cluster_by="ring", cases_before_clustering=9)
    status = Watched(Policy.of(clustered), cluster_size=size).status
    assert ["Set --cluster-size" in note for note in status.notes] == notes
