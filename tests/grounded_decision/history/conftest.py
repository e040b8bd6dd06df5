import pytest

from grounded_decision.errors import UserError
from grounded_decision.history import read_history


@pytest.fixture
def read(tmp_path):
    def read(content, name="history", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_history(path, **options)

    return read


@pytest.fixture
def refusal(read):
    def refusal(*arguments, **options):
        with pytest.raises(UserError) as caught:
            read(*arguments, **options)
        return str(caught.value)

    return refusal
