"""The operator's commands, on real Kafka."""

import json

import pytest

from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.records.control import Hold
from grounded_decision.policy.policy import Policy
from tests.support.deployment import eventually
from tests.support.events import evidence, write_params
from worker.operator.controls import as_the_params_spell_it


def test_three_workers_converge_through_publish_damage_rollback_and_hold(
    deployment, with_params, tmp_path
):
    names, first = deployment.names, Policy.load(with_params[1]).fingerprint
    workers = [deployment.worker(*with_params).wait_until_ready()]
    workers += [deployment.worker(*with_params, "--role", "decide") for _ in range(2)]
    for worker in workers:
        worker.wait_until_ready()

    second = write_params(tmp_path / "v2.json", highest_score=0.2)
    deployment.command("params", "publish", tmp_path / "v2.json")
    for worker in workers:
        worker.wait_for_metric("params_info", 1, fingerprint=second)
    assert workers[2].stop() == 0

    (tmp_path / "v3.json").write_bytes((tmp_path / "v2.json").read_bytes()[:-20])
    refused = deployment.command("params", "publish", tmp_path / "v3.json", check=False)
    assert (refused.returncode, "v3.json" in refused.stderr) == (1, True)
    deployment.send(names.control, [deployment.read(names.control)[-1].value()[:-20]])
    eventually(lambda: "damaged" in deployment.command("status").stdout, every=1)
    deployment.command("params", "rollback")
    held = deployment.command("hold", "--note", "[bold]audit\x1b[2J")
    assert "State: operator hold" in held.stdout
    # Its own --params must not undo the rollback.
    workers[2].arguments += ["--start-from", "earliest"]
    workers[2].arguments[workers[2].arguments.index(with_params[1])] = tmp_path / "v2.json"
    workers[2].start().wait_until_ready()

    def converged():
        deciders = [w for w in deployment.status()["workers"] if w["role"] == "decide"]
        return [(w["params"], w["up_to_date"], w["ready"]) for w in deciders] == [
            (first, True, True)
        ] * 3

    eventually(converged, every=1)
    for partition in range(6):
        deployment.send(names.evidence, [evidence(f"held-{partition}")], partition=partition)
    decisions = deployment.wait_for_decisions(6)
    assert {(d["params"], *d["reasons"]) for d in decisions} == {(first, "operator_hold")}

    assert len(deployment.status()["refused"]) == 1
    shown = deployment.command("status").stdout
    assert "[bold]audit" in shown
    assert "\x1b" not in shown
    versions = json.loads(deployment.command("params", "list", "--json").stdout)
    assert [(v["fingerprint"], v["origin"], v["in_force"]) for v in versions] == [
        (first, "published", False),
        (second, "published", False),
        (first, "rolled_back", True),
    ]

    assert "Every decider has it" in deployment.command("resume").stdout
    deployment.send(names.evidence, [evidence("resumed", 0.3)])
    assert [d["case_id"] for d in deployment.wait_for_decisions(7) if d["verdict"] == "act"] == [
        "resumed"
    ]
    assert "no hold to lift" in deployment.command("resume", check=False).stderr


def test_commands_name_an_app_that_has_never_run(deployment):
    for command in (["status"], ["hold"], ["params", "list"], ["export", "-o", "never.csv"]):
        done = deployment.command(*command, check=False)
        assert done.returncode == 1
        assert f"{deployment.names.control} does not exist" in done.stderr


@pytest.mark.parametrize(
    ("typed", "logged"), [("True", "true"), ("1.0", "1.0"), ("2.0", "2"), ("x", "x"), (None, None)]
)
def test_a_segment_is_logged_as_the_params_spell_it(typed, logged):
    state = ControlState()
    state.segments = dict.fromkeys(["true", "1", "1.0", "2"])
    assert as_the_params_spell_it(Hold(at_ms=1, by="ada", segment=typed), state).segment == logged
