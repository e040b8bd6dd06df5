"""A model is released beside the old one, on real Kafka."""

import json
import random
import time

import numpy as np

from grounded_decision import EvidenceSnapshot
from grounded_decision.history import read_history
from grounded_decision.learn import RiskTarget, history_from_columns, learn_policy
from tests.support.deployment import eventually
from tests.support.events import evidence, model_params, outcome

# What each model's score is for a chance of error of 1. v2's cut-off would pass all of v1's cases.
SCALES = {"v1": 1, "v2": 1000, "v3": 0.001}
MOVE_S, TICKS_A_SECOND, CASES_A_TICK = 60, 2, 20


def learned_for(model):
    rng = np.random.default_rng(0)
    chance = rng.random(10_000) ** 4
    table = {
        "proposed_action": "allow",
        "label_score": chance * SCALES[model],
        "action_was_correct": rng.random(10_000) > chance,
        "amount": rng.lognormal(3, 0.5, 10_000).round(2),
    }
    history = history_from_columns(table, weight_by="amount")
    return learn_policy(history, RiskTarget(0.05), weight_by="amount", model=model)


def test_traffic_moves_from_one_model_to_the_next(deployment, unsteered, tmp_path):
    names, rng, sent = deployment.names, random.Random(0), {}
    policies = {model: learned_for(model) for model in ("v1", "v2")}
    for model, policy in policies.items():
        policy.save(tmp_path / model)
    versions = {model: policy.fingerprint for model, policy in policies.items()}
    few = "--partitions", 2, "--ledger-partitions", 2
    worker = deployment.worker("--params", tmp_path / "v1", *few).wait_until_ready()
    producer = deployment.producer()

    def send(models):
        for model in models:
            score, amount = rng.random() ** 4 * SCALES[model], round(rng.lognormvariate(3, 0.5), 2)
            case_id = f"pay-{len(sent)}"
            sent[case_id] = evidence(case_id, score, model=model, amount=amount)
            producer.produce(names.evidence, json.dumps(sent[case_id]).encode())
        assert producer.flush(30) == 0

    send(["v1"] * CASES_A_TICK)
    said = deployment.command("params", "publish", tmp_path / "v2").stdout
    assert f"{versions['v1']} for model 'v1', {versions['v2']} for model 'v2'" in said
    began, ticks = time.monotonic(), MOVE_S * TICKS_A_SECOND
    for tick in range(ticks + 1):
        time.sleep(max(began + tick / TICKS_A_SECOND - time.monotonic(), 0))
        send([*rng.choices(["v1", "v2"], [ticks - tick, tick], k=CASES_A_TICK), "v3"])

    acts = {"v1": [], "v2": []}
    decisions = deployment.wait_for_decisions(len(sent))
    assert sorted(decision["case_id"] for decision in decisions) == sorted(sent)
    for decision in decisions:
        case = sent[decision["case_id"]]
        model = case["model"]
        assert decision["params"] == versions.get(model)
        if model == "v3":
            assert decision["reasons"] == ["unknown_model"]
            continue
        snapshot = EvidenceSnapshot(**case["evidence"])
        expected = policies[model].decide(snapshot, "allow", weight=case["amount"], model=model)
        assert (decision["verdict"], *decision["reasons"]) == (expected.verdict, *expected.reasons)
        assert set(decision["reasons"]) <= {"unusual_case", "over_weight_cap"}
        acts[model] += [case] * (decision["verdict"] == "act")
    for model, own in acts.items():
        assert 0.5 < len(own) / sum(case["model"] == model for case in sent.values()) < 0.8
        worker.wait_for_metric("model_decisions_total", len(own), model=model, verdict="act")
        assert worker.metric("params_info", model=model, fingerprint=versions[model]) == 1
    worker.wait_for_metric("model_decisions_total", ticks + 1, model="(no params)")
    assert worker.metric("dead_letters_total") == 0

    deployment.command("params", "retire", "v1")
    late = acts["v1"][:300]
    deployment.send(names.outcomes, [outcome(case["case_id"], False) for case in late])
    lost = round(sum(case["amount"] for case in late), 2)
    status = deployment.wait_for_status(errors=300, errors_weight=lost, alarms=1)
    assert status["models"] == {"v2": versions["v2"]}
    assert worker.metric("counted_weight", total="errors", field="amount") == lost
    assert worker.metric("params_info") == 1
    assert worker.metric("role_restarts_total") == 0


