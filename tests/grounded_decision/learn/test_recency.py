"""A certificate is for the history's end. benchmarks/learner/ordinary.py has the long runs."""

from dataclasses import replace

import numpy as np
import pytest

from grounded_decision.cases.table import NO_TIME
from grounded_decision.learn import Policy, RiskTarget, learn_policy, policy_run
from tests.support import ordinary
from tests.support.ordinary import DAY_MS, START_MS, Process, undated

TARGET = RiskTarget(0.05)


@pytest.mark.parametrize(
    ("process", "most_false", "fewest_acts"),
    [(ordinary.DOUBLES, 0.1, 0.5), (ordinary.CLIMBS, 0.25, 0.7)],
    ids=["doubles", "climbs"],
)
def test_a_rise_tightens_the_certificate(process, most_false, fewest_acts):
    false, acts = process.results(40)
    assert false <= most_false
    assert acts > fewest_acts
    assert process.results(10, undated)[0] >= 0.9


@pytest.mark.parametrize(
    "process", [ordinary.STEADY, ordinary.WEEKENDS], ids=["steady", "weekends"]
)
def test_a_history_that_does_not_rise_loses_under_a_point(process):
    assert process.results(30)[1] > process.results(30, undated)[1] - 0.01


@pytest.mark.parametrize("measure", ["error_rate_among_acts", "false_act_rate"])
def test_the_look_at_time_only_picks_among_what_was_certified_and_says_so(measure):
    history, target = ordinary.DOUBLES.draw(0), RiskTarget(0.05, measure=measure)
    dated, blind = (policy_run(each, target).runs[""] for each in (history, undated(history)))
    assert (dated.candidates.certified == blind.candidates.certified).all()
    assert blind.candidates.certified[dated.chosen]
    assert dated.learned.risk_split.acts < blind.learned.risk_split.acts
    assert dated.learned.period.rests_since_ms > START_MS + 0.75 * 56 * DAY_MS
    loaded = Policy.from_json(Policy.of(dated.learned).to_json())
    assert loaded.segments[""] == dated.learned
    text = "\n".join(loaded.explain())
    for words in ("Dates: 2024-10-04", "rests on the stretch since 2024-11-", "Errors rose"):
        assert words in text
    assert "rests on the whole" in "\n".join(
        learn_policy(ordinary.STEADY.draw(1), target).explain()
    )


def test_a_collapse_at_the_very_end_certifies_nothing_and_names_the_cause():
    history = Process(drift=np.ones_like).draw(0)
    history.action_was_correct[history.timestamp_ms > START_MS + 55.5 * DAY_MS] = -1
    learned = learn_policy(history, TARGET).segments[""]
    assert not learned.certified
    assert "No setting passes on those newest" in learned.warnings[0]


@pytest.mark.parametrize("days", [1, 3, 56])
def test_the_order_of_rows_with_one_date_is_no_sign_of_a_rise(days):
    history = replace(ordinary.STEADY, days=days).draw(1)
    history = replace(history, timestamp_ms=history.timestamp_ms // DAY_MS * DAY_MS)
    errors_last = history.take(np.argsort(-history.action_was_correct, kind="stable"))
    assert learn_policy(errors_last, TARGET).segments[""].period.rests_since_ms is None


def test_a_rise_is_found_from_months_alone_and_with_some_times_absent():
    history = replace(ordinary.DOUBLES, days=5).draw(0)
    times = history.timestamp_ms // DAY_MS * DAY_MS
    times[::7], times[1] = NO_TIME, 2**62
    period = learn_policy(replace(history, timestamp_ms=times), TARGET).segments[""].period
    assert period.rests_since_ms == period.last_ms == START_MS + 4 * DAY_MS


def test_no_rise_is_ruled_out_where_none_could_be_seen():
    history = ordinary.DOUBLES.draw(0)
    times = history.timestamp_ms
    for seen in (np.where(times < START_MS + 44 * DAY_MS, times, NO_TIME), times * 0 + START_MS):
        text = "\n".join(learn_policy(replace(history, timestamp_ms=seen), TARGET).explain())
        assert "No rise" not in text
        assert ("have no timestamp" in text) == (NO_TIME in seen)


def test_a_rise_too_faint_for_each_segment_is_found_in_all_together():
    assert ordinary.results_in_segments(ordinary.DOUBLES, 10)[0] <= 0.3


def test_the_classic_recipe_takes_no_notice_of_time():
    history = ordinary.DOUBLES.draw(0)
    history.action_was_correct[::2] = 1
    dated, blind = (learn_policy(h, TARGET, recipe="classic") for h in (history, undated(history)))
    assert dated == blind
    assert dated.certified
