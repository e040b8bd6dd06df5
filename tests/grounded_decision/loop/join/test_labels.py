import random
from itertools import permutations

import pytest

from grounded_decision.loop.join import MemoryStore
from grounded_decision.loop.join.labels import MAX_OUTCOME_IDS
from grounded_decision.loop.records.counts import DELAYS_AT, LATE_ERRORS_AT, Kind
from tests.support.joining import (
    START_MS,
    WINDOW_MS,
    DrivenJoin,
    decisions,
    outcomes,
    time_passes,
)

T = START_MS
SETTLES = T + WINDOW_MS + 1000


def label_after(entries, together):
    driven = DrivenJoin()
    for batch in [entries] if together else [[entry] for entry in entries]:
        driven.run(*batch)
    ((_, correct),) = driven.run(*time_passes(SETTLES)).settled_cases().values()
    assert driven.totals()["errors"] == (correct == 0)
    return correct


@pytest.mark.parametrize("seed", range(40))
def test_each_outcome_id_has_its_own_last_word_in_any_order_and_form(seed):
    rng = random.Random(seed)
    second_action = rng.random() < 0.5
    said = [
        (rng.choice(["", "x", "y"][: 1 + seed % 3]), rng.randrange(3), rng.random() < 0.3)
        for _ in range(rng.randint(1, 6))
    ]
    last = {outcome_id: wrong for outcome_id, _, wrong in sorted(said)}
    entries = [decisions(["a"], T, action_class=second_action)]
    for outcome_id, time, wrong in said:
        is_label = rng.random() < 0.5
        correct = wrong if is_label and second_action else not wrong
        entries.append(outcomes(["a"], correct, time, T, [outcome_id], is_label))
    for together in (True, False, False):
        rng.shuffle(entries)
        assert label_after(entries, together) == (not any(last.values()))


@pytest.mark.parametrize(("ids", "correct"), [(MAX_OUTCOME_IDS, 1), (MAX_OUTCOME_IDS + 1, 0)])
@pytest.mark.parametrize("together", [True, False])
def test_past_the_limit_of_ids_a_case_stays_wrong(ids, correct, together):
    sent = [outcomes(["a"], n >= ids, n, T, [f"d{n % ids}"]) for n in range(2 * ids)]
    assert label_after([decisions(["a"], T), *sent], together) == correct


def test_a_label_follows_the_proposal_that_counts():
    held, acted = decisions(["a"], T, acted=False), decisions(["a"], T, action_class=1)
    for entries in permutations([held, acted, outcomes(["a"], False, T, T, is_label=True)]):
        assert label_after(entries, together=False) == 1


def test_a_hold_that_counts_replaces_one_that_does_not():
    invalid, mended = (decisions(["a"], T, kind=kind) for kind in (Kind.HELD_UNCOUNTED, Kind.HELD))
    for entries in ([invalid, mended], [mended, invalid]):
        driven = DrivenJoin().run(entries[0]).run(entries[1]).run(*time_passes(SETTLES))
        assert [part.rows["kind"].tolist() for part in driven.settled] == [[Kind.HELD]]
        assert driven.totals()["cases"] == 1


def test_an_outcome_is_counted_when_it_meets_its_case_or_else_as_unmatched():
    driven = DrivenJoin().run(outcomes(["early", "none"], False, T, T))
    assert +driven.join.results == {}
    driven.run(decisions(["early"], T), *time_passes(SETTLES))
    assert +driven.join.results == {"wrong": 1, "unmatched": 1}


def test_slices_count_errors_by_their_delay_and_late_ones_once():
    driven = DrivenJoin().run(decisions("abc", T), *time_passes(T), outcomes("a", False, T, T))
    driven.run(outcomes("b", False, T, T + 3000))
    driven.restart(MemoryStore())
    driven.run(*time_passes(SETTLES), outcomes("c", False, T, SETTLES))
    driven.run(outcomes("c", False, T, SETTLES))
    own, arrival = (cells for _, cells in sorted(driven.slices.items()))
    # 128 times the root of 3 s in 10 s is 70.
    assert own[DELAYS_AT:].nonzero()[0].tolist() == [0, 70]
    assert (arrival[LATE_ERRORS_AT], arrival.sum()) == (1, 1)
