"""What keeps cases from settling too early, or not at all, on real Kafka."""

import os
import shutil
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.support.deployment import eventually
from tests.support.events import evidence, heartbeat, outcome
from tests.support.release import release_environment

pytestmark = pytest.mark.usefixtures("unsteered")

IDS = [f"case-{number}" for number in range(300)]


def test_every_source_of_heartbeats_must_vouch_until_it_is_retired(deployment, with_params):
    names, silence = deployment.names, ("--silence-means-correct", "allow")
    worker = deployment.worker(*with_params, *silence, "--window", "100", window="1s")
    worker.wait_until_ready()
    deployment.send(names.outcomes, [heartbeat(source="chargebacks")])

    with deployment.heartbeats(source="reviews"):
        deployment.send(names.evidence, map(evidence, IDS))
        deployment.wait_for_status(cases=300)
        status = deployment.wait_for_status(timeout=40, stale=True)
        assert (status["pending_cases"], status["risk_status"]) == (300, "insufficient_data")
        assert "'chargebacks' went silent" in status["notes"][0]
        assert worker.metric("heartbeat_source_silent", source="chargebacks") == 1

        worker.kill()
        shutil.rmtree(worker.data_dir)
        worker.start().wait_until_ready()
        deployment.send(names.outcomes, [outcome(case_id, False) for case_id in IDS[:100]])
        deployment.wait_for_status(errors=100, pending_cases=300, risk_status="above_target")

        misspelt = deployment.command("retire-source", "chargeback", check=False)
        assert "The sources are 'chargebacks', 'reviews'." in misspelt.stderr
        deployment.command("retire-source", "chargebacks")
        status = deployment.wait_for_status(pending_cases=0, stale=False)
    assert [source["name"] for source in status["sources"]] == ["reviews"]
    assert "only source" in deployment.command("retire-source", "reviews", check=False).stderr


def test_a_clock_that_is_ahead_for_a_moment_settles_nothing_and_stalls_nothing(
    deployment, with_params, tmp_path
):
    hook, ahead = Path(__file__).parents[2] / "support" / "fast_clock", tmp_path / "ahead"
    paths = [str(hook), *filter(None, [release_environment().get("PYTHONPATH")])]
    env = {"PYTHONPATH": os.pathsep.join(paths), "CLOCK_IS_AHEAD": str(ahead)}
    deployment.worker(*with_params, window="2s", env=env).wait_until_ready()
    names, later = deployment.names, timedelta(minutes=50)

    # The feed runs on the same host, so its clock is ahead too.
    ahead.touch()
    producer = deployment.producer()
    for _ in range(12):
        moment = datetime.now(UTC) + later
        beat = b'{"heartbeat": true, "complete_through": "%b"}' % moment.isoformat().encode()
        producer.produce(names.outcomes, beat, timestamp=int(moment.timestamp() * 1000))
        producer.flush(10)
        time.sleep(0.5)
    ahead.unlink()

    deployment.send(names.evidence, map(evidence, IDS))
    deployment.wait_for_status(cases=300)
    time.sleep(4)
    deployment.send(names.outcomes, map(outcome, IDS))
    with deployment.heartbeats():
        status = deployment.wait_for_status(timeout=40, pending_cases=0, stale=False)
    assert (status["outcomes"], status["late_outcomes"]) == (300, 0)

    # Without its only source of heartbeats, the feed's outcomes show that it lives.
    deployment.send(names.evidence, [evidence("last")])
    deployment.wait_for_status(cases=301)
    deployment.command("retire-source", "")

    def settles():
        deployment.send(names.outcomes, [outcome("last")])
        return deployment.status()["pending_cases"] == 0

    eventually(settles)
