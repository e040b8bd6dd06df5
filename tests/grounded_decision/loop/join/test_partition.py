from itertools import permutations

import pytest

from grounded_decision.loop.join import MemoryStore, archive
from grounded_decision.loop.join.store import HEADER_KEY
from grounded_decision.loop.records.ledger import Life
from tests.support.joining import (
    START_MS,
    WINDOW_MS,
    DrivenJoin,
    decisions,
    outcomes,
    time_passes,
    watermark,
)

T = START_MS
SETTLES = T + WINDOW_MS + 1000


def totals(cases, acts, errors, labelled):
    return {"cases": cases, "acts": acts, "errors": errors, "outcomes": labelled}


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("order", list(permutations([(1, False), (2, True), (3, False)])))
@pytest.mark.parametrize("flip", [False, True])
def test_revisions_in_any_order_and_twice_give_one_trial_with_the_newest_label(
    order, together, flip
):
    driven = DrivenJoin().run(decisions(["a"], T))
    sent = [outcomes(["a"], correct != flip, T + at, T + 10) for at, correct in order * 2]
    for entries in [sent] if together else [[entry] for entry in sent]:
        driven.run(*entries)
    assert driven.totals() == totals(1, 1, 0 if flip else 1, 1)


@pytest.mark.parametrize("labels", [(True, False), (False, True)])
def test_on_a_tie_wrong_wins(labels):
    sent = [outcomes(["a"], correct, T, T) for correct in labels]
    at_once = DrivenJoin().run(decisions(["a"], T), *sent)
    in_turn = DrivenJoin().run(decisions(["a"], T)).run(sent[0]).run(sent[1])
    assert at_once.totals() == in_turn.totals() == totals(1, 1, 1, 1)


def test_a_repeated_case_counts_once_under_its_first_act():
    driven = DrivenJoin().run(decisions(["a"], T, acted=False), outcomes(["a"], False, T, T))
    driven.run(decisions(["a"], T + 2000, activation=2)).run(
        decisions(["a"], T + 3000, activation=3)
    )
    assert driven.totals() == driven.totals(activation=2) == totals(1, 1, 1, 1)
    driven.run(*time_passes(SETTLES + 5000))
    assert sum(map(len, driven.settled)) == 1
    assert driven.settled_cases() == {"a": (True, 0)}


def test_an_act_on_a_case_that_settled_as_held_is_still_watched():
    driven = DrivenJoin().run(decisions(["a"], T, acted=False), *time_passes(SETTLES))
    driven.run(decisions(["a"], SETTLES), outcomes(["a"], False, SETTLES, SETTLES))
    assert driven.totals() == totals(2, 1, 1, 1)


def test_an_early_outcome_joins_once_across_a_wiped_disk():
    driven = DrivenJoin().run(outcomes(["a"], False, T, T), *time_passes(T + 1))
    driven.restart(MemoryStore())
    driven.run(decisions(["a"], T + 5000), *time_passes(SETTLES + 5000))
    assert driven.totals() == totals(1, 1, 1, 1)
    assert driven.progress.unmatched_outcomes == 0


def test_an_outcome_that_waited_for_a_lagging_decider_survives_a_rebuild():
    late = T + 5 * WINDOW_MS
    driven = DrivenJoin().run(outcomes(["a"], False, T, T), watermark("outcomes", late))
    driven.run(decisions(["a"], late), *time_passes(late))
    driven.restart(MemoryStore())
    assert driven.run(*time_passes(late + 2 * WINDOW_MS)).settled_cases() == {"a": (True, 0)}


def test_a_report_has_only_the_rows_that_changed_since_the_checkpoint():
    driven = DrivenJoin().run(decisions(["a", "b", "c"], T, segment=[0, 1, 2]))
    driven.append(outcomes(["b"], False, T, T))
    driven.read()
    for store in (driven.store, MemoryStore()):
        driven.restart(store)
        driven.read()
        assert driven.join.report().counts["segment"].tolist() == [1]


