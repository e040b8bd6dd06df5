from dataclasses import replace

import numpy as np
import pytest

from grounded_decision.cases.table import UNKNOWN
from grounded_decision.explain.replay import summarize, verdict
from tests.support.control_log import policy
from tests.support.episodes import replay_daily, scored_history


def summary_of(wrong, unreported):
    """Of each 1,000 cases, all acted on, the first `wrong` are and `unreported` get no outcome."""
    history, place = scored_history(np.random.default_rng(0), 4000, lambda _: 0), np.arange(4000)
    reported = np.where(np.isin(place % 1000, unreported), UNKNOWN, place % 1000 >= wrong)
    history = replace(history, action_was_correct=reported.astype(np.int8))
    options = {"on_alarm": "continue", "relearn": False, "steps": 10}
    return summarize(replay_daily(history, policy(acts_below=1), **options))


@pytest.mark.parametrize(
    ("wrong", "unreported", "words"),
    [
        (30, [], "3%, within the target"),
        (30, range(100, 110), "3% to 4%, within the target"),
        (81, range(32, 81), "3.2% to 8.1%. Too many acts have no outcome to tell"),
        (81, range(60, 81), "6% to 8.1%, above the target"),
    ],
)
def test_the_verdict_takes_a_side_only_if_no_missing_outcome_could_change_it(
    wrong, unreported, words
):
    assert words in verdict(summary_of(wrong, unreported))


def test_a_history_of_errors_alone_is_pointed_to_silence_means_correct():
    summary = summary_of(20, range(20, 1000))
    assert "2% to 100%" in verdict(summary)
    assert "--silence-means-correct" in summary.notes[-1]
