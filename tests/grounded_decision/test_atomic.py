import os

import pytest

from grounded_decision.atomic import atomic_output, write_atomically
from grounded_decision.errors import UserError


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "params.json"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic_output(path) as file:
        file.write(b"half")
        file.flush()
        assert path.read_bytes() == b"old"
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"old"


def test_a_link_and_the_permissions_survive(tmp_path):
    target, link = tmp_path / "v1.json", tmp_path / "params.json"
    target.touch(0o600)
    link.symlink_to(target)
    write_atomically(link, b"new")
    assert link.is_symlink()
    assert (target.read_bytes(), target.stat().st_mode & 0o777) == (b"new", 0o600)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(tmp_path / "pipe", b"data")
        assert reader.read() == b"data"


@pytest.mark.parametrize(("name", "cause"), [("absent/file", "No such file"), ("", "a directory")])
def test_a_bad_place_is_named(tmp_path, name, cause):
    with pytest.raises(UserError, match=f"Cannot write .*{cause}"):
        write_atomically(tmp_path / name, b"")
