import gzip
import resource
from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest

from grounded_decision.cases.schema import EVIDENCE_FIELDS
from grounded_decision.errors import UserError
from grounded_decision.history import read_history, write_history
from grounded_decision.loop import export
from grounded_decision.loop.records.counts import Kind, Label
from grounded_decision.loop.records.settled import Settled
from grounded_decision.spool import spool_for
from tests.support.control_log import START_MS, ControlLog, policy

VERSIONS = ControlLog(policy()).state.history.listed


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(export, "_BLOCK_CASES", 40)


def batch(rng, first_ms, count=100, has_support=False, **texts):
    """Ids repeat, within the batch and between batches, and so do times."""
    evidence = np.full((count, len(EVIDENCE_FIELDS)), np.nan)
    evidence[:, 0] = rng.random(count)
    evidence[:, EVIDENCE_FIELDS.index("support")] = 0.5 if has_support else np.nan
    return Settled.of(
        [b"case-%d" % number for number in rng.integers(400, size=count)],
        {name: [value] * count for name, value in {"proposed_action": "allow", **texts}.items()},
        decided_at=START_MS + first_ms + rng.integers(50, size=count),
        labelled_at=START_MS + 1000,
        kind=rng.integers(len(Kind), size=count),
        label=rng.integers(len(Label), size=count),
        evidence=evidence,
    )


def batches():
    rng = np.random.default_rng(0)
    # Two columns are filled only in the last cases.
    late = batch(rng, 200, has_support=True, country="=NO")
    return [batch(rng, 30), late, batch(rng, 0, count=0), batch(rng, 0), batch(rng, 20)]


def write(settled, path, missing_at_random=False):
    with spool_for(path) as spool:
        cases = export.CountedCases(spool, iter(settled))
        missing = export.write_export(cases, VERSIONS, path, missing_at_random=missing_at_random)
    return len(cases), missing


@pytest.mark.parametrize("missing_at_random", [False, True])
@pytest.mark.parametrize("ending", ["jsonl", "jsonl.gz", "csv", "csv.gz", "parquet"])
def test_each_counted_case_comes_once_as_first_decided(tmp_path, ending, missing_at_random):
    cases, first = Settled.concatenate(batches()), {}
    for row in sorted(range(len(cases)), key=lambda row: cases.rows["decided_at"][row]):
        if "UNCOUNTED" not in Kind(cases.rows["kind"][row]).name:
            first.setdefault(cases.case_ids[row], row)
    expected = export.exported(cases.take(np.array([*first.values()])), VERSIONS)
    known = expected.action_was_correct >= 0
    whole, in_blocks = tmp_path / f"whole.{ending}", tmp_path / f"blocks.{ending}"
    write_history(expected.take(known) if missing_at_random else expected, whole)

    assert write(batches(), in_blocks, missing_at_random) == (len(first), (~known).sum())
    assert contents(in_blocks) == contents(whole)
    assert set(read_history(in_blocks, fields=["country"]).cases.fields["country"].names) == {
        "",
        "=NO",
    }
    assert sorted(tmp_path.iterdir()) == [in_blocks, whole]


def contents(path):
    if path.suffix == ".parquet":
        return (table := pl.read_parquet(path)).schema, table.rows()
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def test_a_topic_with_nothing_in_it_has_no_cases(tmp_path):
    with spool_for(tmp_path / "out.csv") as spool:
        assert not export.CountedCases(spool, [])


def test_a_missing_folder_is_refused_before_any_case_is_read(tmp_path):
    with pytest.raises(UserError, match=r"Cannot write .*out\.csv: No such file"):
        write(None, tmp_path / "absent" / "out.csv")


@contextmanager
def files_of_at_most(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_disk_that_fills_up_leaves_the_old_file(tmp_path):
    (path := tmp_path / "out.csv").write_text("old")
    with pytest.raises(UserError, match=r"Cannot write .*out\.csv"), files_of_at_most(10_000):
        write(batches(), path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"
