import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grounded_decision.cases.table import NO_TIME, Cases, Categories, History, strings
from grounded_decision.errors import UserError
from grounded_decision.gate import invalid_evidence
from grounded_decision.history import read_history, write_history
from grounded_decision.simulate import simulate
from tests.support.histories import contents

SUFFIXES = [".jsonl", ".jsonl.gz", ".csv", ".csv.gz", ".parquet"]
AWKWARD = [
    "=1+1",
    "+1",
    "-x",
    "@a",
    "\tb",
    " c ",
    "'",
    "'=d",
    "e'",
    "NA",
    "007",
    'f",\r\ng',
    "\u2028",
]


def history_of(texts, field="country"):
    count, rng = len(texts), np.random.default_rng(0)
    evidence = rng.random((7, count)) ** 40
    evidence[1:][rng.random((6, count)) < 0.3] = np.nan
    times = np.where(rng.random((2, count)) < 0.3, NO_TIME, rng.integers(2**41, size=(2, count)))
    fields = {field: Categories.of(["", *texts[1:]])}
    cases = Cases(strings(texts), Categories.of(texts), evidence, fields)
    return History(cases, *rng.integers(-1, 2, (2, count), np.int8), *times)


def through(path, history, **options):
    write_history(history, path)
    return read_history(path, fields=list(history.cases.fields), outcomes="optional", **options)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("history", [simulate(300), history_of(AWKWARD), history_of(["a"], "=^b$")])
def test_a_history_reads_back_identically(tmp_path, suffix, history):
    assert contents(through(tmp_path / f"h{suffix}", history)) == contents(history)


@pytest.mark.parametrize("suffix", [".jsonl", ".csv"])
@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(
        st.text("a'\"=,;\\ \t\r\n\x00\x1c\x85\xa0\ufeff\U0001f600", min_size=1),
        min_size=1,
        unique=True,
    )
)
def test_any_text_reads_back(tmp_path_factory, suffix, texts):
    history = history_of(texts)
    path = tmp_path_factory.getbasetemp() / f"text{suffix}"
    assert contents(through(path, history)) == contents(history)


def test_text_in_csv_is_never_a_formula(tmp_path):
    write_history(history_of(AWKWARD, "=field"), tmp_path / "h.csv")
    with (tmp_path / "h.csv").open(newline="", encoding="utf-8") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert {"'=1+1", "'=field"} <= set(cells)
    assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@", "\t", "\r"))]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_invalid_evidence_stays_invalid(tmp_path, suffix):
    history = simulate(4)
    history.cases.evidence[[0, 6, 6], [0, 1, 2]] = np.nan, np.inf, 2
    back = through(tmp_path / f"h{suffix}", history, invalid_evidence="keep")
    assert invalid_evidence(back.cases).tolist() == [True, True, True, False]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_empty_history_can_be_written(tmp_path, suffix):
    with pytest.raises(UserError, match=r"no cases|is empty"):
        through(tmp_path / f"h{suffix}", simulate(1).take(slice(0)))


def test_a_name_with_no_format_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"\.parquet"):
        write_history(simulate(1), tmp_path / "h.xlsx")
    assert not list(tmp_path.iterdir())
