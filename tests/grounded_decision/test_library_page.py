import doctest
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/library.md"


def test_the_examples_print_what_the_page_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = doctest.testfile(str(PAGE), module_relative=False, encoding="utf-8")
    assert result.failed == 0 < result.attempted
