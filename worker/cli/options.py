"""Option types that several commands share."""

import re
from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal
from typing import Annotated

from cyclopts import Parameter, Token

from grounded_decision.cases.spelling import spell_name
from grounded_decision.durations import format_duration, parse_duration
from grounded_decision.policy.target import SMALLEST_SHARE
from grounded_decision.wording import exact_percent, listed

_UNIT = re.compile(r"(%|bps?)$", re.IGNORECASE)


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


def _read_share(text: str) -> float:
    number, *unit = _UNIT.split(text.strip())
    try:
        # Moving the point in decimal keeps 2.9%, 290bp and 0.029 the same float.
        share = float(Decimal(number).scaleb(0 if not unit else -2 if unit[0] == "%" else -4))
    except (ArithmeticError, ValueError):
        share = -1.0
    if not 0 < share < 1:
        raise ValueError("Give a share above 0 and below 1, such as 0.05, 5% or 10bp.")
    if share < SMALLEST_SHARE:
        raise ValueError(f"The smallest share is {exact_percent(SMALLEST_SHARE)}.")
    return share


def _share(_hint: object, tokens: Sequence[Token]) -> float:
    return _read_share(tokens[0].value)


def _max_risk(_hint: object, tokens: Sequence[Token]) -> float | dict[str, float]:
    if not any("=" in token.value for token in tokens):
        if len(tokens) > 1:
            raise ValueError("The target is given multiple times.")
        return _read_share(tokens[0].value)
    shares: dict[str, float] = {}
    for pair in ",".join(token.value for token in tokens).split(","):
        name, _, share = (part.strip() for part in pair.rpartition("="))
        if not name:
            raise ValueError(
                "Give one share, or one for each action, such as allow=0.1%,decline=20%."
            )
        if (action := spell_name(name)) in shares:
            raise ValueError(f"{listed([action])} is given two targets.")
        try:
            shares[action] = _read_share(share)
        except ValueError as error:
            raise ValueError(f"For {listed([action])}: {error}") from None
    return shares


Duration = Annotated[
    timedelta, Parameter(converter=_duration, show_default=_default_duration, metavar="DURATION")
]

Share = Annotated[float, Parameter(converter=_share, metavar="SHARE")]

# One share for all actions, or each action's own.
MaxRisk = Annotated[
    float | dict[str, float],
    Parameter(
        converter=_max_risk,
        accepts_keys=False,
        n_tokens=-1,
        consume_multiple=False,
        json_dict=False,
        negative=(),
        env_var_split=lambda _hint, value, **_: [value],
        metavar="SHARE|ACTION=SHARE,...",
    ),
]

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
