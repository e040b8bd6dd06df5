from dataclasses import replace
from zlib import crc32

import msgspec
import numpy as np
import pytest

from grounded_decision.cases.table import UNKNOWN, strings
from grounded_decision.loop.records.counts import Kind
from grounded_decision.loop.records.settings import DAY_MS, Settings
from grounded_decision.loop.relearn.attempt import Attempt
from grounded_decision.loop.relearn.sample import select_sample
from grounded_decision.policy.target import RiskTarget
from tests.support.episodes import scored_history, settled

SETTINGS = Settings(outcome_window_ms=DAY_MS)
ATTEMPT = Attempt(
    segment="",
    segment_index=0,
    segment_count=1,
    segmented_since=1,
    episode=5,
    opened_at_ms=0,
    number=1,
    since_cohort=0,
    through_cohort=10**6,
    settings=SETTINGS,
    target=RiskTarget(0.05),
    cluster_by=None,
    incumbents={},
)


def history(count):
    return scored_history(np.random.default_rng(0), count, lambda scores: 0.1)


def ids(part):
    return part.cases.case_ids.tolist()


def test_it_takes_the_first_cases_by_cohort_and_hash_however_they_arrive():
    rng, rows = np.random.default_rng(0), np.arange(9000)
    cases = settled(
        history(9000),
        cohort=rows // 700,
        activation=np.select([rows < 100, rows < 3000], [0, 4], 5),
        segment=rows % 2,
        kind=np.where(rows % 10 == 0, Kind.ACTED_UNCOUNTED, Kind.HELD),
    )
    ours = [row for row in rows if row % 2 == 0 and row % 10]
    fresh = sorted((r // 700, crc32(f"case-{r}".encode()), f"case-{r}") for r in ours if r >= 3000)
    whole = select_sample(ATTEMPT, [cases])
    assert ids(whole.history) == [case_id for *_, case_id in fresh[:500]]
    assert set(ids(whole.prior)) == {f"case-{row}" for row in ours if 100 <= row < 3000}
    for _ in range(3):
        repeated = rng.permutation(np.concatenate((rows, rows[::3])))
        batches = (cases.take(part) for part in np.array_split(repeated, 40))
        assert select_sample(ATTEMPT, batches).fingerprint == whole.fingerprint


def test_ids_that_share_a_hash_are_both_kept_and_a_resent_case_counts_once():
    assert crc32(b"plumless") == crc32(b"buckeroo")
    names = strings(["plumless", "buckeroo", "plumless", "a", "a", "b"])
    cases = history(6)
    cases = replace(cases, cases=replace(cases.cases, case_ids=names))
    batch = settled(cases, cohort=[2, 2, 3, 1, 4, 1], activation=[5, 5, 5, 4, 5, 4])
    sample = select_sample(ATTEMPT, [batch])
    assert (ids(sample.history), ids(sample.prior)) == (["buckeroo", "plumless", "a"], ["b"])


@pytest.mark.parametrize(
    ("missing_at_random", "expected"),
    [(False, [0, 0, 1, 0, 1]), (True, [1, 0, 1])],
)
def test_a_missing_outcome_is_wrong_or_left_out_unless_silence_means_correct(
    missing_at_random, expected
):
    silent = Kind.ACTED_SILENCE_IS_CORRECT
    reported = np.array([UNKNOWN, UNKNOWN, UNKNOWN, 0, 1, 1], np.int8)
    batch = settled(
        replace(history(6), action_was_correct=reported),
        cohort=np.arange(6),
        activation=5,
        kind=[Kind.HELD, Kind.ACTED, silent, silent, Kind.HELD, Kind.HELD_UNCOUNTED],
    )
    settings = msgspec.structs.replace(SETTINGS, missing_at_random=missing_at_random)
    sample = select_sample(msgspec.structs.replace(ATTEMPT, settings=settings), [batch])
    assert sample.history.action_was_correct.tolist() == expected
