"""Learn, run, feed: decisions, counts, alarm, hold, re-learning and promotion on real Kafka."""

import gzip
import json
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from grounded_decision import EvidenceSnapshot, decide
from grounded_decision.learn import LearnedParameters
from tests.support.deployment import COMMAND, eventually

pytestmark = pytest.mark.usefixtures("unsteered")

REAL_HISTORY = Path(__file__).parents[3] / "shared" / "data" / "bitcoin_alpha.jsonl.gz"
LEARN_FROM = 3000


def real_lines(_):
    if not REAL_HISTORY.exists():
        pytest.skip("../shared/data is not beside this checkout")
    lines = gzip.decompress(REAL_HISTORY.read_bytes()).splitlines(keepends=True)
    assert len(lines) - LEARN_FROM == 16_129
    return lines


def simulated_lines(directory):
    path = directory / "simulated.jsonl"
    options = ["--cases", "15000", "--seed", "1", "--drift-at", "0.3", "-o", path]
    subprocess.run([*COMMAND, "simulate", *options], check=True)
    return path.read_bytes().splitlines(keepends=True)


def params_in_the_log(deployment):
    records = deployment.control_records()
    learned = [LearnedParameters.from_dict(r["params"]) for r in records if "params" in r]
    return {params.fingerprint: params for params in learned}, [r["type"] for r in records]


@pytest.mark.parametrize(("history", "rate"), [(real_lines, 200), (simulated_lines, 300)])
def test_drift_is_caught_and_repaired(deployment, tmp_path, history, rate):
    lines = history(tmp_path)
    past, future, params = (tmp_path / name for name in ("past.jsonl", "future.jsonl", "p.json"))
    past.write_bytes(b"".join(lines[:LEARN_FROM]))
    future.write_bytes(b"".join(lines[LEARN_FROM:]))
    rows = {row["case_id"]: row for row in map(json.loads, lines[LEARN_FROM:])}
    subprocess.run([*COMMAND, "learn", past, "--max-risk", "0.05", "-o", params], check=True)

    worker = deployment.worker("--params", params, window="2s").wait_until_ready()
    deployment.command("feed", future, "--rate", rate, "--outcome-delay", "1s")
    status = deployment.wait_for_status(cases=len(rows), outcomes=len(rows))

    decisions = deployment.decisions()
    assert sorted(decision["case_id"] for decision in decisions) == sorted(rows)

    versions, story = params_in_the_log(deployment)
    held_for_risk = [d for d in decisions if d["reasons"] == ["risk_above_target"]]
    for decision in decisions:
        if decision["reasons"] != ["risk_above_target"]:
            row, learned = rows[decision["case_id"]], versions[decision["params"]]
            evidence = learned.apply(EvidenceSnapshot(**row["evidence"]), row["proposed_action"])
            expected = decide(evidence, learned.limits())
            assert (decision["verdict"], decision["reasons"]) == (
                expected.verdict,
                list(expected.reasons),
            )

    acts = [decision for decision in decisions if decision["verdict"] == "act"]
    errors = sum(not rows[act["case_id"]]["action_was_correct"] for act in acts)
    totals = {"cases": len(rows), "acts": len(acts), "errors": errors, "outcomes": len(rows)}
    assert {name: status[name] for name in totals} == totals
    assert {name: worker.metric("counted", total=name) for name in totals} == totals
    eventually(lambda: worker.metric("decisions_total") == len(rows))
    assert worker.metric("decisions_total", verdict="act") == len(acts)
    assert worker.metric("holds_total", reason="risk_above_target") == len(held_for_risk)
    correct = Counter(row["action_was_correct"] for row in rows.values())
    eventually(lambda: worker.metric("outcomes_total", result="correct") == correct[True])
    eventually(lambda: worker.metric("outcomes_total", result="wrong") == correct[False])

    assert story.index("alarm") < story.index("attempt_started") < story.index("promotion")
    assert status["alarms"] >= 1
    assert status["promotions"] >= 1
    first_hold = min(decision["decided_at_ms"] for decision in held_for_risk)
    repaired = [act for act in acts if act["decided_at_ms"] > first_hold]
    assert repaired
    assert all(versions[act["params"]].certified for act in repaired)
    assert next(iter(versions)) not in {act["params"] for act in repaired}
    assert worker.metric("role_restarts_total") == 0
    assert worker.stop() == 0
    print(totals, {name: status[name] for name in ("alarms", "promotions")}, len(held_for_risk))
