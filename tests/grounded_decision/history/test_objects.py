import json

import pytest

from grounded_decision.events import decode_evidence
from grounded_decision.history import text
from grounded_decision.policy.policy import Policy
from tests.support.events import params_document
from tests.support.histories import contents


def row(case_id, correct=True, **more):
    evidence = {"label_score": 0.25, "n": 3}
    event = {"case_id": case_id, "proposed_action": "allow", "evidence": evidence}
    return json.dumps(event | {"action_was_correct": correct} | more) + "\n"


CLEAN = row("1") + row("2", False)
# msgspec refuses NaN, so the block goes to the other parser.
BY_LINE = {"other": float("nan")}

AS_SAVED = {
    "clean": CLEAN,
    "byte order mark and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n \n"),
    "flat": CLEAN.replace('"evidence": {', "").replace("},", ","),
    "camel case": CLEAN.replace("case_id", "caseId").replace("label_score", "labelScore"),
    "numbers as ids": row(1) + row(2, False),
    "flags as text": row("1", "true") + row("2", "false"),
    "flags as numbers": row("1", 1) + row("2", 0),
    "array": json.dumps(list(map(json.loads, CLEAN.splitlines())), indent=2),
    "utf-16": CLEAN.encode("utf-16"),
    "quoted numbers": CLEAN.replace("0.25", '"0.25"').replace("3", '"3"'),
    "line by line": row(1, **BY_LINE) + row(2, "false"),
    "another n at the top": row("1", n="x", support=7) + row("2", False),
}


@pytest.mark.parametrize("content", AS_SAVED.values(), ids=AS_SAVED)
def test_a_file_as_people_save_it_gives_the_same_cases(read, content):
    history = contents(read(content))
    assert history["case_ids"] == ["1", "2"]
    assert history["action_was_correct"] == [1, 0]
    assert history["evidence"] == [[0.25, 0.25], [3, 3], *[[None, None]] * 5]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (row("3", "nope"), "action_was_correct is 'nope'"),
        (row("3", [True]), "action_was_correct is [True]"),
        (row(None), "case_id is missing"),
        (row("3", evidence={}), "label_score is missing"),
        (row("3", evidence=7), "label_score is missing"),
        (row("3", evidence={"label_score": "low"}), "label_score is 'low', but must be a finite"),
        (row("3", evidence={"label_score": True}), "label_score is True"),
        (row("3", evidence={"label_score": 10**400}), "label_score is 1000"),
        (row("3", evidence={"label_score": 0, "support": float("nan")}), "support is nan"),
        (row("\ud800", **BY_LINE), "case_id is '\\ud800', but must be valid Unicode"),
        (row("3")[:30], "this is not valid JSON"),
        (row("3").strip() + row("4"), "this is not valid JSON"),
        (row("3").replace(", ", ",\n", 1), "this is not valid JSON"),
        ("[]\n", "this is not a JSON object"),
        ('{"a":' + "[" * 100_000 + "]" * 100_000 + "}", "the JSON is nested too deeply"),
        ('{"a":"' + "x" * text.MAX_LINE_CHARACTERS + '"}', "the line is longer than the limit"),
    ],
    ids=lambda value: value[:30],
)
def test_a_fault_is_named_with_its_line(refusal, line, cause):
    assert f"line 1204: {cause}" in refusal(CLEAN * 601 + "\n" + line)


def test_the_line_limit_is_exact(read):
    line = row("3", pad="")
    padded = row("3", pad="x" * (text.MAX_LINE_CHARACTERS - len(line.strip())))
    assert len(read(CLEAN + padded + row("4"))) == 4


def test_a_fault_in_an_array_is_named_with_its_item(refusal):
    assert "item 2: case_id is missing" in refusal(f"[{row('1')},{row(None)}]")
    assert "JSON array cannot be read" in refusal(f"[{row('1')},")


def test_a_comment_is_a_fault_of_json_not_of_csv(refusal):
    assert "line 1: this is not valid JSON" in refusal("// export\n" + CLEAN, "h.jsonl")


def test_fields_that_first_appear_late_are_read(read):
    late = row("late", evidence={"label_score": 0.5, "support": 0.75}, country="NO")
    history = read("".join(row(str(i)) for i in range(1100)) + late, fields=["country"])
    assert history.cases.column("support")[-1] == 0.75
    assert history.cases.fields["country"].tolist()[-2:] == ["", "NO"]


def test_a_field_that_never_appears_is_refused(refusal):
    assert "no column 'country'" in refusal(CLEAN, fields=["country"])


@pytest.mark.parametrize("values", [[3, True, None, " x "], [1.0, 1.5, 2]])
def test_segment_values_read_as_on_kafka(read, values):
    lines = [row(str(i), version=value) for i, value in enumerate(values)]
    policy = Policy({"x": Policy.from_dict(params_document()).segments[""]}, "version")
    on_kafka = decode_evidence([line.encode() for line in lines], policy).cases
    in_file = read("".join(lines), fields=["version"]).cases
    assert in_file.fields["version"].tolist() == on_kafka.fields["version"].tolist()


def test_a_nested_field_can_be_mapped(read):
    history = read(row("1", model={"risk": 0.75}), columns={"label_score": "model.risk"})
    assert history.cases.evidence[:2, 0].tolist() == [0.75, 3]


def test_the_first_outcome_may_come_after_the_rows_that_names_are_matched_in(read):
    unlabelled = "".join(row(f"open-{number}") for number in range(1_100))
    history = read(unlabelled.replace(', "action_was_correct": true', "") + CLEAN)
    assert history.action_was_correct.tolist() == [-1] * 1_100 + [1, 0]


def test_text_that_is_not_utf_8_is_refused_in_a_skipped_field_too(refusal):
    content = (CLEAN * 600 + row("3", note="X")).encode().replace(b"X", b"\xe9")
    assert "line 1201: the text is not UTF-8" in refusal(content)


@pytest.mark.parametrize("field", ['say "a"', "case_id", "größe"])
def test_any_name_can_be_a_field(read, field):
    content = "".join(json.dumps(json.loads(row(name)) | {field: name}) + "\n" for name in "ab")
    assert read(content, fields=[field]).cases.fields[field].tolist() == ["a", "b"]