def test_an_outcome_that_never_finds_its_case_is_counted_and_expires():
    driven = DrivenJoin().run(outcomes(["a"], False, T, T), *time_passes(SETTLES))
    assert driven.progress.unmatched_outcomes == 1
    driven.run(decisions(["a"], SETTLES), *time_passes(SETTLES + 2 * WINDOW_MS))
    assert driven.settled_cases() == {"a": (True, -1)}
    assert driven.progress.unmatched_outcomes == 1


def test_an_outcome_after_settling_is_late_and_changes_nothing():
    driven = DrivenJoin().run(decisions(["a", "b"], T), outcomes(["b"], True, T, T))
    driven.run(*time_passes(SETTLES), outcomes(["a", "b"], [False, True], SETTLES, SETTLES))
    assert driven.progress.late_outcomes == 1
    assert driven.totals() == totals(2, 2, 0, 1)
    assert driven.settled_cases() == {"a": (True, -1), "b": (True, 1)}


def test_errors_count_for_the_params_that_decided():
    driven = DrivenJoin().run(decisions(["a"], T, activation=1), decisions(["b"], T, activation=2))
    driven.run(outcomes(["a"], False, T + 5, T + 5))
    assert (driven.totals(1), driven.totals(2)) == (totals(1, 1, 1, 1), totals(1, 1, 0, 0))


def test_a_decision_stamped_into_a_settled_cohort_joins_the_oldest_open_one():
    driven = DrivenJoin().run(*time_passes(SETTLES + 5000), decisions(["a"], T))
    assert [key[0] for key in driven.counts] == [driven.progress.settled_through + 1000]
    assert driven.run(*time_passes(SETTLES + 6000)).settled_cases() == {"a": (True, -1)}


def test_nothing_settles_until_the_window_has_passed_everywhere_and_the_feed_lives():
    def settles(*entries):
        return bool(DrivenJoin().run(decisions(["a"], T), *entries).settled)

    life, outcomes_read = Life(SETTLES, SETTLES, False), watermark("outcomes", SETTLES)
    assert settles(*time_passes(SETTLES))
    assert not settles(*time_passes(SETTLES - 1))
    assert not settles(*time_passes(SETTLES + 10**6, alive=False))
    assert not settles(life, outcomes_read)
    assert not settles(life, outcomes_read, watermark("evidence", SETTLES, [0], count=2))
    assert settles(life, outcomes_read, watermark("evidence", SETTLES, [0, 1], count=2))
    assert not settles(
        life,
        *(watermark(source, SETTLES, needs_heartbeats=True) for source in ("outcomes", "evidence")),
    )


def test_with_heartbeats_a_returning_feeds_backlog_counts():
    back = T + 10 * WINDOW_MS
    driven = DrivenJoin().run(Life(T, T, True), decisions(["a", "b"], T), *time_passes(back, False))
    driven.run(outcomes(["a"], False, T, back), *time_passes(back + 1))
    # The heartbeat is read before the last outcome, which is on another partition.
    driven.run(Life(back, back + 5, True), watermark("evidence", back + 9))
    assert not driven.settled
    driven.run(outcomes(["b"], False, T, back), watermark("outcomes", back + 9))
    assert driven.settled_cases() == {"a": (True, 0), "b": (True, 0)}


def test_much_settles_in_bounded_steps_and_is_then_forgotten(monkeypatch):
    monkeypatch.setattr(archive, "CASES_PER_STEP", 20)
    driven = DrivenJoin()
    for block in range(10):
        driven.run(decisions([f"{block}-{n}" for n in range(10)], T + block * 400))
    driven.append(*time_passes(T + 10 * WINDOW_MS))
    driven.read()
    driven.publish()
    assert len(driven.settled_cases()) == 20
    assert driven.progress.settled_through < T + 1000
    driven.run()
    assert [len(part) for part in driven.settled] == [20] * 5
    assert list(driven.store._values) == [HEADER_KEY]
    assert driven.checkpoint.replay_from == len(driven.ledger)
