"""What a release stored must open, whole, in every later one. Never regenerate its samples."""

import json
import shutil
from pathlib import Path

import pytest

from grounded_decision.errors import NewerFormatError
from grounded_decision.loop.join import MemoryStore
from grounded_decision.loop.monitor.monitor import Monitor
from grounded_decision.loop.records.counts import (
    COUNTED_KINDS,
    COUNTS_RECORDS,
    HEADS_AT,
    NO_RUNG,
    Kind,
    Label,
    from_rows,
)
from grounded_decision.loop.records.ledger import Life
from grounded_decision.loop.records.settled import SETTLED
from tests.support.joining import START_MS, DrivenJoin, decisions, outcomes, time_passes
from worker.join.rocks import Stores
from worker.runtime.positions import Note
from worker.topics.status import WORKER_REPORTS

NOW = START_MS + 11_000


@pytest.fixture(params=["format-1", "format-2"])
def samples(request):
    """Both tell one story. In format 2, heartbeats have a source and one case two outcome ids."""
    return Path(__file__).parents[1] / "fixtures" / request.param


@pytest.fixture
def stored(samples):
    return json.loads((samples / "internal-records.json").read_text())


@pytest.fixture
def records(stored):
    return lambda topic: [bytes.fromhex(record) for record in stored[topic]]


@pytest.mark.parametrize("state", ["from its disk", "from the ledger"])
def test_the_join_carries_on(state, tmp_path, samples, stored, records):
    driven, note = DrivenJoin(), Note.read(stored["offset_metadata"])
    assert note.owner == "app.join.0123"
    driven.ledger, driven.checkpoint = records("ledger"), note.checkpoint
    if state == "from its disk":
        shutil.copytree(samples / "join-state", tmp_path / "sample-0")
        driven.restart(Stores(tmp_path, "sample", 1).open(0))
        assert driven.join.offset == len(driven.ledger)
    else:
        driven.restart(MemoryStore())

    for row in from_rows([COUNTS_RECORDS.decode(records("counts")[1])]):
        driven.counts[row["cohort"], row["activation"], row["segment"]] = row["cases"]
    driven.run(decisions(["early", "open-wrong"], NOW), outcomes(["settled-hold"], True, NOW, NOW))
    signs = [Life(NOW + 20_000, NOW + 20_000, True, name) for name in driven.progress.sources]
    driven.run(*signs, *time_passes(NOW + 20_000))
    assert driven.totals() == {"cases": 3, "acts": 3, "errors": 1, "outcomes": 2}
    assert driven.settled_cases() == {
        "open-wrong": (True, 0),
        "open-unlabelled": (True, -1),
        "early": (True, 1),
    }
    assert driven.settled[0].cases().column("label_score")[:2].tolist() == [0.125, 0.375]
    assert driven.progress.late_outcomes == (state == "from its disk")


def test_settled_cases(records):
    (settled,) = map(SETTLED.decode, records("settled"))
    history, cases = settled.history(), settled.cases()
    assert cases.case_ids.tolist() == ["settled-act", "settled-hold"]
    assert cases.evidence[:, 0].tolist() == [0.25, 34, 5.5, 0.9, 0.17, 0.3, 1.0]
    assert (cases.actions.tolist(), cases.fields["country"].tolist()) == (
        ["allow"] * 2,
        ["DE", "FR"],
    )
    assert (history.action_was_correct.tolist(), settled.rows["kind"].tolist()) == (
        [0, -1],
        [Kind.ACTED, Kind.HELD],
    )
    assert (history.timestamp_ms[0], history.outcome_at_ms[0]) == (START_MS, START_MS + 5)


def test_counts(records):
    snapshot, cohort, progress, *slices = map(COUNTS_RECORDS.decode, records("counts"))
    (row,) = from_rows([cohort])
    assert row["cases"][Kind.ACTED, [Label.MISSING, Label.WRONG]].tolist() == [1, 1]
    assert (row["weights"] == row["cases"]).all()
    assert (cohort.cohort, progress.progress.watermark) == (START_MS + 7000, NOW)
    for row in slices:
        by_rung = row.counts.dense()[:HEADS_AT].reshape(NO_RUNG + 1, COUNTED_KINDS, len(Label))
        assert by_rung[7, Kind.ACTED].tolist() == [1, 0, 1]
    assert Monitor(1, snapshot.state).settled_through == START_MS + 1000


def test_status(records):
    (report,) = map(WORKER_REPORTS.decode, records("status"))
    status = report.roles[0].status
    assert (report.worker, status.cases, status.acts, status.errors) == ("host:6066", 4, 3, 2)


def test_offsets_of_a_later_release_are_refused_and_an_operators_reset_is_not():
    with pytest.raises(NewerFormatError):
        Note.read('{"format": 3}')
    assert Note.read("").owner is None
