import pytest

from tests.support.deployment import Deployment


@pytest.fixture
def deployment(broker, tmp_path):
    with Deployment(broker, tmp_path) as made:
        yield made
