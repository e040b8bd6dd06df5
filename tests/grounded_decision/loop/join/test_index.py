"""The index of cases against a dict, in memory and on disk."""

import numpy as np
import pytest

from grounded_decision.loop.join import MemoryStore, index, runs
from grounded_decision.loop.join.index import CaseIndex
from grounded_decision.loop.join.store import Changes
from grounded_decision.loop.records.join_state import UNDECIDED, CaseFiles
from worker.join.rocks import DamagedStoreError, Stores


def alike_names(rng, count):
    """Many share their key, or their whole first word, as a few real hashes do."""
    keys, rest, second = (rng.integers(size, size=count, dtype=np.uint64) for size in (150, 2, 3))
    return np.column_stack(((keys * (2**32 // 149) % 2**32) << 32 | rest, second))


def change(cases, store, names, cohort):
    found, changes = cases.find(names), Changes()
    found["cohort"], found["kind"] = cohort, 1
    cases.add(found, changes)
    store.write(changes)


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_it_finds_the_newest_row_of_every_case_that_is_remembered(
    seed, on_disk, tmp_path, monkeypatch
):
    monkeypatch.setattr(index, "SMALL_RUN", 8)
    monkeypatch.setattr(index, "LARGEST_RUN", 500)
    monkeypatch.setattr(runs, "_ROWS_MERGED_AT_ONCE", 64)
    rng, state, expected = np.random.default_rng(seed), CaseFiles(), {}
    store = Stores(tmp_path, "sample", 1).open(0) if on_disk else MemoryStore()
    store.rows_in_memory, cases = 120, CaseIndex(store, state)
    for cohort in range(1, 200):
        given = alike_names(rng, rng.integers(1, 40))
        names, places = runs.distinct(given)
        assert (names[places] == given).all() and len(names) == len({*map(bytes, given)})
        remembered = [expected.get(bytes(name), 0) for name in names]
        remembered = [each * (each > state.forgotten_through) for each in remembered]
        found = cases.find(names)
        assert found["cohort"].tolist() == remembered
        assert ((found["kind"] == UNDECIDED) == (found["cohort"] == 0)).all()
        change(cases, store, names, cohort)
        expected |= dict.fromkeys(map(bytes, names), cohort)
        cases.forget(cohort - 60, changes := Changes())
        store.write(changes)
        if rng.random() < 0.1:
            cases = CaseIndex(store, state)
    assert 0 < len(state.runs) < 6
    cases.forget(200, changes := Changes())
    store.write(changes)
    assert not [*state.runs, *store.scan(b"", b"\xff"), *tmp_path.rglob("*.cases")]


@pytest.mark.parametrize(
    "harm",
    [
        lambda data: data[:-7],
        lambda data: b"",
        lambda data: data[:-84],
        lambda data: bytes(4096) + data[4096:],
        lambda data: data[:500] + bytes([data[500] ^ 4]) + data[501:],
        lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
        None,
    ],
)
def test_a_damaged_file_is_never_believed(harm, tmp_path):
    store, state = Stores(tmp_path, "sample", 1).open(0), CaseFiles()
    store.rows_in_memory = 100
    names, _ = runs.distinct(runs.names_of([b"%d" % number for number in range(200)]))
    change(CaseIndex(store, state), store, names, 1)
    (path,) = tmp_path.rglob("*.cases")
    path.write_bytes(harm(path.read_bytes())) if harm else path.unlink()
    with pytest.raises(DamagedStoreError):
        CaseIndex(store, state).find(names)
    assert not store.path.exists()
