import json
import subprocess
import sys
from datetime import datetime

from tests.support.broker import free_port
from tests.support.deployment import COMMAND

PROGRAM = """
import logging, sys, warnings
from worker.logs import configure_logging
configure_logging("decide", "debug", sys.argv[1])
logging.getLogger("worker.runtime.role").debug("A note: %s", "one\\nERROR two\\x1b[2J")
for library in ("aiokafka.conn", "botocore.auth"):
    logging.getLogger(library).setLevel(logging.DEBUG)
    logging.getLogger(library).debug("s3cret")
if sys.argv[1] == "json":
    warnings.warn("careful")
    1 / 0
"""


def logged(log_format):
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, log_format], capture_output=True, text=True
    )
    return done.stderr.splitlines()


def test_users_text_stays_on_its_line_and_libraries_never_debug():
    (line,) = logged("text")
    assert line.endswith(r" DEBUG decide: A note: one\nERROR two\x1b[2J")


def test_every_line_is_json_even_a_warning_or_a_crash():
    note, warning, crash = map(json.loads, logged("json"))
    assert datetime.fromisoformat(note.pop("time")).tzinfo
    assert note == {
        "level": "debug",
        "process": "decide",
        "logger": "worker.runtime.role",
        "message": "A note: one\nERROR two\x1b[2J",
    }
    assert "careful" in warning["message"]
    assert "ZeroDivisionError" in crash["traceback"]


def test_the_reason_for_stopping_is_json_too():
    options = f"--broker 127.0.0.1:{free_port()} --port {free_port()} --outcome-window 1h"
    line = [*COMMAND, "run", *options.split(), "--log-format", "json"]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 1
    assert json.loads(done.stderr)["message"].startswith("No Kafka broker answers")
