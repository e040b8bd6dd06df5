from msgspec.structs import replace

from grounded_decision.loop.join import MemoryStore
from grounded_decision.loop.records.counts import MAX_SOURCES, OTHER_SOURCES
from grounded_decision.loop.records.ledger import Life
from tests.support.joining import START_MS, WINDOW_MS, DrivenJoin, decisions, time_passes

T = START_MS
LATER = T + 5 * WINDOW_MS


def beats(at_ms, *sources, retired=None):
    marks = [replace(mark, retired=retired or {}) for mark in time_passes(at_ms, alive=False)]
    return [*(Life(at_ms, at_ms, True, source) for source in sources), *marks]


def test_a_silent_source_is_remembered_after_its_heartbeats_have_left_the_ledger():
    driven = DrivenJoin().run(*beats(T, "bank", "reviews"))
    driven.run(decisions(["a"], T), *beats(LATER, "reviews"))
    assert driven.checkpoint.replay_from >= 4
    driven.restart(MemoryStore())
    driven.run(*beats(LATER + 1000, "reviews"))
    assert (driven.settled, driven.progress.sources) == ([], {"bank": T, "reviews": LATER + 1000})
    assert driven.run(*beats(LATER + 2000, "bank")).settled_cases() == {"a": (True, -1)}


def test_a_retired_source_must_vouch_again_once_it_is_back():
    retired = {"bank": LATER}
    driven = DrivenJoin().run(*beats(T, "bank", "reviews"), decisions(["a"], T))
    driven.run(*beats(LATER, "reviews", retired=retired), Life(T + 1, LATER, True, "bank"))
    assert (len(driven.settled), list(driven.progress.sources)) == (1, ["reviews"])
    driven.run(*beats(LATER + 1, "bank", retired=retired), decisions(["b"], LATER))
    driven.run(*beats(2 * LATER, "reviews", retired=retired))
    assert list(driven.settled_cases()) == ["a"]


def test_sources_past_the_limit_share_a_name_so_that_the_checkpoint_fits_its_offset():
    names = [f"{number:064}" for number in range(100)]
    sources = DrivenJoin().run(*beats(T, *names)).checkpoint.sources
    assert list(sources) == [*names[:MAX_SOURCES], OTHER_SOURCES]
    assert len(str(sources)) < 3000


def test_watermarks_from_a_clock_that_ran_ahead_vouch_for_nothing_once_it_is_back():
    driven = DrivenJoin()
    for step in range(100):
        driven.run(Life(T, LATER + step, True), *time_passes(LATER + step, alive=False)[1:])
    driven.run(*time_passes(LATER, alive=False), *beats(T + 1, ""), decisions(["a"], T + 1))
    assert (driven.progress.watermark, driven.settled) == (T + 1, [])
    assert driven.run(*beats(T + 2 * WINDOW_MS, "")).settled_cases() == {"a": (True, -1)}


def test_once_the_last_source_is_retired_any_outcome_is_a_sign_of_life_again():
    driven = DrivenJoin().run(*beats(T, ""), decisions(["a"], T), *time_passes(LATER))
    driven.run(*beats(LATER, retired={"": LATER}), Life(T + 1, LATER, True))
    driven.restart(MemoryStore())
    assert (driven.run().settled, driven.progress.heartbeats) == ([], False)
    assert driven.run(*time_passes(LATER + 1)).settled_cases() == {"a": (True, -1)}
