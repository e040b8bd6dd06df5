import logging

import polars as pl
import pytest

from grounded_decision.history import read as reading
from grounded_decision.history import stretches
from tests.grounded_decision.history.test_objects import row
from tests.support.histories import contents

ROWS = [row(f"case-{n}", n % 7 > 0, country=f"land-{n // 900}") for n in range(3000)]


@pytest.fixture(autouse=True)
def small_stretches(monkeypatch):
    monkeypatch.setattr(stretches, "_STRETCH_BYTES", 30_000)
    monkeypatch.setattr(stretches, "_BYTES_FOR_A_PROCESS", 1)
    monkeypatch.setattr(pl, "thread_pool_size", lambda: 2)


def with_rows(**changed):
    return "".join(changed.get(f"at_{place}", each) for place, each in enumerate(ROWS))


def test_processes_read_the_same_cases_and_name_the_same_lines(read, caplog, monkeypatch):
    content = with_rows(at_5="\n \n", at_1500=row("x", evidence={}), at_2800=ROWS[10])
    content = "\ufeff" + content.replace("\n", "\r\n").rstrip()
    options = {"fields": ["country"], "invalid_evidence": "keep"}
    with caplog.at_level(logging.WARNING):
        in_order = read(content, **options)
        monkeypatch.delattr(reading, "open_parts")
        counted = []
        shared = read(content, parallel=True, progress=counted.append, **options)
    assert contents(shared) == contents(in_order)
    assert caplog.messages[:2] == caplog.messages[2:]
    assert "line 1502" in caplog.messages[2]
    assert "line 2802" in caplog.messages[3]
    assert (counted, counted[-1]) == (sorted(counted), 2999)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (with_rows(at_1200=row("a", "maybe"), at_2900="{\n"), {}, "line 1201: action_was_correct"),
        (with_rows(), {"fields": ["card"]}, "card"),
    ],
    ids=["the first of two faults", "a field that no row has"],
)
def test_a_fault_gets_the_same_message(refusal, content, options, expected):
    message = refusal(content, parallel=True, **options)
    assert expected in message
    assert message == refusal(content, **options)
