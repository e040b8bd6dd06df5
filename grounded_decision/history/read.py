"""Reading a history from a file, or from a folder of its parts."""

import io
import logging
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

import numpy as np

from grounded_decision.cases.assembly import Faults, KnownValues, as_a_whole
from grounded_decision.cases.classifier import classifier_actions
from grounded_decision.cases.layout import Layout
from grounded_decision.cases.schema import MODEL
from grounded_decision.cases.spelling import spell_name
from grounded_decision.cases.table import UNKNOWN, History, Ints
from grounded_decision.errors import UserError
from grounded_decision.history.checking import INVALID, UNTIMED, Check, Checked
from grounded_decision.history.formats import open_parts
from grounded_decision.history.repeats import look_alikes, repeated_rows
from grounded_decision.history.stretches import read_in_stretches
from grounded_decision.history.text import RowError
from grounded_decision.policy.models import Models, Params

_log = logging.getLogger(__name__)


def read_history(
    path: Path | str,
    *,
    columns: Mapping[str, str] | None = None,
    fields: Sequence[str] = (),
    optional_fields: Sequence[str] = (),
    weight_by: str | None = None,
    model: str | None = None,
    actions: Sequence[str] = (),
    policy: Params | None = None,
    encoding: str = "utf-8",
    outcomes: Literal["required", "optional", "ignored"] = "required",
    times: bool | Literal["if readable"] = True,
    invalid_evidence: Literal["refuse", "keep"] = "refuse",
    repeats: Literal["once", "keep"] = "once",
    progress: Callable[[int], object] = lambda rows: None,
    parallel: bool = False,
) -> History:
    """Read every row of a file, or raise a `UserError` with the line, the field and the cause.

    Args:
        columns: The file's own name for each field that it names differently.
        fields: Further columns to keep as text, to segment or cluster by.
        optional_fields: Columns to keep as text if the file has them, such as `model`.
        weight_by: The column that gives each case's weight, such as an amount.
        model: The model of the rows that name none.
        actions: Those of a classifier, whose file has `probability` and `label`.
        policy: The params that will decide the cases. They give their own fields and actions.
        encoding: That of a text file which has no byte order mark.
        outcomes: A case without one gets `UNKNOWN`. If they are required, some case must have one.
        times: Whether to read `timestamp` and `outcome_at`.
        invalid_evidence: A row that is kept is one that the gate holds as `invalid_evidence`.
        repeats: With "once", copies of a row are left out and rows that conflict are refused.
        progress: Called now and then with the number of rows read so far.
        parallel: Whether a large file of JSON Lines may be read by several processes, which
            `multiprocessing` starts.

    Rows kept as invalid or left out as copies are logged as warnings.
    """
    models, mapping = Models.of(policy) if policy else None, columns or {}
    actions, policies = _actions(actions, policy), models.policies if models else {}
    optional = ["label", "action_was_correct"] * (outcomes != "required")
    if models and models.newest.cluster_by and outcomes == "ignored":
        optional.append(models.newest.cluster_by)  # It matters to learning alone.
    if model or ("" in policies and len(policies) > 1):
        optional_fields = [*optional_fields, MODEL]
    if_there = [name for name in optional_fields if name not in fields and not mapping.get(name)]
    extra = dict.fromkeys((*fields, *(policy.field_names if policy else ()), *optional_fields))
    extra.pop("proposed_action", None)
    layout = Layout(
        mapping,
        extra=[*extra],
        classifier=bool(actions),
        outcomes=outcomes != "ignored",
        times=bool(times),
        optional=optional + if_there,
        weight_by=_weight_by(weight_by, policy),
        # Params that tell the two apart must get the number that they were learned from.
        as_printed=not models or all(each.learned.float32_scores for each in models.certificates),
    )
    kept = [INVALID] * (invalid_evidence == "keep") + [UNTIMED] * (times == "if readable")
    reader = _Reader(
        layout,
        actions,
        policy.known_values if policy else _none_known,
        _checked_encoding(encoding),
        {kind: Faults() for kind in kept},
        progress,
        parallel,
    )
    history = _without_empty(reader.read(Path(path)), if_there)
    if model:
        history = _with_model(history, spell_name(model, reader.known(MODEL)))
    if outcomes == "required" and (history.action_was_correct == UNKNOWN).all():
        raise UserError(
            f"{path}: {layout.outcome} is empty in all {len(history):,} cases. "
            f"If the outcomes are in another column, give --columns {layout.outcome}=COLUMN."
        )
    copies = repeated_rows(history, reader.place) if repeats == "once" else np.zeros(0, np.int64)

    for what, faults in reader.kept.items():
        if faults.first:
            _log.warning(
                f"{path}: {what}: {faults.count:,}. "
                f"The first is {reader.place(faults.first[0])[1]}: {faults.first[1]}."
            )
    for name, column in {"proposed_action": history.cases.actions, **history.cases.fields}.items():
        if pair := look_alikes(column):
            _log.warning(
                f"{path}: {name} has both {pair[0]!a} and {pair[1]!a}, which are not the same."
            )
    if len(copies):
        _log.warning(
            f"{path}: rows that repeat an earlier case, which counts once: {len(copies):,}. "
            f"The first is {reader.place(copies[0])[1]}."
        )
        history = history.take(np.delete(np.arange(len(history)), copies))
    return history


