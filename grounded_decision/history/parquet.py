"""Parquet as frames."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl

from grounded_decision.errors import UserError
from grounded_decision.history.layout import LINE, Column, Layout

_BATCH_ROWS = 200_000


def read_frames(path: Path, layout: Layout) -> Iterator[pl.DataFrame]:
    try:
        table = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
        available = list(_columns_of(table.collect_schema()))
        columns = {key: available[place] for key, place in layout.locate(available).items()}
        table = table.select(pl.selectors.by_name({column[0] for column in columns.values()}))
        row = 1
        for batch in table.collect_batches(chunk_size=_BATCH_ROWS):
            frame = pl.DataFrame({key: _nested_column(batch, c) for key, c in columns.items()})
            yield frame.with_row_index(LINE, row)
            row += batch.height
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f"the Parquet file is damaged or cut short ({cause}).") from None


def _nested_column(frame: pl.DataFrame, column: Column) -> pl.Series:
    values = frame.get_column(column[0])
    for name in column[1:]:
        values = values.struct.unnest().get_column(name)
    return values


def _columns_of(schema: Mapping[str, object], within: Column = ()) -> Iterator[Column]:
    for name, dtype in schema.items():
        if isinstance(dtype, pl.Struct):
            yield from _columns_of(dtype.to_schema(), (*within, name))
        else:
            yield (*within, name)
