"""One table as other programs export it."""

import csv
import io
import json
import zipfile
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import numpy as np
import polars as pl
import pytest

from grounded_decision.cases.table import NO_TIME
from grounded_decision.errors import UserError
from grounded_decision.events import decode_evidence
from grounded_decision.gate import Gate
from grounded_decision.history import read_history
from grounded_decision.learn.columns import history_from_columns
from grounded_decision.policy.policy import Policy
from grounded_decision.reasons import BIT, Reason
from tests.support.events import params_document
from tests.support.histories import contents

MOMENT_MS = 1_798_884_000_000
CLEAN = pl.DataFrame(
    {
        "case_id": [5001, 5002],
        "proposed_action": ["allow", "block"],
        "label_score": [0.64, 0.3],
        "returning": [True, False],
        "tier": [1, 2],
        "action_was_correct": [True, False],
        "timestamp": [datetime.fromtimestamp(MOMENT_MS / 1000, UTC)] * 2,
    }
)
FIELDS = ["returning", "tier"]


def as_parquet(**changes):
    buffer = io.BytesIO()
    CLEAN.with_columns(**changes).write_parquet(buffer)
    return buffer.getvalue()


def as_csv(**changes):
    return CLEAN.with_columns(**{k: pl.Series(v) for k, v in changes.items()}).write_csv()


def with_evidence_as(text):
    evidence = pl.Series([text({"label_score": score, "n": None}) for score in (0.64, 0.3)])
    return CLEAN.drop("label_score").with_columns(evidence=evidence).write_csv()


