"""Whatever happens to the data directory, the counts stay right. On real Kafka."""

import resource
import shutil
from collections import Counter

import pytest

from tests.support.deployment import eventually
from tests.support.events import evidence, outcome

pytestmark = pytest.mark.usefixtures("unsteered")


def corrupt(directory):
    tables = [*directory.rglob("*.sst")]
    assert tables
    for table in tables:
        data = bytearray(table.read_bytes())
        data[10:60] = bytes(byte ^ 0xFF for byte in data[10:60])
        table.write_bytes(data)


def test_a_stale_wiped_or_corrupt_directory_is_caught_up_or_rebuilt(
    deployment, with_params, tmp_path
):
    names, rounds = deployment.names, 0
    deployment.worker(*with_params, "--role", "decide,monitor", "--on-alarm", "continue")
    join = deployment.worker(*with_params, "--role", "join").wait_until_ready()

    def play_a_round():
        """Repeats every earlier case, which only a whole state knows not to count again."""
        nonlocal rounds
        rounds += 1
        ids = [f"case-{number}" for number in range(rounds * 500)]
        deployment.send(names.evidence, map(evidence, ids))
        deployment.send(names.outcomes, [outcome(id_, id_[-1] != "7") for id_ in ids[:-100]])
        total = len(ids)
        deployment.wait_for_status(cases=total, outcomes=total - 100, errors=total // 10 - 10)

    def make_stale(directory):
        shutil.rmtree(directory)
        shutil.copytree(tmp_path / "old", directory)

    play_a_round()
    for harm in (
        lambda at: shutil.copytree(at, tmp_path / "old"),
        make_stale,
        corrupt,
        shutil.rmtree,
    ):
        assert join.stop() == 0
        harm(join.data_dir)
        join.start()
        play_a_round()
    assert "was damaged" in join.log


def test_a_restore_is_not_ready_pauses_no_decision_and_survives_a_kill(deployment, with_params):
    names, count = deployment.names, 200_000
    deployment.worker(*with_params, "--role", "decide,monitor").wait_until_ready()
    join = deployment.worker(*with_params, "--role", "join")
    for start in range(0, count, 50_000):
        ids = [f"{number:0200}" for number in range(start, start + 50_000)]
        deployment.send(names.evidence, map(evidence, ids), compression_type="lz4")
    deployment.wait_for_status(cases=count)
    join.stop()
    shutil.rmtree(join.data_dir)

    join.start()
    eventually(
        lambda: (answer := join.get("/readyz"))[0] == 503 and "restoring" in answer[1], every=0.005
    )
    join.kill()
    deployment.send(names.evidence, [evidence("meanwhile")])
    deployment.workers[0].wait_for_metric("decisions_total", count + 1)

    join.start()
    deployment.send(names.outcomes, [outcome(f"{number:0200}") for number in range(0, count, 1000)])
    deployment.wait_for_status(cases=count + 1, acts=count + 1, outcomes=200)
    assert (
        Counter(record.key() for record in deployment.stream(names.decisions)).total() == count + 1
    )


def test_a_disk_that_takes_no_more_is_a_clear_stop_and_loses_nothing(deployment, with_params):
    names, count = deployment.names, 60_000
    deployment.worker(*with_params, "--role", "decide,monitor").wait_until_ready()
    join = deployment.worker(*with_params, "--role", "join").wait_until_ready()
    for process in join.processes():
        process.rlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))
    ids = [f"{number:0500}" for number in range(count)]
    deployment.send(names.evidence, map(evidence, ids), compression_type="lz4")
    with deployment.heartbeats():
        assert join.process.wait(90) == 1
    assert "Free the disk" in join.log
    assert "Traceback" not in join.log
    join.start()
    deployment.wait_for_status(cases=count, acts=count)
