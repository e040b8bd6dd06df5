"""Alarms, re-learning and the monitor's change of owner, on real Kafka."""

import json
import random
import signal
import subprocess
from collections import Counter
from itertools import count

import pytest

from grounded_decision.history import read_history
from tests.support.deployment import COMMAND, eventually
from tests.support.events import evidence, outcome, write_params

pytestmark = pytest.mark.usefixtures("unsteered")

NUMBERS = count()


def rows(cases, wrong_above, **fields):
    """The model is wrong exactly when its score is above a line."""
    rng = random.Random(cases)
    scores = [rng.random() for _ in range(cases)]
    return [
        evidence(f"case-{next(NUMBERS)}", score, action_was_correct=score <= wrong_above, **fields)
        for score in scores
    ]


def play(deployment, history):
    # Outcomes first, so that none can be late however slow the machine is.
    results = [outcome(row["case_id"], row["action_was_correct"]) for row in history]
    deployment.send(deployment.names.outcomes, results)
    deployment.send(deployment.names.evidence, history)


def logged(deployment, kind):
    return [record for record in deployment.control_records() if record["type"] == kind]


def test_a_cold_start_certifies_itself_awaits_approval_and_exports(deployment, tmp_path):
    options = "--max-risk", "0.05", "--promote", "manual"
    deployment.worker(*options, window="3s").wait_until_ready()
    history = rows(2000, wrong_above=0.7)
    with deployment.heartbeats():
        play(deployment, history)
        eventually(lambda: logged(deployment, "candidate"), every=0.5)
        deployment.wait_for_status(cases=2000, pending_cases=0, params=None)
    assert {tuple(d["reasons"]) for d in deployment.decisions()} == {("no_certificate",)}
    listed = deployment.command("params", "list").stdout
    assert "awaits approval, acts on " in listed
    assert "against the incumbent's 0%" in listed

    deployment.command("params", "approve")
    deployment.send(deployment.names.evidence, [evidence("sure", 0.1), evidence("unsure", 0.9)])
    acts = [d["case_id"] for d in deployment.wait_for_decisions(2002) if d["verdict"] == "act"]
    assert acts == ["sure"]

    deployment.command("export", "-o", tmp_path / "settled.csv")
    exported = read_history(tmp_path / "settled.csv")
    found = zip(
        exported.cases.case_ids,
        exported.cases.column("label_score"),
        exported.action_was_correct,
        strict=True,
    )
    assert sorted(found) == sorted(
        (row["case_id"], row["evidence"]["label_score"], row["action_was_correct"])
        for row in history
    )


def test_an_alarm_and_the_totals_outlive_the_monitors_owner(deployment, with_params):
    options = *with_params, "--relearn", "off"
    deployment.worker(*options, "--role", "decide,join", window="3s").wait_until_ready()
    monitors = [deployment.worker(*options, "--role", "monitor", window="3s") for _ in range(2)]
    with deployment.heartbeats():
        play(deployment, rows(1000, wrong_above=0.3))
        before = deployment.wait_for_status(alarms=1, cases=1000, outcomes=1000, pending_cases=0)
        eventually(
            lambda: any(r.value() is None for r in deployment.read(deployment.names.counts)),
            every=1,
        )

        def sole_owner():
            owners = [m for m in monitors if m.wait_until_ready().metric("risk_target")]
            return len(owners) == 1 and owners[0]

        old = eventually(sole_owner)
        (new,) = set(monitors) - {old}
        for process in old.processes()[1:]:
            process.suspend()
        new.wait_for_metric("risk_status", 1, status="above_target")
        eventually(lambda: old.metric("risk_target") is None)
        old.signal_all(signal.SIGCONT)
        play(deployment, rows(10, wrong_above=0.3))
        after = deployment.wait_for_status(cases=1010, outcomes=1010, risk_status="above_target")
        eventually(sole_owner)
    assert [after[name] for name in ("alarms", "acts", "errors")] == [
        1,
        before["acts"],
        before["errors"],
    ]
    assert sum(d["reasons"] == ["risk_above_target"] for d in deployment.decisions()) >= 10


@pytest.mark.parametrize("dies", ["job", "worker"])
def test_an_interrupted_attempt_is_run_again_on_the_same_data(deployment, tripwires, dies):
    worker = deployment.worker("--max-risk", "0.05", window="3s", env=tripwires.env)
    worker.wait_until_ready()
    tripwires.arm("attempt-logged", signal.SIGKILL if dies == "job" else signal.SIGSTOP)
    with deployment.heartbeats():
        play(deployment, rows(600, wrong_above=0.9))
        tripwires.wait_until_tripped("attempt-logged")
        if dies == "worker":
            worker.kill()
            worker.start()
        deployment.wait_for_status(promotions=1)
    (started,), (promotion,) = (
        logged(deployment, "attempt_started"),
        logged(deployment, "promotion"),
    )
    for name in ("episode", "number", "data_fingerprint"):
        assert promotion[name] == started[name]


