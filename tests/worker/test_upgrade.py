"""An app that release 0.1.0 ran goes on under this code, on real Kafka."""

import json
import shutil

import pytest

from tests.support.deployment import Deployment, eventually
from tests.support.events import evidence, outcome, write_params
from tests.support.release import FORMAT_1

TOTALS = ("cases", "acts", "errors", "outcomes", "pending_cases", "alarms", "params")
SEGMENT = ("phase", "risk_status", "alarm_at_ms", "trials", "observed", "upper_bound")


def send(app, prefix, count, wrong=(), right=()):
    """The outcomes go first, so that none can be late however slow the machine is."""
    results = [outcome(f"{prefix}-{n}", n not in wrong) for n in (*wrong, *right)]
    app.send(app.names.outcomes, results)
    app.send(app.names.evidence, [evidence(f"{prefix}-{n}") for n in range(count)])


def state(app, status):
    (segment,) = status["segments"]
    versions = json.loads(app.command("params", "list", "--json").stdout)
    for version in versions:
        # Format 1 has no such fields, and its params have neither.
        assert (version.pop("model", None), version.pop("weight_by", None)) == (None, None)
    return [status[name] for name in TOTALS], [segment[name] for name in SEGMENT], versions


@pytest.mark.parametrize("disk", ["kept", "lost"])
def test_an_app_of_the_last_release_goes_on(broker, tmp_path, disk):
    first, second = tmp_path / "first.json", tmp_path / "second.json"
    version, _ = write_params(first), write_params(second, 0.4)
    with Deployment(broker, tmp_path, FORMAT_1) as app:
        options = "--params", first, "--relearn", "off", "--on-alarm", "continue"
        worker = app.worker(*options, window="3s").wait_until_ready()
        app.command("params", "publish", second)
        app.command("params", "rollback")
        with app.heartbeats():
            send(app, "settled", 600, wrong=range(200), right=range(200, 600))
            app.wait_for_status(cases=600, pending_cases=0, alarms=1)
            # The monitor has put a snapshot in the place of their counts.
            eventually(lambda: any(r.value() is None for r in app.read(app.names.counts)), every=1)
        # With the heartbeats stopped, these stay pending. The last outcome waits for its case.
        send(app, "pending", 100, wrong=[*range(10), 100], right=range(10, 30))
        app.wait_for_status(cases=700)
        app.command("hold", "--note", "upgrade")
        before = state(app, app.wait_for_status(outcomes=630, control_offset=5))
        assert before[0] == [700, 700, 210, 630, 100, 1, version]
        assert worker.stop() == 0

        if disk == "lost":
            shutil.rmtree(worker.data_dir)
        app.release = worker.release = None
        worker.start().wait_until_ready()
        status = eventually(lambda: (now := app.status())["monitor_is_up"] and now)
        assert state(app, status) == before

        revised = [outcome("pending-0", True), outcome("pending-10", False)]
        app.send(app.names.outcomes, [*revised, outcome("pending-50", False)])
        app.send(app.names.evidence, [evidence("pending-99"), evidence("pending-100")])
        app.wait_for_status(cases=701, acts=700, errors=211, outcomes=632)
        assert [d["reasons"] for d in app.decisions()].count(["operator_hold"]) == 2
        with app.heartbeats():
            app.wait_for_status(cases=701, errors=211, outcomes=632, pending_cases=0, alarms=1)
        app.command("export", "-o", tmp_path / "settled.jsonl")

    lines = (tmp_path / "settled.jsonl").read_text().splitlines()
    rows = {row["case_id"]: row for row in map(json.loads, lines)}
    assert (len(rows), {row["params"] for row in rows.values()}) == (701, {version})
    labels = [rows[f"pending-{n}"]["action_was_correct"] for n in (0, 1, 10, 11, 50, 51, 100)]
    assert labels == [True, False, False, True, False, None, False]
    assert "Rebuilding" not in worker.log
