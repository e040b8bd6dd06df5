"""docs/payments.md, typed into a shell block by block, with traffic in between."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import polars as pl

from tests.support.broker import free_port
from tests.support.deployment import Deployment, eventually
from tests.test_docs import blocks

PAGE = "payments.md"


def payments(count, model, seed):
    rng = np.random.default_rng(seed)
    chance = rng.random(count) ** 16
    return pl.DataFrame(
        {
            "case_id": [f"{model}-{seed}-{number}" for number in range(count)],
            "timestamp": 1_700_000_000 + 600 * np.arange(count),
            "amount": rng.lognormal(3.5, 0.8, count).round(2),
            "model": model,
            "probability": chance ** (1 if model == "v1" else 0.8),
            "label": rng.random(count) < chance,
        }
    )


@contextmanager
def terminal(directory, ours):
    """Gives a function that types a block, and returns what it printed."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    output = directory / "printed"
    with output.open("w") as file:
        shell = subprocess.Popen(
            ["bash", "-e"],
            stdin=subprocess.PIPE,
            stdout=file,
            stderr=file,
            cwd=directory,
            env=os.environ | {"PATH": path, "no_proxy": "127.0.0.1"},
            start_new_session=True,
            text=True,
        )

    def type_in(block):
        for shown, own in ours.items():
            block = block.replace(shown, own)
        before = len(output.read_text())
        print(block, "echo END OF BLOCK", file=shell.stdin, flush=True)
        eventually(lambda: shell.poll() or "END OF BLOCK" in output.read_text()[before:], 120)
        assert shell.poll() is None, output.read_text()
        return output.read_text()[before:]

    try:
        yield type_in
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        shell.communicate()


def test_the_payments_page_runs_as_written(broker, tmp_path):
    payments(80_000, "v1", 1).write_csv(tmp_path / "v1.csv")
    payments(80_000, "v2", 2).write_csv(tmp_path / "v2.csv")
    payments(3000, "v1", 3).write_csv(tmp_path / "recent.csv")
    learn, backtest, start_shadow, stop_shadow, go_live, release, retire = blocks(PAGE, "sh")
    (example,), (chargeback,) = (
        map(json.loads, blocks(PAGE, f"json {kind}")) for kind in ("evidence", "outcome")
    )

    with Deployment(broker, tmp_path) as live, Deployment(broker, tmp_path) as shadow:
        ours = {
            "127.0.0.1:9092": broker,
            "port 6066": f"port {(port := free_port())}",
            "1:6066/": f"1:{port}/",
            "port 6067": f"port {(port := free_port())}",
            "1:6067/": f"1:{port}/",
            "payments-scored": live.names.evidence,
            "payments-outcomes": live.names.outcomes,
            "payments-decided": live.names.decisions,
            '"payments"': f'"{live.names.app}"',
            "shadow-decided": shadow.names.decisions,
            "app shadow": f"app {shadow.names.app}",
        }
        assert all(shown in "".join(blocks(PAGE, "sh")) for shown in ours)

        def send(table):
            events = table.drop("label", "timestamp").iter_rows(named=True)
            live.send(live.names.evidence, events)

        with terminal(tmp_path, ours) as type_in:
            type_in(learn)
            type_in(backtest)
            type_in(start_shadow)
            live.send(live.names.evidence, [example])
            live.send(live.names.outcomes, [chargeback])
            shadow.wait_for_status(acts=1, errors=1, errors_weight=12.5)
            type_in(stop_shadow)
            type_in(go_live)
            assert "for model 'v1', params@" in type_in(release)
            sent = pl.concat([payments(1500, "v1", 4), payments(1500, "v2", 5)])
            send(sent)
            decided = sent.join(
                pl.DataFrame(live.wait_for_decisions(3000), infer_schema_length=None), "case_id"
            )
            assert "for model 'v1'" not in type_in(retire)

            acts = decided.filter(verdict="act")
            assert acts.select("model", "proposed_action").n_unique() == 4
            allowed = acts.filter(proposed_action="allow")
            assert len(allowed) > 0.6 * len(sent)
            # Chargebacks outside the audit sample count, and so do those of the retired model.
            disputed = allowed.filter(pl.col("audit").is_null(), model="v1").head(2)
            reviewed = acts.filter("audit", proposed_action="decline")
            labels = pl.concat([disputed.with_columns(label=True), reviewed])
            live.send(live.names.outcomes, labels.select("case_id", "label").iter_rows(named=True))
            wrong = pl.concat([disputed, reviewed.filter(label=False)])
            status = live.wait_for_status(cases=3000, outcomes=len(labels), errors=len(wrong))
            assert status["errors_weight"] == round(wrong["amount"].sum(), 2)
            segments = {each["name"]: each for each in status["segments"]}
            assert {name: each["target"] for name, each in segments.items()} == {
                "allow": 0.001,
                "decline": 0.2,
            }
            assert segments["allow"]["unsettled_error_rate"] > 0
            assert list(status["models"]) == ["v2"]
