import random

import msgspec
import numpy as np
import pytest

from grounded_decision.errors import NewerFormatError, UserError
from grounded_decision.loop.join import Join, MemoryStore
from grounded_decision.loop.records.counts import COUNTS_RECORDS, NO_RUNG, CountsRow
from grounded_decision.loop.records.ledger import (
    ENTRIES,
    Decisions,
    Life,
    Outcomes,
    partition_entries,
)
from grounded_decision.loop.records.table import layout
from tests.support.joining import START_MS, decisions, outcomes, watermark

DECISIONS = decisions(["a", "b"], START_MS)


def is_junk(codec, data):
    with pytest.raises(UserError, match="Only workers may write") as raised:
        codec.decode(data)
    return not isinstance(raised.value, NewerFormatError)


def test_only_a_framed_record_passes_for_a_later_releases():
    record = ENTRIES.encode(DECISIONS)
    with pytest.raises(NewerFormatError, match="Upgrade"):
        ENTRIES.decode(b"\x03" + record[1:])
    stray = [bytes([first]) + rest for first in range(256) for rest in (b"", b"hello", b"\x90")]
    assert all(is_junk(ENTRIES, data) for data in [None, b"", record[:-1], *stray])


@pytest.mark.parametrize(
    "entry",
    [
        msgspec.structs.replace(DECISIONS, case_ids=[b"a"]),
        msgspec.structs.replace(DECISIONS, case_ids=[b"a", b"\xf8"]),
        msgspec.structs.replace(DECISIONS, packed=DECISIONS.packed[:-1]),
        msgspec.structs.replace(DECISIONS, texts={"proposed_action": ["allow"]}),
        msgspec.structs.replace(DECISIONS, texts={}),
        msgspec.structs.replace(DECISIONS, columns="cohort:O"),
        msgspec.structs.replace(DECISIONS.narrowed(), shared={"cohort": 0}),
        msgspec.structs.replace(DECISIONS.narrowed(), shared={"cohort": 2**63}),
        msgspec.structs.replace(DECISIONS.narrowed(), shared={"cohort": float("nan")}),
        decisions(["a"], START_MS, kind=9),
        decisions(["a"], START_MS, cohort=0),
        decisions(["a"], START_MS, segment=-2),
        outcomes(["a"], True, START_MS, -5000),
        watermark("evidence", START_MS, partitions=[1], count=1),
        msgspec.structs.replace(watermark("evidence", START_MS), cohort_ms=0),
        Life(2**63, 0, True),
    ],
)
def test_a_malformed_ledger_record_is_junk(entry):
    assert is_junk(ENTRIES, ENTRIES.encode(entry))


@pytest.mark.parametrize("times", [START_MS, START_MS + np.arange(100)])
def test_numbers_that_all_cases_share_are_written_once_and_read_for_each(times):
    entry = decisions([f"{number}" for number in range(100)], START_MS)
    entry = Decisions.like(entry, decided_at=times)
    ((_, record),) = partition_entries(entry, 1)
    assert len(record) < 0.7 * len(ENTRIES.encode(entry))
    assert ENTRIES.decode(record) == entry


def test_a_row_of_too_few_counts_is_junk():
    assert is_junk(COUNTS_RECORDS, COUNTS_RECORDS.encode(CountsRow(0, (1000, 1, 0, 5))))


def test_a_damaged_record_is_junk_or_can_be_joined():
    rng, join, joined = random.Random(0), Join(MemoryStore()), 0
    entries = [DECISIONS, outcomes("ab", False, 1, START_MS, "xy"), watermark("evidence", START_MS)]
    for offset in range(3000):
        record = bytearray(ENTRIES.encode(rng.choice(entries)))
        record[rng.randrange(1, len(record))] = rng.randrange(256)
        try:
            entry = ENTRIES.decode(bytes(record))
        except UserError:
            continue
        join.apply([(offset, entry)], offset + 1)
        join.published(join.report())
        joined += 1
    assert 500 < joined < 2500


def test_columns_are_read_by_name_and_one_that_is_absent_is_blank():
    columns = "weight:f8 kind:u1 cohort:i8"
    packed = np.array([(2.5, 1, 7000)], layout(columns)).tobytes()
    sent = Decisions([b"a"], packed, {"proposed_action": ["allow"]}, columns)
    (row,) = ENTRIES.decode(ENTRIES.encode(sent)).rows
    assert (row["kind"], row["cohort"], row["rung"], row["slice"]) == (1, 7000, NO_RUNG, 0)


def test_a_text_column_that_some_parts_lack_is_blank_there():
    parts = [outcomes("a", True, 1, 1), outcomes("b", True, 1, 1, ids="x")]
    assert Outcomes.concatenate(parts).texts == {"outcome_id": ["", "x"]}
