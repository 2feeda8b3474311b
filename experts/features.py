"""Turns features into numbers by name. Text becomes one indicator for each value."""

import math
from collections.abc import Collection, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hedgerow.core.errors import HedgerowError
from hedgerow.core.lanes import Vector
from hedgerow.core.losses import LIMIT
from hedgerow.streams.cells import as_numbers, holds_numbers, place
from hedgerow.streams.slots import as_number

MOST_CATEGORIES = 1_000
_CURE = "Pass None if it is missing, or leave it out of `features`. Nothing was updated."


class Category(NamedTuple):
    """The name of the indicator that is 1 where a text feature has one value, and else absent."""

    feature: Hashable
    value: str


def encode(x: Mapping[Any, Any], known: Collection[Hashable]) -> dict[Hashable, float]:
    """Return one row's numbers, given the names `known` so far."""
    encoded: dict[Hashable, float] = {}
    for name, value in x.items():
        if isinstance(value, str) and name not in known:
            encoded[Category(name, value)] = 1.0
        elif (number := as_number(value)) is None:
            kinds = (
                "a finite number, as it has been" if name in known else "a finite number or text"
            )
            raise HedgerowError(f"feature {name!r} is {value!r:.60}; it must be {kinds}. {_CURE}")
        elif not math.isnan(number):
            encoded[name] = number
    return encoded


def is_text(column: pl.Series) -> bool:
    """Tell whether a column holds labels, rather than numbers with a stray word among them."""
    if column.dtype == pl.String:
        return not holds_numbers(column)
    return column.dtype in (pl.Categorical, pl.Enum)


def encode_table(table: pl.DataFrame, keys: Mapping[str, Hashable]) -> dict[Hashable, Vector]:
    """Return a table's numbers by name. `keys` gives the name of each of its columns."""
    encoded: dict[Hashable, Vector] = {}
    for column in table:
        if not is_text(column):
            encoded[keys[column.name]] = as_numbers(column)
            continue
        text = column.cast(pl.String)
        values = text.drop_nulls().unique()
        if len(values) > MOST_CATEGORIES:
            raise HedgerowError(
                f"feature {column.name!r} has {len(values):,} different texts, past the limit of "
                f"{MOST_CATEGORIES:,}. Group them, or leave it out of `features`."
            )
        for value in values:
            matches = text.eq_missing(value).to_numpy()
            encoded[Category(keys[column.name], value)] = np.where(matches, 1.0, math.nan)
    return encoded


def refuse_unusable(columns: Mapping[Hashable, Vector]) -> None:
    """Raise for the first cell that is infinite, or too large."""
    for name, column in columns.items():
        for row in np.flatnonzero(np.abs(column) > LIMIT)[:1].tolist():
            raise HedgerowError(
                f"{place(str(name), row)}: the feature is {column[row]}; it must be finite and at "
                f"most {LIMIT:g} in size. Empty the cell if it is missing. Nothing was updated."
            )
