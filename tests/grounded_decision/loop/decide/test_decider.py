import json

import msgspec
import numpy as np
import pytest

from grounded_decision.events import decode_evidence
from grounded_decision.loop.control import fold
from grounded_decision.loop.control.options import unknown_silent_actions
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.decide.decider import Decider
from grounded_decision.loop.decide.sampling import in_sample
from grounded_decision.loop.records.control import Configure, Hold, Publish, encode_record
from grounded_decision.loop.records.counts import Kind
from grounded_decision.loop.records.ledger import ENTRIES, partition_entries
from grounded_decision.loop.records.settings import Settings
from grounded_decision.loop.records.table import MAX_PACKED_BYTES
from grounded_decision.reasons import reasons_in
from tests.support.events import evidence, params_document

WHEN = {"at_ms": 1, "by": "test"}
PUBLISH = Publish(
    params=msgspec.Raw(json.dumps(params_document(actions=("allow", "block")))), **WHEN
)
EVENTS = [
    evidence("good"),
    evidence("doubtful", 0.9),
    evidence("invalid", None),
    evidence("blocked", proposed_action="block"),
]


def decide(*records, events=EVENTS, stale=None, **options):
    control = ControlState()
    settings = Settings(outcome_window_ms=60_000, max_risk=0.05, **options)
    configure = Configure(settings=settings, audit_key="key", topics={}, **WHEN)
    for offset, record in enumerate([configure, *records]):
        fold.apply(control, offset, encode_record(record))
    cases = decode_evidence([json.dumps(event).encode() for event in events]).cases
    return Decider(control).decide(cases, 5500, stale)


def reasons(decided):
    return [",".join(reasons_in(mask)) for mask in decided.reasons.tolist()]


def test_without_params_everything_is_held():
    assert reasons(decide()) == ["no_certificate"] * 2 + ["invalid_evidence", "no_certificate"]


def test_a_hold_replaces_the_checks_but_not_invalid_evidence():
    assert reasons(decide(PUBLISH)) == ["", "unusual_case", "invalid_evidence", ""]
    held = reasons(decide(PUBLISH, Hold(**WHEN)))
    assert held == ["operator_hold"] * 2 + ["invalid_evidence", "operator_hold"]


def test_stale_evidence_is_held():
    assert reasons(decide(PUBLISH, stale=np.array([True, True, True, False]))) == [
        "stale_evidence",
        "unusual_case,stale_evidence",
        "invalid_evidence",
        "",
    ]


def test_the_ledger_entry_says_how_each_case_counts():
    rows = decide(PUBLISH, silence_means_correct=("allow",)).entries.rows
    assert rows["kind"].tolist() == [
        Kind.ACTED_SILENCE_IS_CORRECT,
        Kind.HELD,
        Kind.HELD_UNCOUNTED,
        Kind.ACTED,
    ]
    assert (set(rows["cohort"]), set(rows["activation"])) == ({6000}, {1})


def test_only_the_audit_sample_counts():
    events = [evidence(f"c{number}") for number in range(5000)]
    decided = decide(PUBLISH, events=events, audit_rate=0.1)
    assert decided.audit.mean() == pytest.approx(0.1, abs=0.015)
    expected = np.where(decided.audit, Kind.ACTED, Kind.ACTED_UNCOUNTED)
    assert (decided.entries.rows["kind"] == expected).all()
    other_key = in_sample(decided.entries.case_ids, "another", 0.1)
    assert (other_key & decided.audit).mean() == pytest.approx(0.01, abs=0.006)


def test_large_entries_are_split_into_records_that_fit():
    events = [evidence(f"{number:0500}") for number in range(4000)]
    records = list(partition_entries(decide(PUBLISH, events=events).entries, 2))
    assert max(len(record) for _, record in records) <= MAX_PACKED_BYTES
    found = [case_id for _, record in records for case_id in ENTRIES.decode(record).case_ids]
    assert sorted(found) == [event["case_id"].encode() for event in events]


@pytest.mark.parametrize(("action", "typed"), [("true", "True"), ("1", "1.0")])
def test_a_silent_action_may_be_typed_in_another_spelling(action, typed):
    publish = Publish(params=msgspec.Raw(json.dumps(params_document(actions=(action,)))), **WHEN)
    events = [evidence("good", proposed_action=action)]
    decided = decide(publish, events=events, silence_means_correct=(typed,))
    assert decided.entries.rows["kind"].tolist() == [Kind.ACTED_SILENCE_IS_CORRECT]
    settings = Settings(outcome_window_ms=60_000, silence_means_correct=(typed,))
    assert unknown_silent_actions(settings, {action}, "the params") is None
