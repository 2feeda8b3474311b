"""Numbers the different values of columns, as they first come. Long tables repeat them in runs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.core.lanes import Indices

GLANCE = 1_000


class Factor(NamedTuple):
    """`codes[i]` numbers the value in rows `starts[i]` up to `starts[i + 1]`."""

    starts: Indices
    codes: Indices
    firsts: Indices
    """The first row of each different value."""


def run_starts(table: pl.DataFrame) -> Indices:
    """Return the rows that differ from the row before, the first included."""
    upper, lower = table[1:], table[:-1]
    changes = pl.DataFrame([a.ne_missing(b) for a, b in zip(upper, lower, strict=True)])
    found = changes.select(pl.any_horizontal(pl.all()).arg_true()).to_series().to_numpy()
    return np.append(0, found.astype(np.int64) + 1)


def factorise(columns: Sequence[pl.Series]) -> Factor:
    """Give each different row of `columns` a number."""
    table = pl.DataFrame({str(i): column for i, column in enumerate(columns)})
    if len(columns) == 1 and 2 * len(run_starts(table[:GLANCE])) > GLANCE:
        return _of_few_values(columns[0]) or _of_runs(table)
    return _of_runs(table)


def _of_runs(table: pl.DataFrame) -> Factor:
    starts = run_starts(table)
    numbered = (table if len(starts) == table.height else table[starts]).with_row_index()
    earliest = numbered.select(pl.col("index").first().over(table.columns)).to_series().to_numpy()
    is_first = earliest == np.arange(len(starts), dtype=earliest.dtype)
    codes = np.cumsum(is_first, dtype=np.int64)[earliest] - 1
    return Factor(np.append(starts, table.height), codes, starts[is_first])


def _of_few_values(column: pl.Series) -> Factor | None:
    """Look each text up among those of the first rows, if they are all there. It has no runs."""
    if column.dtype != pl.String or column.has_nulls():
        return None
    firsts = column[: 100 * GLANCE].arg_unique().cast(pl.Int64)
    lookup = pl.first().cast(pl.Enum(column.gather(firsts)), strict=False).to_physical()
    codes = column.to_frame().lazy().select(lookup.cast(pl.Int64)).collect().to_series()
    if codes.has_nulls():
        return None
    return Factor(np.arange(len(column) + 1, dtype=np.int64), codes.to_numpy(), firsts.to_numpy())
