"""`--params`, given once for each model."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

if TYPE_CHECKING:
    from grounded_decision.policy.models import Models


def _split(_hint: object, value: str, **_: object) -> list[str]:
    """A variable lists files as PATH does, but one file may have that separator in its name."""
    return [value] if Path(value).exists() else value.split(os.pathsep)


ParamsFiles = Annotated[
    list[Path],
    Parameter(
        consume_multiple=False, negative=(), json_list=False, env_var_split=_split, metavar="FILE"
    ),
]

Model = Annotated[
    str | None, Parameter(metavar="NAME", help="The model of the rows that name none.")
]


def load_models(files: list[Path]) -> "Models":
    from grounded_decision.policy.models import Models
    from grounded_decision.policy.policy import Policy

    return Models.of(map(Policy.load, files))
