"""Arrays, data frames and objects give the same history, and so the same fingerprint."""

import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from grounded_decision import EvidenceSnapshot
from grounded_decision.errors import UserError
from grounded_decision.learn import HistoricalCase, dataset_fingerprint, history_from_columns

TABLE = {
    "case_id": ["a", "b", "c"],
    "proposed_action": ["block", "allow", "allow"],
    "label_score": [0.25, 0.0, 0.5],
    "n": [34, None, 2],
    "action_was_correct": [True, False, True],
    "was_acted_on": [None, True, False],
}
CASES = [
    HistoricalCase(EvidenceSnapshot(n=34, label_score=0.25), "block", True, "a"),
    HistoricalCase(EvidenceSnapshot(label_score=0.0), "allow", False, "b", True),
    HistoricalCase(EvidenceSnapshot(n=2, label_score=0.5), "allow", True, "c", False),
]
# Stored params name their data by such a value, so it must never change.
FINGERPRINT = "data@ab8c34b32154"


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        pl.DataFrame(TABLE),
        pl.DataFrame(TABLE).cast({"proposed_action": pl.Categorical, "label_score": pl.Float32}),
        {name: np.array(values) for name, values in TABLE.items()},
        np.rec.fromarrays([np.array(values) for values in TABLE.values()], names=list(TABLE)),
        TABLE | {"label_score": [0.25, -0.0, 0.5], "n": [34, -math.nan, 2], "p_hat": [None] * 3},
        TABLE | {"action_was_correct": np.array(["t", "f", "t"]), "N": [7] * 3},
        {name.title(): values for name, values in TABLE.items()},
        TABLE | {"action_was_correct": [1, 0, 1], "was_acted_on": [math.nan, 1.0, 0.0]},
    ],
)
def test_every_form_has_the_fingerprint_of_the_objects(table):
    assert dataset_fingerprint(history_from_columns(table)) == FINGERPRINT
    assert dataset_fingerprint(iter(CASES)) == FINGERPRINT


def test_whatever_the_learner_reads_changes_the_fingerprint():
    first = CASES[0]
    variants = [
        replace(first, proposed_action="ban"),
        replace(first, action_was_correct=False),
        replace(first, was_acted_on=False),
        replace(first, evidence=EvidenceSnapshot(degree=34, label_score=0.25)),
        replace(first, evidence=EvidenceSnapshot(n=34, label_score=math.nextafter(0.25, 1))),
        replace(first, evidence=EvidenceSnapshot(n=34, label_score=0.25, support=math.nan)),
    ]
    histories = [CASES, CASES[::-1], CASES[:2], *([each, *CASES[1:]] for each in variants)]
    assert len(set(map(dataset_fingerprint, histories))) == len(histories)


@pytest.mark.parametrize("form", [dict, pl.DataFrame])
@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([7, None, 8], ["7", "", "8"]),
        ([7.0, math.nan, 8.5], ["7", "", "8.5"]),
        ([True, None, False], ["true", "", "false"]),
        (["se", None, "se"], ["se", "", "se"]),
        ([None] * 3, [""] * 3),
    ],
)
def test_columns_are_renamed_and_fields_spelt_as_in_events(form, values, texts):
    table = {("score" if name == "label_score" else name): v for name, v in TABLE.items()}
    history = history_from_columns(
        form(table | {"model": values}), columns={"label_score": "score"}, fields=["model"]
    )
    assert history.cases.fields["model"].tolist() == texts
    assert dataset_fingerprint(history) == FINGERPRINT


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"action_was_correct": [True, "open", True]}, "row 1: action_was_correct is 'open'"),
        ({"action_was_correct": [1, 0, 0.7]}, "row 2: action_was_correct is 0.7"),
        ({"case_id": ["a", "b", "a"]}, "'a' occurs 2 times"),
        ({"label_score": [0.1, "high", 0.2]}, "label_score must hold numbers"),
        ({"label_score": np.zeros((3, 2))}, "one-dimensional"),
        ({"label_score": 0.5}, "one-dimensional"),
        ({"n": [1]}, "n has 1 values"),
        ({"proposed_action": ["allow", None, "allow"]}, "empty in row 1"),
    ],
)
def test_wrong_columns_are_refused_by_name(change, message):
    with pytest.raises(UserError, match=message):
        history_from_columns(TABLE | change)


@pytest.mark.parametrize(
    "options", [{"fields": ["x"]}, {"columns": {"support": "x"}}, {"columns": {"x": "n"}}]
)
def test_a_name_that_fits_nothing_is_refused(options):
    with pytest.raises(UserError, match="'x'"):
        history_from_columns(TABLE, **options)


def test_a_case_goes_to_a_history_row_and_back():
    assert [HistoricalCase.from_dict(case.to_dict() | {"other": 1}) for case in CASES] == CASES
    exported = CASES[0].to_dict() | {"case_id": 7.0, "action_was_correct": "t"}
    assert HistoricalCase.from_dict(exported) == replace(CASES[0], case_id="7")
    with pytest.raises(UserError, match="action_was_correct"):
        HistoricalCase.from_dict(CASES[0].to_dict() | {"action_was_correct": "open"})