@dataclass
class _Reader:
    layout: Layout
    actions: Sequence[str]
    known: KnownValues
    encoding: str
    # The kinds of fault that do not stop the reading.
    kept: dict[str, Faults]
    progress: Callable[[int], object]
    parallel: bool
    _parts: list[History] = field(default_factory=list)
    # For each part: its first row, its file, what a place is called there, and its rows' places.
    _origins: list[tuple[int, Path, str, Ints]] = field(default_factory=list)
    _rows: int = 0

    def read(self, path: Path) -> History:
        for file, folders in _files(path):
            unit = "line"
            layout, constants = _with_folders(self.layout, folders)
            check = Check(self.actions, self.known, layout.weight_by, [*self.kept], constants)
            if self.parallel and (
                whole := read_in_stretches(
                    file, layout, self.encoding, check, lambda n: self.progress(self._rows + n)
                )
            ):
                for checked in whole:
                    self._add(checked, file, unit)
                continue
            try:
                with open_parts(file, layout, self.encoding) as (unit, parts):
                    for lines, part in parts:
                        self._add(check(lines, part), file, unit)
                        self.progress(self._rows)
            except RowError as error:
                raise UserError(f"{file}, {unit} {error.line}: {error}") from None
            except UserError as error:
                raise UserError(f"{file}: {error}") from None
            except OSError as error:
                raise UserError(f"Cannot read {file}: {error.strerror or error}.") from None
        if not self._parts:
            raise UserError(f"{path} is empty or has no cases.")
        read, self._parts = self._parts, []
        return as_a_whole(read, self.known)

    def place(self, row: int) -> tuple[Path, str]:
        """A row's file, and its line there."""
        part = bisect_right(self._origins, row, key=lambda origin: origin[0]) - 1
        start, file, unit, lines = self._origins[part]
        several = self._origins[0][1] != self._origins[-1][1]
        return file, f"{unit} {lines[row - start]}" + f" of {file.name}" * several

    def _add(self, part: Checked, file: Path, unit: str) -> None:
        for kind, faults in self.kept.items():
            faults.extend(part.kept[kind], self._rows)
        self._parts.append(part.history)
        self._origins.append((self._rows, file, unit, part.lines.astype(np.uint32)))
        self._rows += len(part.lines)


def _none_known(field: str) -> tuple[()]:
    return ()


def _files(path: Path) -> list[tuple[Path, dict[str, str | None]]]:
    """Each with the columns that its folders stand for, as `country=NO` does."""
    if not path.is_dir():
        return [(path, {})]
    if (path / "_delta_log").is_dir():
        raise UserError(
            f"{path} is a Delta table, whose files keep rows that were since changed or deleted. "
            "Export it as Parquet."
        )
    found = []
    for file in sorted(path.rglob("*")):
        names = file.relative_to(path).parts
        # Such as Spark's _SUCCESS and checksums.
        if file.is_file() and not any(name.startswith(("_", ".")) for name in names):
            pairs = (map(unquote, name.split("=", 1)) for name in names[:-1] if "=" in name)
            found.append(
                (file, {k: None if v == "__HIVE_DEFAULT_PARTITION__" else v for k, v in pairs})
            )
    return found


def _with_folders(
    layout: Layout, folders: Mapping[str, str | None]
) -> tuple[Layout, dict[str, str | None]]:
    """What is left to find in the file, and the values that its folders give, by their keys."""
    values = list(folders.values())
    found = layout.candidates(list(folders))
    given = {key: values[places[-1]] for key, places in found.items() if places}
    given.pop("case_id", None)
    return replace(
        layout, optional=[*layout.optional, *map(layout.sought.__getitem__, given)]
    ), given


def _without_empty(history: History, names: Sequence[str]) -> History:
    fields = history.cases.fields
    kept = {name: each for name, each in fields.items() if name not in names or any(each.names)}
    return replace(history, cases=replace(history.cases, fields=kept))


def _with_model(history: History, model: str) -> History:
    named = history.cases.categories(MODEL)
    fields = {**history.cases.fields, MODEL: named.renamed([n or model for n in named.names])}
    return replace(history, cases=replace(history.cases, fields=fields))


def _weight_by(given: str | None, policy: Params | None) -> str | None:
    learned = policy.weight_by if policy else None
    if given and learned and given != learned:
        raise UserError(f"The params were learned with --weight-by {learned}.")
    return learned or given


def _actions(given: Sequence[str], policy: Params | None) -> tuple[str, ...]:
    actions, learned = classifier_actions(given), policy.classifier_actions if policy else ()
    if actions and learned and actions != learned:
        raise UserError(f"The params were learned with --actions {','.join(learned)}.")
    return actions or learned


def _checked_encoding(encoding: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except (LookupError, ValueError):
        raise UserError(f"{encoding!r} is no encoding. Give one such as windows-1252.") from None
    return encoding