def test_the_commands_keep_models_apart(deployment, unsteered, tmp_path):
    odd, files = "[b]new\x1b[2J", {}
    for name, model, highest in (("a", "v1", 0.5), ("b", odd, 0.5), ("c", odd, 0.2)):
        files[name] = model_params(model, highest, cap=100)
        files[name].save(tmp_path / name)
    model_params("v3").save(tmp_path / "unweighted")
    given = "--params", tmp_path / "a", "--params", tmp_path / "b", "--partitions", 1
    worker = deployment.worker(*given, "--evidence-fields", "amount=sum.total", window="1s")
    worker.wait_until_ready()

    def refusal(*command):
        done = deployment.command(*command, check=False)
        assert done.returncode == 1
        assert "\x1b" not in done.stderr
        return done.stderr

    assert "differ in --weight-by" in refusal("params", "publish", tmp_path / "unweighted")
    assert "--model" in refusal("params", "list", "--save", tmp_path / "saved")
    deployment.command("params", "publish", tmp_path / "c")
    assert "--model" in refusal("params", "rollback")
    deployment.command("params", "rollback", "--model", odd)
    shown = deployment.command("params", "list", "--model", odd, "--save", tmp_path / "saved")
    assert (tmp_path / "saved").read_bytes() == files["b"].to_json()
    assert files["a"].fingerprint not in shown.stdout
    shown = shown.stdout + deployment.command("params", "show", files["b"].fingerprint).stdout
    shown += deployment.command("status").stdout
    assert "[b]new\\x1b[2J" in shown
    assert "\x1b" not in shown

    rows = ["a,v1,12.34,true", f"b,{odd},0.01,false", "c,v9,5,true", "d,v1,,true"]
    header = "case_id,model,amount,action_was_correct,proposed_action,label_score"
    (tmp_path / "in.csv").write_text("\n".join([header, *(f"{row},allow,0.1" for row in rows)]))
    deployment.command("feed", tmp_path / "in.csv")
    with deployment.heartbeats():
        deployment.wait_for_status(cases=4, pending_cases=0, acts_weight=12.35, errors_weight=0.01)
    deployment.command("export", "-o", tmp_path / "out.csv")
    options = {"fields": ["model", "params"], "weight_by": "amount"}
    cases = read_history(tmp_path / "out.csv", **options).cases
    columns = cases.case_ids, *(each.tolist() for each in cases.fields.values())
    assert sorted(zip(*columns, cases.numbers["amount"], strict=True))[:2] == [
        ("a", "v1", files["a"].fingerprint, 12.34),
        ("b", odd, files["b"].fingerprint, 0.01),
    ]

    letters = tmp_path / "letters.jsonl"
    deployment.command("dead-letters", "list", "-o", letters)
    assert "`sum.total` is missing" in refusal("dead-letters", "resend", letters)
    letter = json.loads(letters.read_text())
    letter["value"]["sum"] = {"total": 1}
    letters.write_text(json.dumps(letter))
    deployment.command("dead-letters", "resend", letters)
    assert deployment.wait_for_decisions(5)[-1]["verdict"] == "act"

    # Its own --params must not undo a retirement.
    deployment.command("params", "retire", "v1")
    assert worker.stop() == 0
    worker.start().wait_until_ready()
    assert deployment.status()["models"] == {odd: files["b"].fingerprint}


def test_a_cold_start_learns_each_actions_target_by_weight(deployment, tmp_path):
    cold = (
        "--max-risk",
        "allow=5%,decline=20%",
        "--weight-by",
        "amount",
        "--actions",
        "allow,decline",
    )
    mistaken = deployment.worker(*cold, "--evidence-fields", "amount=label")
    assert "not known when a case is decided" in mistaken.refusal()
    assert not [t for t in deployment.admin.list_topics().topics if deployment.names.app in t]

    few = "--partitions", 1, "--ledger-partitions", 1
    deployment.worker(*cold, *few, window="1s").wait_until_ready()
    rng = np.random.default_rng(0)
    chance = rng.beta(0.1, 0.2, 6000)
    rows = zip(chance, rng.random(6000) < chance, rng.lognormal(3, 0.5, 6000), strict=True)
    lines = [f"c{n},{p},{label},{amount:.2f}" for n, (p, label, amount) in enumerate(rows)]
    (tmp_path / "in.csv").write_text("\n".join(["case_id,probability,label,amount", *lines]))
    deployment.command("feed", tmp_path / "in.csv")
    with deployment.heartbeats():
        eventually(
            lambda: all(
                s["promotions"] for s in deployment.status()["segments"] or [{"promotions": 0}]
            ),
            every=1,
        )
    assert {(s["name"], s["target"], s["phase"]) for s in deployment.status()["segments"]} == {
        ("allow", 0.05, "acting"),
        ("decline", 0.2, "acting"),
    }
    later = [("x", 0.001, 20), ("y", 0.999, 20), ("z", 0.001, 1e6)]
    fields = "case_id", "probability", "amount"
    deployment.send(
        deployment.names.evidence, [dict(zip(fields, row, strict=True)) for row in later]
    )
    decided = deployment.wait_for_decisions(6003)[-3:]
    assert [each["reasons"] for each in decided] == [[], [], ["over_weight_cap"]]
