"""What each kind of outcome makes of its case, as `export` shows it, on real Kafka."""

import json
from types import SimpleNamespace

import pytest

from grounded_decision.cases.table import UNKNOWN
from grounded_decision.history import read_history
from tests.support.deployment import Deployment, eventually
from tests.support.events import evidence, outcome, params_document, write_params


def dispute(outcome_id, correct, second):
    return outcome("disputed", correct, f"2026-01-01T00:00:0{second}Z") | {"outcome_id": outcome_id}


@pytest.fixture(scope="module")
def run(broker, tmp_path_factory):
    folder = tmp_path_factory.mktemp("outcomes")
    (folder / "first.json").write_text(json.dumps(params_document(actions=("allow", "refund"))))
    second = write_params(folder / "second.json")
    with Deployment(broker, folder) as app:
        options = "--params", folder / "first.json", "--silence-means-correct", "allow"
        worker = app.worker(*options, window="1s").wait_until_ready()
        first, names = app.status()["params"], app.names
        sent = [evidence("disputed"), evidence("silent"), evidence("mended", None)]
        app.send(names.evidence, [*sent, evidence("missing", proposed_action="refund")])
        app.wait_for_decisions(4)

        (letter,) = eventually(lambda: app.read(names.dead_letters))
        assert b"mended" in letter.value()
        app.command("params", "publish", folder / "second.json")
        app.send(names.evidence, [evidence("mended", 0.9)])
        results = [dispute("a", False, 1), dispute("b", False, 2), dispute("b", True, 3)]
        app.send(names.outcomes, [*results, outcome("mended"), outcome("no-such-case", False)])
        app.wait_for_decisions(5)
        with app.heartbeats():
            status = app.wait_for_status(cases=4, pending_cases=0, unmatched_outcomes=1)
        worker.wait_for_metric("outcomes_total", 1, result="unmatched")
        app.command("export", "-o", folder / "settled.jsonl")
        lines = (folder / "settled.jsonl").read_text().splitlines()
        yield SimpleNamespace(
            status=status,
            outcomes_counted=worker.metric("outcomes_total"),
            rows={row["case_id"]: row for row in map(json.loads, lines)},
            history=read_history(folder / "settled.jsonl"),
            versions=(first, second),
        )


def test_a_mended_dead_letter_that_is_held_can_be_learned_from(run):
    row = run.rows["mended"]
    assert (row["was_acted_on"], row["evidence"]["label_score"]) == (False, 0.9)


def test_withdrawing_one_dispute_leaves_the_other(run):
    assert (run.status["errors"], run.rows["disputed"]["action_was_correct"]) == (1, False)


def test_an_outcome_that_finds_no_case_is_counted_once(run):
    assert run.outcomes_counted == 5


def test_an_export_says_where_each_outcome_came_from_and_which_params_decided(run):
    first, second = run.versions
    assert {
        case_id: (row["outcome_source"], row["params"]) for case_id, row in run.rows.items()
    } == {
        "disputed": ("reported", first),
        "silent": ("silence", first),
        "missing": ("missing", first),
        "mended": ("reported", second),
    }
    read = dict(zip(run.history.cases.case_ids, run.history.action_was_correct, strict=True))
    assert read == {"disputed": 0, "silent": 1, "missing": UNKNOWN, "mended": 1}
