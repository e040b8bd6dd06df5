"""The short version of benchmarks/faults/chaos.py, and proof that its audit can fail."""

import pytest

from benchmarks.faults import chaos
from benchmarks.faults.audit import audit
from tests.support.deployment import Deployment

STEPS = [
    chaos.Step(("freeze", "kill_a_role", "leave_and_return", "refused_start")),
    chaos.Step(("wipe", "kill_and_restart", "kill_a_role", "restart_broker")),
]


@pytest.fixture
def broker_properties(link):
    return link.listener


def test_nothing_is_lost_or_repeated_under_faults(own_broker, link, tmp_path):
    with Deployment(own_broker.address, tmp_path) as deployment:
        result = chaos.run(
            own_broker, link, deployment, STEPS, cases=5000, rate=500, window="2s", seed=0
        )
        assert result.faults == []
        assert all(due > 0 for due, _, _ in result.audit.records.values())
        assert result.audit.totals["errors_weight"][0] > 0

        for worker in deployment.workers:
            worker.kill()
        names = deployment.names
        decision = next(deployment.stream(names.decisions))
        deployment.send(names.decisions, [decision.value()], partition=decision.partition())
        deployment.send(names.evidence, [{"case_id": "never decided", "evidence": {}}])
        off = {"errors": 1, "errors_weight": 0.01}
        spoiled = audit(deployment, result.status | {n: result.status[n] + off[n] for n in off})
        assert spoiled.records["Decisions"][1:] == (1, 1)
        assert spoiled.records["Dead letters"][1:] == (1, 0)
        assert [fault.partition(":")[0] for fault in spoiled.faults[-2:]] == [*off]


def test_the_full_plan_has_every_kind_of_fault():
    faults = [fault for step in chaos.plan(100, seed=0) for fault in step.faults]
    assert len(faults) >= 100
    assert set(faults) == set(chaos.FAULTS)