def test_a_rollback_stands_against_a_promotion_on_its_way(
    deployment, with_params, tripwires, tmp_path
):
    worker = deployment.worker(*with_params, window="3s", env=tripwires.env).wait_until_ready()
    first = deployment.status()["params"]
    write_params(tmp_path / "v2.json", highest_score=0.1)
    deployment.command("params", "publish", tmp_path / "v2.json")
    deployment.command("relearn")
    tripwires.arm("attempt-logged", signal.SIGSTOP)
    with deployment.heartbeats():
        play(deployment, rows(600, wrong_above=0.9))
        tripwires.wait_until_tripped("attempt-logged")
    deployment.command("params", "rollback")
    worker.signal_all(signal.SIGCONT)
    eventually(lambda: logged(deployment, "promotion"))
    status = deployment.status()
    assert (status["params"], status["promotions"]) == (first, 0)


def test_drift_in_one_of_four_segments_holds_and_repairs_that_one_alone(deployment, tmp_path):
    countries, past, params = ("DE", "FR", "IT", "PL"), tmp_path / "past.jsonl", tmp_path / "p.json"
    healthy = [row for country in countries for row in rows(2000, 0.99, country=country)]
    past.write_text("\n".join(map(json.dumps, healthy)))
    options = "--max-risk", "0.05", "--segment-by", "country", "-o", params
    subprocess.run([*COMMAND, "learn", past, *options], check=True, capture_output=True)
    worker = deployment.worker("--params", params, window="3s").wait_until_ready()
    country_of = {}

    def play_a_round():
        history = [
            row for c in countries for row in rows(400, 0.6 if c == "IT" else 0.99, country=c)
        ]
        country_of.update({row["case_id"]: row["country"] for row in history})
        play(deployment, history)
        return worker.metric("promotions_total", segment="IT")

    with deployment.heartbeats():
        eventually(play_a_round, 90, every=1)
        play_a_round()
        deployment.send(deployment.names.evidence, [evidence("new", country="<b>XX")])
        status = deployment.wait_for_status(cases=len(country_of) + 1)

    reasons = {country: Counter() for country in countries}
    decisions = sorted(deployment.decisions(), key=lambda decision: decision["decided_at_ms"])
    for decision in decisions:
        if decision["case_id"] == "new":
            assert decision["reasons"] == ["unknown_segment"]
        else:
            reasons[country_of[decision["case_id"]]][",".join(decision["reasons"])] += 1
    assert {s["name"]: s["alarms"] for s in status["segments"]} == dict.fromkeys(countries, 0) | {
        "IT": 1
    }
    for country in ("DE", "FR", "PL"):
        assert set(reasons[country]) <= {"", "unusual_case"}
        assert reasons[country][""] > 0.9 * reasons[country].total()
    italy = [d for d in decisions if country_of.get(d["case_id"]) == "IT"]
    last_hold = max(place for place, d in enumerate(italy) if d["reasons"] == ["risk_above_target"])
    acts = [d["evidence"]["label_score"] for d in italy[last_hold:] if d["verdict"] == "act"]
    assert len(acts) > 100
    assert sum(score > 0.6 for score in acts) <= 0.05 * len(acts)
    assert "XX" not in worker.get("/metrics")[1]


def test_errors_that_come_after_the_next_publish_still_raise_the_alarm(
    deployment, with_params, tmp_path
):
    deployment.options = ()  # With steering, as by default.
    deployment.worker(*with_params, window="90d").wait_until_ready()
    ids = [f"case-{number}" for number in range(500)]
    deployment.send(deployment.names.evidence, map(evidence, ids))
    deployment.wait_for_decisions(500)
    write_params(tmp_path / "next.json", 0.4)
    deployment.command("params", "publish", tmp_path / "next.json")
    deployment.send(deployment.names.outcomes, [outcome(case_id, False) for case_id in ids[:200]])
    deployment.wait_for_status(timeout=40, errors=200, alarms=1)
    eventually(lambda: deployment.status()["segments"][0]["steering"]["budget"] < -150)


def test_an_attempt_whose_result_is_refused_is_not_run_for_ever(deployment, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\n"
        "if 'worker.monitor.job' in sys.orig_argv:\n"
        "    from grounded_decision.loop.relearn import attempt, steps\n"
        "    steps.run_attempt = lambda _, sample: attempt.Result(\n"
        "        data_fingerprint=sample.fingerprint, params=b'{}', act_rate=1.0)\n"
    )
    options = "--max-risk", "0.05", "--partitions", 1, "--ledger-partitions", 1
    deployment.worker(*options, window="1s", env={"PYTHONPATH": str(tmp_path)}).wait_until_ready()
    with deployment.heartbeats():
        play(deployment, rows(550, wrong_above=0.7))
        (finished,) = eventually(lambda: logged(deployment, "attempt_finished"), every=0.5)
    assert (finished["result"], len(logged(deployment, "promotion"))) == ("failed", 1)
    assert "its result was refused" in finished["detail"]
