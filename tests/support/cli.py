"""Running the command line inside the test's own process."""

import os
from typing import NamedTuple

import pytest

from worker.cli.app import run_command


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    """Runs a command line in an empty folder, with none of the caller's settings."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("GROUNDED_DECISION_")]:
        monkeypatch.delenv(name)

    def run(line, *more):
        status = run_command([*line.split(), *map(str, more)])
        return Result(status, *capfd.readouterr())

    return run
