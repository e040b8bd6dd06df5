"""Turns one part of a file into cases, or stops at its first row that cannot be used."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from grounded_decision.cases.assembly import Assembly, Faults, KnownValues, Part
from grounded_decision.cases.table import History, Ints
from grounded_decision.history.text import RowError

INVALID = "rows with invalid evidence, which are held"
UNTIMED = "rows with a time that cannot be read, which is left out"


@dataclass(frozen=True)
class Checked:
    history: History
    # The place of each row in the file.
    lines: Ints
    kept: dict[str, Faults]


@dataclass(frozen=True)
class Check:
    actions: Sequence[str]
    known: KnownValues
    weight_by: str | None
    # The kinds of fault that do not stop the reading.
    kept: Sequence[str]
    # What the file's folders give for every row, by key.
    constants: Mapping[str, str | None]

    def __call__(self, lines: Ints, part: Part) -> Checked:
        added = {key: [value] * part.rows for key, value in self.constants.items()}
        read = Assembly(part.with_columns(added), self.actions, self.known, self.weight_by)
        no_id = np.flatnonzero(read.history.cases.case_ids == "").tolist()
        read.unusable.add(no_id, lambda _: "case_id is missing")
        found = {"": read.unusable, INVALID: read.invalid, UNTIMED: read.untimed}
        if fatal := [
            each.first for kind, each in found.items() if each.first and kind not in self.kept
        ]:
            row, cause = min(fatal, key=lambda first: first[0])
            raise RowError(int(lines[row]), f"{cause}.")
        return Checked(read.history, lines, {kind: found[kind] for kind in self.kept})
