"""The docs' commands parse or run, their events decode, and their links and tables are true."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from grounded_decision import events
from grounded_decision.reasons import Reason
from tests.support.broker import free_port
from tests.support.deployment import Deployment, eventually
from worker.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def blocks(page, kind):
    return re.findall(rf"^```{kind}\n(.*?)^```", PAGES[page].read_text(), re.DOTALL | re.MULTILINE)


def options_of(command):
    arguments = command.assemble_argument_collection()
    return {name: argument for argument in arguments for name in argument.names}


@pytest.mark.parametrize("page", PAGES)
def test_every_command_shown_exists_with_its_options(page):
    script = "".join(blocks(page, "(?:sh|bash|console)")).replace("\\\n", " ")
    for line in re.findall(r"^\W*grounded-decision (.*)", script, re.MULTILINE):
        words = shlex.split(re.split(r" [|>&]", line)[0], comments=True)
        chain, apps, _ = app.parse_commands(words)
        assert chain, line
        used = {word.partition("=")[0] for word in words if re.match(r"--?[a-z]", word)}
        assert used <= {*options_of(apps[-1]), "--config", "--help"}, line


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()
    ):
        linked = PAGES[page].parent / target if target else PAGES[page]
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}


def test_every_option_of_run_is_documented():
    text = "".join(page.read_text() for page in PAGES.values())
    _, apps, _ = app.parse_commands(["run"])
    shown = {name for name, argument in options_of(apps[-1]).items() if argument.show}
    assert {name for name in shown if not re.search(rf"{name}(?![\w-])", text)} == set()


def test_the_events_page_matches_the_decoders():
    (sent,) = blocks("events.md", "json evidence")
    read = events.decode_evidence([sent.encode()])
    assert (len(read.cases), read.faults) == (1, {})
    (own,) = blocks("events.md", "json own")
    pairs = re.search(r"--evidence-fields (case_id\S+)", PAGES["events.md"].read_text())[1]
    mapping, record = (
        dict(p.split("=") for p in pairs.split(",")),
        events.Record(b"1", own.encode()),
    )
    options = {"mapping": mapping, "actions": ["allow"], "records": [record]}
    assert events.decode_evidence([record.value], **options).faults == {}
    results = [block.encode() for block in blocks("events.md", "json outcome")]
    outcomes = events.decode_outcomes(results, np.array([2**60] * 2))
    assert (outcomes.case_ids, outcomes.faults) == ([b"pay-1"], {})
    assert max(outcomes.heartbeats.values()) == outcomes.timestamp_ms[0]
    (written,) = events.encode_decisions(
        read.cases, np.array([1], np.uint16), "params@1", 0
    ).tolist()
    (shown,) = blocks("events.md", "json decision")
    assert list(json.loads(shown)) == list(json.loads(written))

    text = PAGES["events.md"].read_text()
    assert all(f"| `{reason}` |" in text for reason in Reason)
    assert f"| {events.MAX_RECORD_BYTES:,} bytes" in text
    assert f"| {events.MAX_NESTING} levels" in text
    assert f"| {events.MAX_TEXT_CHARACTERS} characters" in text


def test_getting_started_runs_as_written(broker, tmp_path):
    with Deployment(broker, tmp_path) as deployment:
        script = "".join(blocks("getting-started.md", "sh"))
        (advice,) = blocks("getting-started.md", "text doctor")
        names = deployment.names
        for shown, ours in {
            "127.0.0.1:9092": broker,
            "6066": str(free_port()),
            "payments-scored": names.evidence,
            "payments-outcomes": names.outcomes,
            "payments-decided": names.decisions,
            '"payments"': f'"{names.app}"',
        }.items():
            assert shown in script
            script, advice = script.replace(shown, ours), advice.replace(shown, ours)
        # The page's own events go first, and the worker is stopped once it has decided them all.
        for topic, kind in ((names.evidence, "evidence"), (names.outcomes, "outcome")):
            deployment.create_topic(topic, 2)
            deployment.send(
                topic, map(str.encode, blocks("getting-started.md", f"json own-{kind}"))
            )
        script = script.replace("kill %1", "read; kill %1")
        (output := tmp_path / "printed").touch()
        printed = output.read_text
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        shell = subprocess.Popen(
            ["bash", "-e", "-c", f"exec > printed\n{script}"],
            stdin=subprocess.PIPE,
            cwd=tmp_path,
            env=os.environ | {"PATH": path, "no_proxy": "127.0.0.1"},
            start_new_session=True,
        )
        try:
            eventually(lambda: shell.poll() or "Recorded" in printed(), timeout=200)
            assert shell.poll() is None, printed()
            deployment.wait_for_status(cases=2001, outcomes=2001)
            shell.communicate(b"\n", timeout=60)
            assert shell.returncode == 0
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
        assert all(line in printed() for line in advice.splitlines()), printed()
        (example,) = (each for each in deployment.decisions() if each["case_id"] == "pay-1")
        assert example["payment"] == {"amount": 12.5}
