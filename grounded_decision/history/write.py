"""Writing a history, in the format that the file's name asks for."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from grounded_decision.atomic import atomic_output
from grounded_decision.cases.cells import protected
from grounded_decision.cases.schema import EVIDENCE_FIELDS, HISTORY_FIELDS, TIME_FIELDS
from grounded_decision.cases.table import NO_TIME, UNKNOWN, Categories, Floats, History
from grounded_decision.errors import UserError
from grounded_decision.spool import spool_for

_SUFFIXES = (".jsonl", ".jsonl.gz", ".ndjson", ".ndjson.gz", ".csv", ".csv.gz", ".parquet")
_ISO_8601 = "%Y-%m-%dT%H:%M:%S%.fZ"


def history_suffix(path: Path | str) -> str:
    """The ending that sets the format. Call it before long work, to refuse a bad name early."""
    for suffix in _SUFFIXES:
        if str(path).lower().endswith(suffix):
            return suffix
    raise UserError(f"The name {path} gives no format. End it with one of {', '.join(_SUFFIXES)}.")


def write_history(history: History, path: Path | str) -> None:
    """Write the file atomically. `read_history` gives the same cases back."""
    table = _table(history)
    _write(table.lazy(), _worth_writing(history, table), path)


def write_in_parts(parts: Iterable[History], path: Path) -> None:
    """As `write_history` for one or more parts with the same fields, holding few at a time."""
    with spool_for(path) as spool:
        # Only the last part settles which columns the file has.
        places, wanted = [], set()
        for part in parts:
            places.append(spool.put(table := _table(part)))
            wanted |= _worth_writing(part, table)

        def tables(columns: list[str] | None, *_: object) -> Iterator[pl.DataFrame]:
            return (spool.get(place).select(columns or pl.all()) for place in places)

        _write(register_io_source(tables, schema=table.schema), wanted, path)


def _write(table: pl.LazyFrame, wanted: set[str], path: Path | str) -> None:
    suffix = history_suffix(path)
    compression: Literal["gzip", "uncompressed"] = "gzip" if ".gz" in suffix else "uncompressed"
    level = 3 if compression == "gzip" else None
    table = table.select(
        pl.nth([at for at, name in enumerate(table.collect_schema()) if name in wanted])
    ).with_columns(
        _present(*TIME_FIELDS).cast(pl.Datetime("ms", "UTC")),
        _present("action_was_correct", "was_acted_on").cast(pl.Boolean),
    )
    with atomic_output(path) as file:
        if suffix == ".parquet":
            table.sink_parquet(file)
        elif ".csv" in suffix:
            names = table.collect_schema().names()
            header = pl.select(protected(pl.lit(pl.Series(names)))).to_series()
            table = table.with_columns(protected(pl.selectors.string()).name.keep())
            table.rename(dict(zip(names, header, strict=True))).sink_csv(
                file, datetime_format=_ISO_8601, compression=compression, compression_level=level
            )
        else:
            _as_events(table).sink_ndjson(file, compression=compression, compression_level=level)


def _table(history: History) -> pl.DataFrame:
    cases = history.cases
    columns = {
        "case_id": pl.Series(cases.case_ids.tolist(), dtype=pl.String),
        "timestamp": pl.Series(history.timestamp_ms).replace(NO_TIME, None),
        "proposed_action": _text(cases.actions),
        **{
            name: _text(column)
            for name, column in cases.fields.items()
            if name not in HISTORY_FIELDS or name in ("label", "probability")
        },
        **{name: _finite(column) for name, column in cases.numbers.items()},
        **{name: pl.Series(cases.column(name), nan_to_null=True) for name in EVIDENCE_FIELDS},
        "action_was_correct": pl.Series(history.action_was_correct).replace(UNKNOWN, None),
        "was_acted_on": pl.Series(history.was_acted_on).replace(UNKNOWN, None),
        "outcome_at": pl.Series(history.outcome_at_ms).replace(NO_TIME, None),
    }
    # JSON has no infinity. Written as null, it would pass for evidence that is merely absent.
    infinite = np.flatnonzero(np.isinf(cases.evidence).any(axis=0))
    columns["label_score"] = columns["label_score"].clone().scatter(infinite, None)
    return pl.DataFrame(columns)


def _worth_writing(history: History, table: pl.DataFrame) -> set[str]:
    always = {"case_id", "proposed_action", "label_score", "action_was_correct"}
    filled = (column.name for column in table if column.count())
    return always.union(history.cases.fields, history.cases.numbers, filled)


def _as_events(table: pl.LazyFrame) -> pl.LazyFrame:
    evidence = _present(*EVIDENCE_FIELDS)
    table = table.with_columns(_present(*TIME_FIELDS).dt.to_string(_ISO_8601))
    return table.select(~evidence, evidence=pl.struct(evidence))


def _present(*names: str) -> pl.selectors.Selector:
    return pl.selectors.by_name(names, require_all=False)


def _finite(column: Floats) -> pl.Series:
    return pl.Series(np.where(np.isinf(column), np.nan, column), nan_to_null=True)


def _text(column: Categories) -> pl.Series:
    names = pl.Series([name or None for name in column.names], dtype=pl.String)
    return names.gather(column.codes)
