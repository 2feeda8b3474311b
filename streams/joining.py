"""Brings outcomes from a second table to the rows that they are about."""

from collections.abc import Sequence

import polars as pl

from hedgerow.core.errors import HedgerowError, listing
from hedgerow.streams import dates
from hedgerow.streams.factors import factorise
from hedgerow.streams.names import find, folded
from hedgerow.streams.tasks import task_table


def with_outcomes(
    table: pl.DataFrame, outcomes: pl.DataFrame, target: str, time: str | None, by: Sequence[str],
    known_at: str | None, date_format: str | None,
) -> pl.DataFrame:  # fmt: skip
    """Join on those of `time` and `by` that `outcomes` has; with no `time` there, on `known_at`."""
    theirs, ours = ({folded(name): name for name in it.columns} for it in (outcomes, table))
    target = find(target, outcomes.columns, "target, in `outcomes`")
    if folded(target) in ours:
        raise HedgerowError(f"both tables have the target {target!r}; drop it from the forecasts.")
    moments = [it for it in (time, known_at) if it and folded(it) in theirs and folded(it) in ours]
    if not moments:
        raise HedgerowError(
            f"`outcomes` has the columns {listing(outcomes.columns)}. To be joined, it must share "
            "the `time` column or the `known_at` column with the forecasts."
        )
    keys = [folded(it) for it in (moments[0], *by) if folded(it) in theirs and folded(it) in ours]
    brought = [target]
    if known_at and folded(known_at) not in ours:
        brought.append(find(known_at, outcomes.columns, "known_at"))
    pairs = [
        _alike(table[ours[key]], outcomes[theirs[key]], key == keys[0], date_format) for key in keys
    ]
    left, right = (
        pl.DataFrame([it.alias(key) for it, key in zip(side, keys, strict=True)])
        for side in zip(*pairs, strict=True)
    )
    right = right.with_columns(outcomes[name] for name in brought)
    unique = task_table(right, keys, factorise([right[key] for key in keys]), brought)
    joined = left.join(unique, on=keys, how="left", maintain_order="left")
    if not joined[target].count():
        raise HedgerowError(
            f"no outcome matches a forecast on {listing(keys)}: the first forecast has "
            f"{left.row(0)}, and the first outcome {right.row(0)[: len(keys)]}."
        )
    return table.with_columns(joined[name] for name in brought)


def _alike(
    ours: pl.Series, theirs: pl.Series, is_time: bool, date_format: str | None
) -> tuple[pl.Series, pl.Series]:
    """Give two key columns one type, so that 2020-01-05 meets 05 Jan 2020, and 3 meets 3.0."""
    if ours.dtype.is_numeric() and theirs.dtype.is_numeric():
        return (
            (ours, theirs) if ours.dtype == theirs.dtype else (ours.cast(float), theirs.cast(float))
        )
    if is_time or ours.dtype.is_temporal() or theirs.dtype.is_temporal():
        first, second = (
            it if it.dtype.is_temporal() else dates.as_dates(it, date_format)
            for it in (ours, theirs)
        )
        return first.cast(pl.Datetime("us")), second.cast(pl.Datetime("us"))
    if ours.dtype.is_numeric() or theirs.dtype.is_numeric():  # one file's "06" is the other's 6
        return _unpadded(ours), _unpadded(theirs)
    return ours.cast(pl.String), theirs.cast(pl.String)


def _unpadded(keys: pl.Series) -> pl.Series:
    return keys.cast(pl.String).str.replace(r"^0+(\d+)$", "${1}")