def as_workbook():
    def cell(value):
        if value in ("true", "false"):
            return f'<c t="b"><v>{int(value == "true")}</v></c>'
        if value.replace(".", "").isdigit():
            return f"<c><v>{value}</v></c>"
        return f'<c t="inlineStr"><is><t>{value}</t></is></c>'

    rows = [["Payments"], *csv.reader(as_csv().splitlines())]
    cells = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
    relation = '<Relationships><Relationship Id="a" Type="{}" Target="{}"/></Relationships>'
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    parts = {
        "_rels/.rels": relation.format(f"{kind}/officeDocument", "xl/workbook.xml"),
        "xl/workbook.xml": '<workbook><sheets><sheet name="S" r:id="a"/></sheets></workbook>',
        "xl/_rels/workbook.xml.rels": relation.format(f"{kind}/worksheet", "worksheets/s.xml"),
        "xl/worksheets/s.xml": f"<worksheet><sheetData>{cells}</sheetData></worksheet>",
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return buffer.getvalue()


EXPORTS = {
    "parquet": as_parquet(),
    "floats": as_parquet(case_id=pl.col("case_id") * 1.0, tier=pl.col("tier").cast(pl.Float32)),
    "float32 scores": as_parquet(label_score=pl.col("label_score").cast(pl.Float32)),
    "decimals": as_parquet(
        **{
            name: pl.col(name).cast(pl.Decimal(38, 9))
            for name in ("case_id", "tier", "label_score")
        }
    ),
    "binary strings": as_parquet(
        **{name: pl.col(name).cast(pl.String).cast(pl.Binary) for name in CLEAN.columns[:-1]}
    ),
    "microseconds": as_parquet(timestamp=pl.lit(MOMENT_MS * 1000)),
    "pandas": as_csv(returning=["True", "False"], tier=[1.0, 2.0], case_id=[5001.0, 5002.0]),
    "postgres": as_csv(returning=["t", "f"], timestamp=["2027-01-02 10:00:00+00"] * 2),
    "bigquery": as_csv(
        tier=["1.000000000", "2.000000000"], timestamp=["2027-01-02 10:00:00.000000 UTC"] * 2
    ),
    "java": as_csv(timestamp=["2027-01-02T10:00Z[UTC]", str(MOMENT_MS * 1000)]),
    "evidence as JSON": with_evidence_as(json.dumps),
    "evidence as a dict": with_evidence_as(str),
    "workbook": as_workbook(),
}


@pytest.mark.parametrize("content", EXPORTS.values(), ids=EXPORTS)
def test_an_export_gives_what_the_clean_file_gives(read, content):
    history = contents(read(content, fields=FIELDS))
    assert history == contents(read(as_csv(), fields=FIELDS))
    assert history["case_ids"] == ["5001", "5002"]
    assert history["fields"] == {"returning": ["true", "false"], "tier": ["1", "2"]}
    assert (history["evidence"][0], history["timestamp_ms"]) == ([0.64, 0.3], [MOMENT_MS] * 2)


def test_params_of_format_1_decide_a_file_as_they_did(read):
    def learned(cutoff):
        return Policy.from_dict(params_document(cutoff, ("allow", "block"))).segments[""]

    policy = Policy({"1.0": learned(float(np.float32(0.64))), "1": learned(0.1)}, "tier")
    scores = pl.Series([0.64, 0.64], dtype=pl.Float32)
    cases = read(as_parquet(label_score=scores, tier=pl.Series(["1.0", "1"])), policy=policy).cases
    assert Gate(policy).reasons(cases).tolist() == [0, BIT[Reason.UNUSUAL_CASE]]


def test_times_that_are_not_needed_are_left_out_with_a_warning(read, caplog):
    history = read(as_csv(timestamp=[str(MOMENT_MS), "01/02/2027"]), times="if readable")
    assert history.timestamp_ms.tolist() == [MOMENT_MS, NO_TIME]
    assert "left out: 1. The first is line 3: timestamp is '01/02/2027'" in caplog.text


def test_text_that_only_looks_like_a_number_or_a_truth_value_stays(read):
    content = as_csv(case_id=["007", "1.10"], returning=["F", "M"], tier=["NA", "1.50"])
    history = contents(read(content, fields=FIELDS))
    assert history["case_ids"] == ["007", "1.10"]
    assert history["fields"] == {"returning": ["F", "M"], "tier": ["NA", "1.50"]}


def test_uuids_and_fractions_are_spelt_as_in_events(read):
    ids = [UUID(int=n) for n in (1, 2)]
    tiers = pl.Series([Decimal("1.50"), Decimal("2.00")])
    content = as_parquet(case_id=pl.Series([each.bytes for each in ids]), tier=tiers)
    history = contents(read(content, fields=["tier"]))
    assert (history["case_ids"], history["fields"]["tier"]) == (list(map(str, ids)), ["1.5", "2"])


def test_a_folder_of_parts_is_one_history(read, tmp_path):
    folder = tmp_path / "export"
    CLEAN.write_parquet(folder, partition_by="tier")
    for part in folder.rglob("*.parquet"):
        pl.read_parquet(part).drop("tier", strict=False).write_parquet(part)
    for name in ("_SUCCESS", ".part.crc", "empty.csv"):
        (folder / name).write_text("" if name == "empty.csv" else "junk")
    assert contents(read_history(folder, fields=FIELDS)) == contents(read(as_csv(), fields=FIELDS))
    (folder / "z.csv").write_text(as_csv(label_score=[0.64, 0.9]))
    with pytest.raises(UserError, match=r"z\.csv.*'5002' is also on row 1 of .*\.parquet"):
        read_history(folder)


@pytest.mark.parametrize(
    ("ids", "hint"),
    [
        ({"card_id": [1, 2], "payment_id": [1, 2]}, "payment_id"),
        ({"card_id": [1, 2]}, "COLUMN"),
        ({"payment_id": [1, 1]}, "COLUMN"),
        ({"order_id": [1, 2], "payment_id": [1, 2]}, "COLUMN"),
    ],
)
def test_a_column_is_suggested_only_where_it_can_be_right(refusal, ids, hint):
    content = CLEAN.drop("case_id").hstack(pl.DataFrame(ids)).write_csv()
    assert refusal(content).endswith(f"--columns case_id={hint}")


def test_a_classifiers_table(read, refusal):
    content = "payment_id,p_fraud,is_fraud\n1,0.1,0\n2,0.1,1\n3,0.9,1\n4,0.9,0\n5,0.9,\n"
    columns = {"case_id": "payment_id", "probability": "p_fraud", "label": "is_fraud"}
    pairs = ",".join(map("=".join, columns.items()))
    assert refusal(content).endswith(f"--actions ACTION --columns {pairs}")
    two = contents(read(content, columns=columns, actions=["allow", "decline"]))
    assert two["actions"] == ["allow"] * 2 + ["decline"] * 3
    assert (two["evidence"][0], two["action_was_correct"]) == ([0.1] * 5, [1, 0, 1, 0, -1])
    one = contents(read(content, columns=columns, actions=["allow"]))
    assert (one["evidence"][0][2], one["action_was_correct"]) == (0.9, [1, 0, 0, 1, -1])
    assert "line 2: probability is '87'" in refusal(
        content.replace("0.1", "87"), columns=columns, actions=["allow"]
    )
    exported = read(as_csv(), actions=["allow", "block"])
    assert contents(exported) == contents(read(as_csv()))


@pytest.mark.parametrize("kind", ["csv", "ndjson", "parquet"])
def test_a_folders_name_is_a_column_in_any_format(tmp_path, kind):
    for row, folder in enumerate(["tier=1/was_acted_on=true", "tier=2/was_acted_on=false"]):
        (tmp_path / folder).mkdir(parents=True)
        getattr(CLEAN[row].drop("tier"), f"write_{kind}")(tmp_path / folder / "part")
    history = read_history(tmp_path, fields=["tier"])
    assert history.cases.fields["tier"].tolist() == ["1", "2"]
    assert history.was_acted_on.tolist() == [1, 0]


def test_a_delta_table_is_not_read_with_its_deleted_rows(tmp_path):
    (tmp_path / "_delta_log").mkdir()
    CLEAN.write_parquet(tmp_path / "part.parquet")
    with pytest.raises(UserError, match="Delta table"):
        read_history(tmp_path)


def test_an_object_in_a_cell_is_read_or_refused_but_never_taken_for_absent(read, refusal):
    def table(*cells):
        return CLEAN.with_columns(customer=pl.Series(cells)).write_csv()

    def countries(*cells):
        cases = read(table(*cells), fields=["customer.country"]).cases
        return cases.fields["customer.country"].tolist()

    assert countries("{'country': 'NO'}", "{'country': 'SE', 'new': True}") == ["NO", "SE"]
    assert countries('{"country": "NO"}', "{}") == ["NO", ""]
    cut = refusal(table('{"country": "NO"}', '{"country": "S'), fields=["customer.country"])
    assert "line 3" in cut
    assert "whole JSON object" in cut


@pytest.mark.parametrize(
    ("own", "score", "support"),
    [
        ({"probability": 0.1, "evidence": {"support": 0.5}}, 0.1, 0.5),
        ({"probability": 0.1, "evidence": {"probability": 0.9}}, 0.9, np.nan),
        ({"support": 0.5, "evidence": {"probability": 0.9}}, 0.9, np.nan),
    ],
)
def test_a_classifiers_row_and_event_agree_on_what_is_nested(read, own, score, support):
    text = json.dumps({"case_id": 1, "label": 0, **own})
    event = decode_evidence([text.encode()], actions=["allow"])
    for cases in (read(text, actions=["allow"]).cases, event.cases):
        np.testing.assert_equal(cases.evidence[[0, -1], 0], [score, support])


def test_a_float32_segment_is_spelt_alike_in_arrays_and_frames():
    frame = CLEAN.with_columns(fee=pl.Series([0.1, 2], dtype=pl.Float32))
    for table in (frame, {column.name: column.to_numpy() for column in frame}):
        cases = history_from_columns(table, fields=["fee"]).cases
        assert cases.fields["fee"].tolist() == ["0.1", "2"]
