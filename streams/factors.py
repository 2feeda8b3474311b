"""Numbers the different values of columns, as they first come. Long tables repeat them in runs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.core.lanes import Indices


class Factor(NamedTuple):
    """`codes[i]` numbers the value in rows `starts[i]` up to `starts[i + 1]`."""

    starts: Indices
    codes: Indices
    firsts: Indices
    """The first row of each different value."""

    def by_row(self) -> Indices:
        """Return each row's code."""
        return np.repeat(self.codes, np.diff(self.starts))


def run_starts(table: pl.DataFrame) -> Indices:
    """Return the rows that differ from the row before, the first included."""
    upper, lower = table[1:], table[:-1]
    changes = pl.DataFrame([a.ne_missing(b) for a, b in zip(upper, lower, strict=True)])
    found = changes.select(pl.any_horizontal(pl.all()).arg_true()).to_series().to_numpy()
    return np.append(0, found.astype(np.int64) + 1)


def factorise(columns: Sequence[pl.Series]) -> Factor:
    """Give each different row of `columns` a number."""
    table = pl.DataFrame({str(i): column for i, column in enumerate(columns)})
    starts = run_starts(table)
    heads = table if len(starts) == table.height else table[starts]
    numbered = heads.with_row_index()
    earliest = numbered.select(pl.col("index").first().over(table.columns)).to_series().to_numpy()
    is_first = earliest == np.arange(len(starts), dtype=earliest.dtype)
    codes = np.cumsum(is_first, dtype=np.int64)[earliest] - 1
    return Factor(np.append(starts, table.height), codes, starts[is_first])
