from datetime import UTC, datetime

import numpy as np
import pytest

from grounded_decision.events import decode_outcomes, encode_heartbeat, outcome_hint
from tests.support.events import as_values, outcome

ARRIVAL = 1_800_000_000_000
STATED = 1_798_884_000_000


def read(*events, **options):
    return decode_outcomes(as_values(*events), np.full(len(events), ARRIVAL), **options)


def test_ids_and_truth_values_have_one_spelling():
    sent = {1: True, 2.0: "True", "3.00": "t", "007": 1, 5: "false", 6: 0, 7: "F"}
    batch = read(*map(outcome, sent, sent.values()), outcome(8, False) | {"heartbeat": None})
    assert batch.case_ids == b"1 2 3 007 5 6 7 8".split()
    assert batch.correct.tolist() == [True] * 4 + [False] * 4


@pytest.mark.parametrize("value", ["pending", "", 2, 0.5, None, [], {}])
def test_anything_else_is_no_outcome(value):
    batch = read(outcome("a", value))
    assert batch.case_ids == []
    assert "action_was_correct" in batch.faults[0]


def test_a_time_is_utc_and_never_after_its_arrival():
    times = [STATED // 1000, STATED / 1000, STATED, str(STATED), STATED * 1000, STATED * 10**6]
    times += ["2027-01-02 10:00:00", "2027-01-02T11:00:00+01:00[Europe/Oslo]"]
    times += ["2027-01-02 10:00:00 UTC", "2027-01-02T10:00:00Z[UTC]", "2027/01/02 10:00"]
    times += ["2027-01-02 10:00:00.000000001 +0000 UTC", "2027-01-02 11:00:00 +01:00"]
    batch = read(*(outcome("a", False, time) for time in [*times, "2099-01-01T00:00:00Z"]))
    assert batch.timestamp_ms.tolist() == [STATED] * len(times) + [ARRIVAL]


def test_a_time_that_cannot_order_outcomes_gives_way_to_the_records_own():
    times = [None, "", 0, -1, "0", "0001-01-01T00:00:00Z", "1970-01-01T00:00:00Z", "2027-01-02"]
    times += [20270102, "20270102", "0000-00-00 00:00:00", -62135596800000, float("nan"), 10**400]
    batch = read(*(outcome("a", False, time) for time in times), outcome("a", False, "soon"))
    assert batch.timestamp_ms.tolist() == [ARRIVAL] * len(times)
    assert list(batch.faults) == [len(times)]


def test_a_label_counts_only_for_a_classifier():
    events = [
        {"case_id": "a", "label": 1, "outcome_id": 7.0},
        {"case_id": "b", "label": False},
        outcome("c", True) | {"label": "chargeback", "outcome_id": {}, "source": {}},
    ]
    batch = read(*events, classifier=True)
    assert batch.correct.tolist() == [False, True, True]
    assert batch.is_label.tolist() == [True, True, False]
    assert batch.outcome_ids == ["7", "", ""]
    plain = read(*events)
    assert plain.case_ids == [b"c"]
    assert "--actions" in plain.faults[0]


def test_heartbeats_are_kept_by_source():
    beat = {"heartbeat": True, "complete_through": "2099-01-01T00:00:00Z"}
    bad = [{"heartbeat": True}]
    named = [beat | {"source": "bank", "complete_through": time} for time in (STATED, STATED - 1)]
    batch = read(*bad, beat, *named, outcome("a"))
    assert batch.heartbeats == {"": ARRIVAL, "bank": STATED}
    assert (list(batch.faults), batch.case_ids) == ([0], [b"a"])
    mapping = {"complete_through": "feed.upto", "case_id": "@key"}
    record = encode_heartbeat(datetime.fromtimestamp(STATED / 1000, UTC), mapping, "bank")
    assert read(record.value, mapping=mapping).heartbeats == {"bank": STATED}


def test_a_hint_maps_the_time_too_and_never_reverses_the_meaning():
    wrapped = {"payload": outcome("a", False, STATED)}
    paths = ",".join(f"{name}=payload.{name}" for name in wrapped["payload"])
    assert read(wrapped).faults[0].endswith(f"; --outcome-fields {paths} reads it")
    values = as_values({"payment_id": 1, "is_fraud": True})
    assert outcome_hint(values) is None
    assert outcome_hint(values, classifier=True).endswith("case_id=payment_id,label=is_fraud")
    assert outcome_hint(as_values({"case_id": 1, "approved": True}), classifier=True) is None


def test_a_source_of_any_kind_leaves_its_heartbeat_valid():
    sources = ["/bank/disputes", "/bank:disputes", "é" * 300, {"id": 1}]
    batch = read(*({"heartbeat": True, "complete_through": STATED, "source": s} for s in sources))
    assert not batch.faults
    first, second, long, unnamed = batch.heartbeats
    assert (first[:-8], second[:-8]) == ("_bank_disputes_",) * 2
    assert (len(long), long.isascii(), unnamed) == (64, True, "")
