from grounded_decision.loop.control import Hold
from grounded_decision.loop.counts import Kind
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
