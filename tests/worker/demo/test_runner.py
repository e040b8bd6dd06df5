"""`demo` as a process: its story, and that nothing is left however it ends."""

import json
import os
import pty
import re
import select
import signal
import subprocess

import psutil
import pytest
from confluent_kafka.admin import AdminClient

from tests.support.deployment import COMMAND, eventually
from worker.cli.app import run_command

TOTALS = {"cases", "acts", "errors", "outcomes", "alarms", "promotions"}


class Demo:
    """It runs in an empty folder, which is also its TMPDIR."""

    def __init__(self, folder):
        self._folder, self._family, self.process = folder, set(), None
        folder.mkdir()

    def start(self, *options, env=None, command=(), **streams):
        self.process = subprocess.Popen(
            [*command, *COMMAND, "demo", *map(str, options)],
            cwd=self._folder,
            env=os.environ | {"TMPDIR": str(self._folder)} | (env or {}),
            text=True,
            start_new_session=True,
            **streams or {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE},
        )
        return self.process

    def read_until(self, stream, text):
        lines = [stream.readline()]
        while text not in lines[-1]:
            assert lines[-1], "".join(lines) + self.process.stderr.read()
            lines.append(stream.readline())
        self.meet_family()
        return "".join(lines)

    def meet_family(self):
        self._family.update(psutil.Process(self.process.pid).children(recursive=True))
        assert len(self._family) >= 4, "the supervisor and three roles"

    def survivors(self):
        return [p for p in self._family if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]

    def assert_left_nothing(self):
        assert self.survivors() == []
        assert list(self._folder.iterdir()) == []


@pytest.fixture
def demo(tmp_path):
    made = Demo(tmp_path / "empty")
    yield made
    if made.process:
        made.process.kill()
        made.process.wait()


def test_the_story_is_told_whatever_a_real_deployment_has_set(demo):
    real = {"BROKER": "127.0.0.1:1", "ROLE": "decide", "ON_ALARM": "hold", "MAX_RISK": "0.5"}
    process = demo.start("--json", env={f"GROUNDED_DECISION_{k}": v for k, v in real.items()})
    opening = demo.read_until(process.stderr, " certified ")
    output, rest = process.communicate()
    assert process.returncode == 0, rest

    assert "simulated" in opening
    assert "in memory" in opening
    assert re.search(r"http://127\.0\.0\.1:\d+/metrics", opening)
    assert "\x1b" not in opening + rest
    summary = json.loads(output)
    assert set(summary) == TOTALS | {"params", "risk_status", "traffic", "story"}
    assert all(set(event) == {"at_s", "stage", "text"} for event in summary["story"])
    stages = [event["stage"] for event in summary["story"]]
    assert stages[:3] == ["certified", "acting", "drift"]
    # The same outcomes bring both, so either can be first.
    assert sorted(stages[3:5]) == ["alarm", "steering"]
    assert stages[5:] == ["re-learned", "checked"]
    assert summary["acts"] > summary["cases"] / 2
    assert re.search(r"Error budget [-+]\d+ errors +cut-off .+ held by steering \d+%", rest)
    assert "measured, not proved" in rest
    assert summary["cases"] == summary["outcomes"] > summary["acts"] > summary["errors"] > 0
    assert summary["alarms"] == 1
    assert summary["promotions"] >= 1
    demo.assert_left_nothing()


def test_ctrl_c_leaves_nothing_even_when_pressed_twice(demo):
    process = demo.start()
    demo.read_until(process.stdout, " certified ")
    os.killpg(process.pid, signal.SIGINT)
    process.stdout.readline()
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate(timeout=30)[1] == ""
    assert process.returncode == 130
    demo.assert_left_nothing()


def test_closing_the_terminal_leaves_nothing(demo):
    screen, terminal = pty.openpty()
    # A session's leader gets the first terminal that it opens as its own.
    adopt = ["sh", "-c", f'exec "$@" <>{os.ttyname(terminal)} >&0 2>&0', "sh"]
    process = demo.start(command=adopt, env={"TERM": "xterm"}, stdin=subprocess.DEVNULL)
    shown = b""
    while b"Cases acted on" not in shown:
        assert select.select([screen], [], [], 100)[0], shown
        shown += os.read(screen, 65536)
    demo.meet_family()
    os.close(terminal)
    os.close(screen)
    assert process.wait(30) != 0
    demo.assert_left_nothing()


def test_a_worker_that_dies_fails_the_demo_with_its_log(demo):
    process = demo.start()
    demo.read_until(process.stdout, " certified ")
    (supervisor,) = psutil.Process(process.pid).children()
    supervisor.kill()
    errors = process.communicate(timeout=30)[1]
    assert process.returncode == 1
    assert "The worker's log" in errors
    assert "Metrics are at" in errors
    eventually(lambda: not demo.survivors(), timeout=2)
    demo.assert_left_nothing()


def test_on_real_kafka_its_topics_are_deleted_after_sigterm(demo, broker, tmp_path):
    history = tmp_path / "history.csv"
    assert run_command(["simulate", "--cases", "9000", "-o", str(history)]) == 0
    admin = AdminClient({"bootstrap.servers": broker, "log_level": 0})
    before = set(admin.list_topics(timeout=30).topics)

    def its_topics():
        topics = set(admin.list_topics(timeout=30).topics) - before
        return [topic for topic in topics if topic.startswith("grounded-decision-demo-")]

    process = demo.start("--broker", broker, "--history", history)
    opening = demo.read_until(process.stdout, " acting ")
    assert "rows 3,001 to 9,000 of history.csv" in opening
    assert "exactly-once" in opening
    assert len(its_topics()) == 10
    process.terminate()
    assert process.wait(60) == 143
    eventually(lambda: not its_topics(), timeout=10)
    demo.assert_left_nothing()
