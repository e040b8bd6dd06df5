"""Option types that several commands share."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated

from cyclopts import Parameter, Token

from grounded_decision.durations import format_duration, parse_duration
from grounded_decision.policy.target import SMALLEST_SHARE


def _duration(_hint: object, tokens: Sequence[Token]) -> timedelta:
    return parse_duration(tokens[0].value)


def _default_duration(default: timedelta | None) -> str | None:
    return None if default is None else format_duration(default)


def _columns(_hint: object, tokens: Sequence[Token]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for token in tokens:
        for pair in token.value.split(","):
            field, equals, column = (part.strip() for part in pair.partition("="))
            if not (field and equals):
                raise ValueError("Write FIELD=COLUMN, such as label_score=risk.")
            if columns.setdefault(field, column) != column:
                raise ValueError(f"{field} is given two columns.")
    return columns


def _share(_hint: object, tokens: Sequence[Token]) -> float:
    text = tokens[0].value.strip()
    try:
        # Moving the point in the text keeps 2.9% and 0.029 the same float.
        share = float(text[:-1].strip() + "e-2" if text.endswith("%") else text)
    except ValueError:
        share = -1.0
    if not 0 < share < 1:
        raise ValueError("Give a share above 0 and below 1, such as 0.05 or 5%.")
    if share < SMALLEST_SHARE:
        raise ValueError(f"The smallest share is {SMALLEST_SHARE:g}.")
    return share


Duration = Annotated[
    timedelta, Parameter(converter=_duration, show_default=_default_duration, metavar="DURATION")
]

Share = Annotated[float, Parameter(converter=_share, metavar="SHARE")]

# Declare it as `columns: Columns = None` and pass it on to `read_history`.
Columns = Annotated[
    dict[str, str] | None,
    Parameter(
        converter=_columns,
        accepts_keys=False,
        n_tokens=-1,
        consume_multiple=False,
        json_dict=False,
        negative=(),
        metavar="FIELD=COLUMN,...",
        help="Your own names for the fields, such as case_id=payment,label_score=risk.",
    ),
]


def _actions(_hint: object, tokens: Sequence[Token]) -> list[str]:
    return [action.strip() for token in tokens for action in token.value.split(",")]


Actions = Annotated[
    list[str] | None,
    Parameter(
        converter=_actions,
        n_tokens=-1,
        consume_multiple=False,
        negative=(),
        metavar="A[,B]",
        help="The model is a classifier: `probability` is the chance that action A is wrong, and "
        "`label` says whether it was. B is proposed from 0.5 up. Params remember this.",
    ),
]

Encoding = Annotated[
    str, Parameter(metavar="NAME", help="That of a text file, such as windows-1252.")
]
