import gzip
import io
from datetime import UTC, datetime
from decimal import Decimal

import polars as pl
import pytest

from grounded_decision.cases.table import NO_TIME, UNKNOWN
from grounded_decision.errors import UserError
from grounded_decision.gate import invalid_evidence
from grounded_decision.history import read_history
from tests.support.histories import contents

HEADER = "case_id,proposed_action,label_score,action_was_correct"


def table(*rows, more=""):
    return "\n".join([HEADER + more, *rows, ""])


def parquet(**columns):
    usual = {"case_id": [1, 2], "proposed_action": ["allow"] * 2, "action_was_correct": [1, 0]}
    buffer = io.BytesIO()
    pl.DataFrame(usual | columns).write_parquet(buffer)
    return buffer.getvalue()


def test_columns_can_be_mapped(read):
    content = "Payment,Proposal,Risk,OK,Land\np1,allow,0.5,no,DE\n"
    names = {"case_id": "payment", "proposed_action": "Proposal", "label_score": "risk"}
    names |= {"action_was_correct": "OK", "country": "Land"}
    history = contents(read(content, columns=names, fields=["country"]))
    assert history["case_ids"] == ["p1"]
    assert history["action_was_correct"] == [0]
    assert history["fields"] == {"country": ["DE"]}


@pytest.mark.parametrize("columns", [{"support": ""}, {"label_score": "support"}])
def test_a_column_that_only_shares_a_fields_name_can_be_left_out(read, columns):
    history = read(table("a,allow,0.5,true,0.75", more=",support"), columns=columns)
    assert contents(history)["evidence"][-1] == [None]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (
            table("a,allow,1,1").replace("label_score", "label_scor"),
            {},
            "--columns label_score=label_scor",
        ),
        (table("a,allow,1,1"), {"columns": {"support": "votes"}}, "no column 'votes'"),
        (
            table("a,allow,1,1"),
            {"columns": {"risk": "label_score"}},
            "'risk', which is not a field",
        ),
        (table("a,allow,1,1"), {"columns": {"case_id": ""}}, "must give case_id a path"),
        (table("a,allow,1,1"), {"fields": ["country"]}, "no column 'country'"),
        (table("a,allow,1,1,1", more=",Label Score"), {}, "could both be label_score"),
        (table(), {}, "has no cases"),
        (table("a,allow,1,1"), {"encoding": "latin" * 2}, "is no encoding"),
        (table("a,allow,1,1"), {"columns": {"probability": "label_score"}}, "Give --actions"),
        (table("4100000000000010,allow,1,1", "4100000000000010,allow,0,1"), {}, "15 digits"),
        (table('"4,1E+15",allow,1,1'), {}, "line 2: case_id is '4,1E+15': a spreadsheet"),
        (parquet(label_score=[1, 1], case_id=[1.0, 4.1e17]), {}, "row 2: case_id is 4.1e+17"),
        ("", {}, "is empty"),
        (b"PK\x03\x04...", {}, "workbook"),
        (
            gzip.compress(table("a,allow,1,1").encode())[:-12],
            {},
            "gzip file is damaged or cut short",
        ),
        (parquet(label_score=[1, 1])[:-20], {}, "Parquet file is damaged or cut short"),
        (parquet(label_score=[[1], [1]]), {}, "label_score cannot be read from a column of List"),
        (parquet(label_score=[1, None]), {}, "row 2: label_score is missing"),
        (parquet(label_score=[1, 1], support=[1.0, float("nan")]), {}, "row 2: support is nan"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_an_unusable_file_is_refused_with_the_cause(refusal, content, options, message):
    assert message in refusal(content, **options)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"Cannot read .*absent\.csv: No such file"):
        read_history(tmp_path / "absent.csv")


def test_parquet_columns_of_other_types(read):
    content = parquet(
        proposed_action=pl.Series(["allow", "block"], dtype=pl.Categorical),
        evidence=[{"label_score": Decimal("0.1"), "n": 3}, {"label_score": Decimal("0.3"), "n": 4}],
        timestamp=[datetime(2026, 1, 1, tzinfo=UTC), None],
        was_acted_on=[None, None],
    )
    history = contents(read(content, "run [1].parquet"))
    assert history["case_ids"] == ["1", "2"]
    assert history["actions"] == ["allow", "block"]
    assert history["evidence"][:2] == [[0.1, 0.3], [3, 4]]
    assert history["action_was_correct"] == [1, 0]
    assert history["timestamp_ms"] == [1767225600000, NO_TIME]


def test_outcomes_can_be_optional(read):
    history = read(table("a,allow,1,", "b,allow,1,false"), outcomes="optional")
    assert history.action_was_correct.tolist() == [UNKNOWN, 0]
    history = read("case_id,proposed_action,label_score\na,allow,1\n", outcomes="optional")
    assert history.action_was_correct.tolist() == [UNKNOWN]


def test_invalid_evidence_can_be_kept_for_the_gate_to_hold(read, caplog):
    rows = "a,allow,1,1,1", "b,allow,1,1,lots", "c,allow,1,1,2", "d,,1,1,1", "e,allow,,1,1"
    history = read(table(*rows, more=",support"), invalid_evidence="keep")
    assert invalid_evidence(history.cases).tolist() == [False, True, True, True, True]
    assert "held: 4. The first is line 3: support is 'lots'" in caplog.text


def test_a_repeated_case_counts_once(read, caplog):
    content = table("a,allow,1,1", "b,allow,1,0", "a,allow,1,1", "a,allow,1.0,true")
    assert read(content).cases.case_ids.tolist() == ["a", "b"]
    assert "counts once: 2. The first is line 4" in caplog.text
    assert len(read(content, repeats="keep")) == 4


@pytest.mark.parametrize(
    ("repeat", "field"), [("a,allow,1,0", "action_was_correct"), ("a,allow,0,1", "label_score")]
)
def test_rows_that_disagree_about_a_case_are_refused(refusal, repeat, field):
    message = refusal(table("a,allow,1,1", "b,allow,1,1", repeat))
    assert f"line 4: case_id 'a' is also on line 2, with another {field}" in message


def test_an_action_spelt_in_two_ways_is_pointed_out(read, caplog):
    assert read(table("a,allow,1,1", "b,Allow,1,1")).cases.actions.names == ("allow", "Allow")
    assert "both 'allow' and 'Allow'" in caplog.text


def test_times_in_every_unambiguous_form(read):
    spellings = [
        "2026-01-31T00:00:00Z",
        "2026-01-31T05:30:00.000+05:30",
        "2026-01-30 19:00:00 -0500",
        "2026-01-31 01:00:00+01",
        "2026-01-31 00:00:00 UTC",
        "2026-01-31T00:00:00",
        "2026/01/31 00:00",
        " 2026-01-31",
        "1769817600",
        "1769817600000",
    ]
    rows = (f"{i},allow,1,1,{time}" for i, time in enumerate([*spellings, ""]))
    times = read(table(*rows, more=",timestamp")).timestamp_ms.tolist()
    assert times == [1769817600000] * len(spellings) + [NO_TIME]


@pytest.mark.parametrize("time", ["01/02/2026", "01-02-03", "46053", "202601310000", "2026-02-30"])
def test_an_ambiguous_time_is_refused_only_where_times_matter(read, refusal, time):
    content = table(f"a,allow,1,1,{time}", more=",timestamp")
    assert f"line 2: timestamp is '{time}'" in refusal(content)
    assert len(read(content, times=False)) == 1
