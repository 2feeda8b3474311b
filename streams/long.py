"""Long tables: a row for each forecast, with the expert's name in a column."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hedgerow.core.errors import HedgerowError
from hedgerow.core.kernel import Kernel
from hedgerow.core.lanes import Indices, Vector, padded, present
from hedgerow.core.memory import after, given
from hedgerow.streams.cells import as_numbers, place
from hedgerow.streams.factors import Factor, factorise, run_starts

MOST_CELLS = 1_000_000_000
"""Tasks times levels times experts. Each takes 8 bytes."""
SAME_LEVEL = 1e-9
DUPLICATE, NEW_LEVEL = 0, 1


@dataclass(frozen=True)
class Pivot:
    """A long table laid out by task."""

    tasks: pl.DataFrame
    """A row for each task, as they first come."""
    levels: Vector | None
    cube: Vector
    """Tasks by levels (or one) by experts, with padding."""


def task_table(
    table: pl.DataFrame, keys: Sequence[str], tasks: Factor, facts: Sequence[str]
) -> pl.DataFrame:
    """Return each task's keys and its `facts`, on which its rows that have them must agree."""
    columns = [table[key].gather(tasks.firsts) for key in keys]
    for name in facts:
        rows = np.union1d(tasks.starts[:-1], run_starts(table.select(pl.selectors.by_name(name))))
        values = table[name].gather(rows)
        values = values.fill_nan(None) if values.dtype.is_float() else values
        codes = tasks.codes[np.searchsorted(tasks.starts, rows, side="right") - 1]
        said = pl.DataFrame({"task": codes, "value": values, "row": rows}).drop_nulls()
        said = said.unique(["task", "value"], keep="first", maintain_order=True)
        clash = said.filter(pl.col("task").is_duplicated()).sort("task", maintain_order=True)
        if clash.height:
            (_, first, row), (_, second, other) = clash.head(2).rows()
            raise HedgerowError(
                f"the task {describe(table, keys, row)} has two values of {name!r}: {first} in row "
                f"{row + 1} and {second} in row {other + 1}. Correct one, or add the column that "
                "tells them apart to `by` (--by)."
            )
        every = pl.DataFrame({"task": np.arange(len(tasks.firsts))})
        columns.append(
            every.join(said, on="task", how="left", maintain_order="left")["value"].alias(name)
        )
    return pl.DataFrame(columns)


def describe(table: pl.DataFrame, keys: Sequence[str], row: int) -> str:
    """Name a row by its keys."""
    return "(" + ", ".join(f"{key}={table[key][row]}" for key in keys) + ")"


class Long:
    """A long table whose experts have been numbered."""

    def __init__(self, table: pl.DataFrame, expert_column: str) -> None:
        self.table, self.expert_column = table, expert_column
        column = table[expert_column]
        if column.has_nulls():
            row = column.is_null().arg_true()[0]
            raise HedgerowError(f"{place(expert_column, row)}: the expert's name is missing.")
        self._experts = factorise([column])
        self.names: list[str] = column.gather(self._experts.firsts).cast(pl.String).to_list()

    def pivot(
        self, keys: Sequence[str], facts: Sequence[str], chosen: Sequence[str], value_column: str,
        quantile_column: str | None,
    ) -> Pivot:  # fmt: skip
        """Lay out the forecasts of the `chosen` experts, in that order."""
        table, experts = self.table, self._experts
        tasks = factorise([table[key] for key in keys])
        seat = {name: i for i, name in enumerate(chosen)}
        seats = np.array([seat.get(name, -1) for name in self.names], dtype=np.int64)
        values = as_numbers(table[value_column])
        taus = None if quantile_column is None else as_numbers(table[quantile_column])
        used = (
            None
            if len(chosen) == len(self.names)
            else np.repeat((seats >= 0)[experts.codes], np.diff(experts.starts))
        )
        for enough in (10_000, table.height):  # the first rows nearly always show every level
            levels = None if taus is None else _levels(taus[:enough], used)
            cube = _room(len(tasks.firsts), 1 if levels is None else len(levels), len(chosen))
            fault = np.zeros(1, dtype=np.int64)
            runs = tasks.starts, tasks.codes, experts.starts, experts.codes, seats
            row = _scatter(values, table.height, *runs, taus, levels, *cube.shape[1:], cube, fault)
            if row < 0:
                return Pivot(task_table(table, keys, tasks, facts), levels, cube)
            if fault[0] == DUPLICATE:
                cell = [*keys, self.expert_column, *filter(None, [quantile_column])]
                raise HedgerowError(
                    f"row {row + 1} is a second forecast for {describe(table, cell, row)}. Remove "
                    "one, or name the column that tells them apart (`by`, `quantile_column`)."
                )
        name = str(quantile_column)
        raise HedgerowError(
            f"{place(name, row)}: the level is {table[name][row]}; it must be between 0 and 1. "
            "Remove the rows that are not quantiles."
        )


def _levels(taus: Vector, used: NDArray[np.bool_] | None) -> Vector:
    found = np.sort(
        pl.Series(taus if used is None else taus[used[: len(taus)]]).unique().to_numpy()
    )
    found = found[(found > 0) & (found < 1)]
    # Teams write 0.15 as 0.15000000000000002, too.
    return np.unique(found.round(9))


def _room(tasks: int, levels: int, experts: int) -> Vector:
    if tasks * levels * experts > MOST_CELLS:
        raise HedgerowError(
            f"{tasks:,} tasks by {levels:,} levels by {experts:,} experts is past the limit of "
            f"{MOST_CELLS:,} cells. Replay fewer series at a time."
        )
    return np.full((tasks, levels, padded(experts)), math.nan)


@Kernel
def _scatter(
    values: Vector, rows: int, task_starts: Indices, tasks: Indices, expert_starts: Indices,
    experts: Indices, seats: Indices, taus: Vector, levels: Vector, count: int, size: int,
    cube: Vector, fault: Indices,
) -> int:  # fmt: skip
    """Put each value in its cell. Return -1, or the row at `fault`."""
    task = expert = level = row = 0
    while row < rows:
        task += row == task_starts[task + 1]
        expert += row == expert_starts[expert + 1]
        first, end = row, task_starts[task + 1]
        row = end = end if end < expert_starts[expert + 1] else expert_starts[expert + 1]
        if seats[experts[expert]] < 0:
            continue
        cells = after(cube, tasks[task] * count * size + seats[experts[expert]])
        for i in range(first, end):
            if not present(values[i]):
                continue
            if given(taus):
                # An expert's levels tend to come in order, so the search starts from the next.
                level += i > first
                tried = 0
                while level >= count or not abs(levels[level] - taus[i]) <= SAME_LEVEL:
                    level, tried = level + 1 if level < count else 0, tried + 1
                    if tried > count:
                        fault[0] = NEW_LEVEL
                        return i
            if present(cells[level * size]):
                fault[0] = DUPLICATE
                return i
            cells[level * size] = values[i]
    return -1
