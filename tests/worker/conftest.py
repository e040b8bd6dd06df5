from pathlib import Path

import pytest

from tests.support.deployment import Deployment, eventually
from tests.support.events import write_params
from tests.support.link import Link


@pytest.fixture
def deployment(broker, tmp_path):
    with Deployment(broker, tmp_path) as made:
        yield made


@pytest.fixture
def unsteered(deployment):
    """For tests that send many errors and count on the params' own verdicts, or on a hold."""
    deployment.options = "--steer", "off"


@pytest.fixture
def with_params(tmp_path):
    """Options for a worker that acts on scores up to 0.5."""
    write_params(tmp_path / "params.json")
    return "--params", tmp_path / "params.json"


@pytest.fixture
def link():
    with Link() as made:
        yield made


class Tripwires:
    def __init__(self, directory):
        self._directory = directory
        hook = Path(__file__).parents[1] / "support" / "tripwire"
        self.env = {"PYTHONPATH": str(hook), "TRIPWIRES": str(directory)}

    def arm(self, moment, signal_number):
        (self._directory / moment).write_text(str(int(signal_number)))

    def disarm(self, moment):
        (self._directory / moment).unlink()

    def wait_until_tripped(self, moment):
        eventually(lambda: not (self._directory / moment).exists(), every=0.02)


@pytest.fixture
def tripwires(tmp_path):
    return Tripwires(tmp_path)
