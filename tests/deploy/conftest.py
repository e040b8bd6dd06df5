import os
import shutil

import pytest


def _program(*names):
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    reason = (
        f"NOT TESTED ON PROMETHEUS. {names[0]} is not on PATH. "
        "On Debian, install prometheus and prometheus-alertmanager."
    )
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def promtool():
    return _program("promtool")


@pytest.fixture(scope="session")
def prometheus_programs():
    return _program("prometheus"), _program("prometheus-alertmanager", "alertmanager")
