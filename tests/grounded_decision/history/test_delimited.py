import gzip
import re

import pytest

from grounded_decision.history import text
from tests.support.histories import contents

HEADER = "case_id,proposed_action,label_score,n,lambda_hat,support,action_was_correct\n"
ROWS = "a,allow,0.25,1200,-0.5,,true\nb,block,0.125,3,1,0.5,false\n"
CLEAN = HEADER + ROWS
SEMICOLONS = CLEAN.replace(",", ";")

AS_SAVED = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "byte order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,,,,,\n"),
    "only bare separators": CLEAN + ",,,,,,\n",
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "german excel": SEMICOLONS.replace(".", ",")
    .replace("1200", "1.200")
    .replace("true", "WAHR")
    .replace("false", "FALSCH"),
    "french thousands": SEMICOLONS.replace(".", ",").replace("1200", "1\u202f200"),
    "quoted decimal commas": CLEAN.replace("0.25", '"0,25"')
    .replace("0.125", '"0,125"')
    .replace("-0.5", '"-0,5"')
    .replace("0.5", '"0,5"'),
    "thousands": CLEAN.replace("1200", '"1,200"'),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "joined parts": CLEAN.replace("\nb,", f"\n\ufeff{HEADER}b,"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "quoted after spaces": CLEAN.replace(",allow", ', "allow"'),
    "headers as words": HEADER.replace("_", " ").title() + ROWS,
    "flattened headers": re.sub(r"\b(label_score|n|lambda_hat|support)\b", r"evidence.\1", CLEAN),
    "titles": "sep=,\nPayments, January\n\n" + CLEAN,
    "empty last column": CLEAN.replace("\n", ",\n"),
    "separator after the header only": HEADER.replace("\n", ",\n") + ROWS,
    "index column": "," + HEADER + "".join(f"{i},{row}\n" for i, row in enumerate(ROWS.split())),
    "yes and no": CLEAN.replace("true", "Yes").replace("false", "NO"),
    "one and zero": CLEAN.replace("true", "1").replace("false", "0"),
    "percentages": CLEAN.replace("0.25", "25%").replace("0.125", "12.5 %"),
    "exponents": CLEAN.replace("0.25", "2.5E-01"),
    "typographic minus": CLEAN.replace("-0.5", "\u22120.5"),
    "na": CLEAN.replace(",,", ",NA,"),
}


@pytest.mark.parametrize("content", AS_SAVED.values(), ids=AS_SAVED)
def test_a_file_as_people_save_it_gives_the_same_cases(read, content):
    history = contents(read(content))
    assert history["case_ids"] == ["a", "b"]
    assert history["actions"] == ["allow", "block"]
    assert history["action_was_correct"] == [1, 0]
    absent = [None, None]
    assert history["evidence"] == [
        [0.25, 0.125],
        [1200, 3],
        absent,
        [-0.5, 1],
        absent,
        absent,
        [None, 0.5],
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("c,allow,0.1,3,1,1,maybe", "action_was_correct is 'maybe'"),
        ("c,allow,0.1,3,1,1,2", "action_was_correct is '2'"),
        ("c,allow,,3,1,1,true", "label_score is missing"),
        ("c,allow,#DIV/0!,3,1,1,true", "label_score is '#DIV/0!'"),
        ("c,allow,inf,3,1,1,true", "label_score is 'inf'"),
        ('c,allow,"0,1",3,1,1,true', "label_score is '0,1'"),
        ("c,allow,0.1,3,1,NaN,true", "support is 'NaN'"),
        ("c,allow,0.1,3,1,80,true", "support is '80', but must be from 0 to 1"),
        ("c,allow,0.1,-3,1,1,true", "n is '-3', but must be at least 0"),
        (",allow,0.1,3,1,1,true", "case_id is missing"),
        ("c" * 513 + ",allow,0.1,3,1,1,true", "case_id is 'ccc"),
        ("Total,,0.1,3,1,1,true", "proposed_action is missing"),
        ("c,allow,0.1,3", "the row has 4 cells where the header has 7"),
        ("c,allow,0,1,3,1,1,true", "the row has 8 cells where the header has 7"),
        ('"c,allow,0.1,3,1,1,true', "this is not valid CSV"),
    ],
)
@pytest.mark.parametrize(("above", "line"), [("", 4), ('\n"two\nlines",x,0.1,3,1,1,true\n', 7)])
def test_a_fault_is_named_with_its_line(refusal, above, line, row, cause):
    assert f"history, line {line}: {cause}" in refusal(f"{CLEAN}{above}{row}\n")


def test_a_number_that_could_be_either_is_refused(refusal):
    assert "line 2: n is '1,234'" in refusal(HEADER + 'a,allow,1,"1,234",1,1,true\n')


def test_a_point_among_decimal_commas_is_refused(refusal):
    content = SEMICOLONS.replace(".", ",") + "c;allow;0.125;3;1;1;true\n"
    assert "line 4: label_score is '0.125'" in refusal(content)


def test_another_encoding_is_named_and_can_be_given(read, refusal):
    content = (CLEAN + "\xe9,allow,0.1,3,1,1,true\n").encode("cp1252")
    assert "line 4: the text is not UTF-8. Give its encoding, such as --encoding" in refusal(
        content
    )
    assert read(content, encoding="windows-1252").cases.case_ids[-1] == "\xe9"
    assert "--encoding" in refusal(CLEAN.encode("utf-16-le"))
    assert "--encoding" in refusal(CLEAN.encode("utf-16")[:-1])


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("block_bytes", [90, 97, 128])
def test_block_ends_change_nothing(read, refusal, monkeypatch, block_bytes, ending):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block_bytes)
    ids = [f"x{i}" + f'{ending}",y' * 30 * (i % 7 == 3) for i in range(30)]
    cells = ['"' + case_id.replace('"', '""') + '"' for case_id in ids]
    content = ending.join([HEADER.strip(), *(f"{c},allow,0.5,3,1,1,true" for c in cells), ""])
    assert read(content).cases.case_ids.tolist() == ids
    line = content.count(ending) + 1
    assert f"line {line}: label_score is 'x'" in refusal(content + "z,allow,x,3,1,1,true")
