"""Steering on real Kafka, with default options."""

from itertools import count

import numpy as np
import pytest

from tests.support.control_log import policy
from tests.support.deployment import eventually
from tests.support.events import evidence, outcome

CERTIFIED_UP_TO = 0.9
WAVE = 1000


def test_drift_is_steered_and_the_budget_outlives_its_owner(deployment, tmp_path):
    names, rng, numbers = deployment.names, np.random.default_rng(0), count()
    policy(acts_below=CERTIFIED_UP_TO).save(tmp_path / "params.json")
    options = "--params", tmp_path / "params.json", "--partitions", 1, "--ledger-partitions", 1
    deciding = deployment.worker(*options, "--role", "decide", window="3s").wait_until_ready()
    deployment.worker(*options, "--role", "join", window="3s")
    monitor = deployment.worker(*options, "--role", "monitor", window="3s")
    is_wrong = {}

    def wave(chance_above_half):
        """Returns its decisions. Only acts get outcomes, as with chargebacks."""
        ids, scores = [f"case-{next(numbers)}" for _ in range(WAVE)], rng.random(WAVE)
        wrong = rng.random(WAVE) < np.where(scores > 0.5, chance_above_half, 0.01)
        deployment.send(names.evidence, map(evidence, ids, scores.tolist()))
        is_wrong.update(zip(ids, wrong.tolist(), strict=True))
        decided = deployment.wait_for_decisions(len(is_wrong))[-WAVE:]
        acts = [d["case_id"] for d in decided if d["verdict"] == "act"]
        deployment.send(names.outcomes, [outcome(id_, not is_wrong[id_]) for id_ in acts])
        return decided

    def settled_steering():
        """Cases settle only with a heartbeat, so no outcome is late however slow the machine."""
        with deployment.heartbeats():
            status = deployment.wait_for_status(cases=len(is_wrong), pending_cases=0)
        return status["segments"][0]["steering"]

    assert not any("cutoff" in decision for decision in wave(0.02))
    assert settled_steering()["cutoff"] is None
    wave(0.5)
    before = eventually(lambda: (now := settled_steering())["cutoff"] and now)
    assert 0.4 < before["cutoff"] < 0.65
    assert before["budget"] < -100

    # With no monitor, a new decider finds the cut-off behind a record that no worker wrote.
    eventually(lambda: any(r.value() is None for r in deployment.read(names.counts)), every=1)
    assert monitor.stop() == 0
    deployment.send(names.cutoffs, [b"junk"] * 30, key=lambda _: b"junk")
    assert deciding.stop() == 0
    deciding.start().wait_until_ready()
    steered = wave(0.5)
    acts = [d for d in steered if d["verdict"] == "act"]
    assert 0.35 < len(acts) / WAVE < 0.65
    assert 0 < sum(act.get("probe", False) for act in acts) < 25
    for decision in steered:
        score = decision["evidence"]["label_score"]
        if score > CERTIFIED_UP_TO:
            assert decision["reasons"] == ["unusual_case"]
        elif score > decision["cutoff"] and "probe" not in decision:
            assert decision["reasons"] == ["error_budget"]
        else:
            assert (decision["verdict"], "probe" in decision) == ("act", score > decision["cutoff"])

    deployment.worker(*options, "--role", "monitor", window="3s").wait_until_ready()
    after = settled_steering()
    earned = 0.96 * 0.05 * len(acts) - sum(is_wrong[act["case_id"]] for act in acts)
    assert after["budget"] == pytest.approx(before["budget"] + earned, abs=0.5)
