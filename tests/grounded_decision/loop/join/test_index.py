"""The index of cases against a dict, in memory and on disk."""

import shutil
import time
from contextlib import suppress
from itertools import count

import numpy as np
import pytest

from grounded_decision.loop.join import MemoryStore, index, runs
from grounded_decision.loop.join.index import CaseIndex
from grounded_decision.loop.join.store import Changes
from grounded_decision.loop.records.join_state import UNDECIDED, CaseFiles
from worker.join import run_files
from worker.join.rocks import DamagedStoreError, Stores


def alike_names(rng, many):
    """Many share their key, or their whole first word, as a few real hashes do."""
    keys, rest, second = (rng.integers(size, size=many, dtype=np.uint64) for size in (150, 2, 3))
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
    monkeypatch.setattr(runs, "_FILTERED_FROM", 12)
    monkeypatch.setattr(runs, "_DIRECTORY_FROM", 100)
    monkeypatch.setattr(run_files, "_HUGE_PAGE", 1000)
    monkeypatch.setattr(run_files, "_MAPPED_AT_ONCE", 10_000)
    # Files are read through the map or row by row, as the faults of the last read suggest.
    monkeypatch.setattr(run_files, "_page_faults", count(step=seed * 2).__next__)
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
    assert not [*state.runs, *store.scan(b"", b"\xff")]
    deadline = time.monotonic() + 20
    while any(tmp_path.rglob("*.cases")):
        assert time.monotonic() < deadline
        store.write(Changes())


def test_a_crash_at_any_write_leaves_the_files_that_the_header_lists(tmp_path):
    store, state, listed = Stores(tmp_path / "live", "sample", 1).open(0), CaseFiles(), set()
    store.rows_in_memory, cases = 10, CaseIndex(store, state)
    for cohort in range(1, 2000):
        names, _ = runs.distinct(runs.names_of([b"%d/%d" % (cohort, n) for n in range(10)]))
        found, changes = cases.find(names), Changes()
        found["cohort"] = cohort
        cases.add(found, changes)
        changes.put([b"header"], [b"%06d.cases" % state.runs[-1].number])
        store.write(changes)
        crashed = tmp_path / str(cohort)
        # A flush that ends meanwhile may take a file away from under the copy.
        with suppress(shutil.Error):
            shutil.copytree(store.path, crashed / "sample-0")
            (name,) = Stores(crashed, "sample", 1).open(0).get([b"header"])
            assert name is None or (crashed / "sample-0" / name.decode()).exists()
            listed.add(name)
        if len(listed) > 8:
            break
    assert len(listed) > 8


@pytest.mark.parametrize("rows", [1, 63, 64, 1000, 4097])
def test_the_directory_finds_what_a_plain_search_does(rows, monkeypatch):
    monkeypatch.setattr(runs, "_DIRECTORY_FROM", 1)
    rng, spans = np.random.default_rng(rows), rows // runs._ROWS_PER_SPAN + 1
    at_edges = (np.arange(spans + 1)[:, None] * 2**32 // spans + [-1, 0, 1]).ravel() % 2**32
    keys = np.append(at_edges, rng.integers(2**32, size=300)).astype(np.uint32)
    run = runs.Run(None, np.sort(rng.choice(keys, rows)))
    assert (run._rows_through(keys) == run.keys.searchsorted(keys, "right")).all()


def test_the_filter_lets_through_every_key_of_its_run_and_few_others():
    keys = np.random.default_rng(0).integers(2**32, size=100_000, dtype=np.uint32)
    keys[:2] = 0, 2**32 - 1
    bits = runs.filter_of(np.sort(keys[:50_000]))
    byte, bit = runs._filter_places(keys, len(bits))
    passed = bits[byte] & bit != 0
    assert passed[:50_000].all() and passed[50_000:].mean() < 0.07


@pytest.mark.parametrize(
    "harm",
    [
        lambda data: data[:-7],
        lambda data: b"",
        lambda data: data[:-86],
        lambda data: bytes(4096) + data[4096:],
        lambda data: data[:500] + bytes([data[500] ^ 4]) + data[501:],
        lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
        lambda data: data[:16_100] + bytes([data[16_100] ^ 1]) + data[16_101:],
        None,
    ],
)
@pytest.mark.parametrize("row_by_row", [False, True])
def test_a_damaged_file_is_never_believed(harm, row_by_row, tmp_path):
    store, state = Stores(tmp_path, "sample", 1).open(0), CaseFiles()
    store.rows_in_memory = 100
    names, _ = runs.distinct(runs.names_of([b"%d" % number for number in range(200)]))
    change(CaseIndex(store, state), store, names, 1)
    (path,) = tmp_path.rglob("*.cases")
    path.write_bytes(harm(path.read_bytes())) if harm else path.unlink()
    with pytest.raises(DamagedStoreError):
        cases = CaseIndex(store, state)
        cases._files[0]._faults = 200 * row_by_row
        cases.find(names)
    assert not store.path.exists()
