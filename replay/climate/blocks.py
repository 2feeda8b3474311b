"""Plays a block of grid cells, small enough to stay in cache, as so many series."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from hedgerow.core.errors import HedgerowError
from hedgerow.core.kernel import Kernel
from hedgerow.core.lanes import WIDTH, Indices, Vector, add_up, lanes, padded, present, where
from hedgerow.core.memory import after
from hedgerow.ensemble.recipe import Recipe
from hedgerow.ensemble.tables import play_columns
from hedgerow.streams.climate.anomalies import ENOUGH, Period, mean_of_present
from hedgerow.streams.climate.runs import HUGE_FILL
from hedgerow.streams.schedule import Schedule, with_arrivals

CELLS = 48


@dataclass(frozen=True)
class Plan:
    """What all the cells have in common."""

    recipe: Recipe
    members: dict[str, list[int]]
    steps: Indices
    observed_steps: Indices
    per_year: int
    baseline: Period | None
    lead: int


@dataclass(frozen=True)
class Maps:
    """The results, with the grid's axes last."""

    prediction: Any
    weight: Any
    rmse: Vector
    mean_rmse: Vector
    scored: Indices

    @classmethod
    def empty(cls, plan: Plan, grid: tuple[int, ...], dtype: Any) -> "Maps":
        """Make room for a grid's results."""
        layered = [np.empty((it, *grid), dtype) for it in (len(plan.steps), len(plan.members))]
        return cls(layered[0], layered[1], np.empty(grid), np.empty(grid), np.empty(grid, np.int64))


class Worker:
    """One thread's buffers. The observations ride along as a last layer, after the runs."""

    def __init__(self, plan: Plan, width: int) -> None:
        self.plan, self.engine = plan, plan.recipe.engine(list(plan.members))
        self.runs, steps = sum(map(len, plan.members.values())), plan.steps
        self.raw = np.full((self.runs + 1, len(steps), padded(width)), np.nan)
        self.series = np.empty((self.runs + 1, padded(width) * len(steps)))
        self.mean, self.awake = np.empty((2, self.series.shape[1]))
        self.normals = np.empty(2 * plan.per_year * padded(width))
        self.months = steps % plan.per_year
        self.seen = np.flatnonzero(np.isin(steps, plan.observed_steps))
        self.used = np.flatnonzero(np.isin(plan.observed_steps, steps))
        self.base, self.fewest, self.first_scored = np.arange(0), 0.0, 0
        if plan.baseline is not None:
            self.base = np.flatnonzero(plan.baseline.holds(steps, plan.per_year))
            self.fewest = ENOUGH * plan.baseline.years
            end = (plan.baseline.last + 1) * plan.per_year - 1
            self.first_scored = int(np.searchsorted(steps, end + plan.lead))

    def play(self, models: Any, observed: Any, block: tuple[Any, ...], maps: Maps) -> None:
        """Fill a block of the maps. Its last index is a slice of cells."""
        plan, length, cells = self.plan, len(self.plan.steps), block[-1].stop - block[-1].start
        self.raw[:-1, :, :cells] = models[:, :, *block]
        self.raw[-1, self.seen, :cells] = observed[:, *block][self.used]
        fault = _to_anomalies(
            self.raw, self.runs + 1, length, self.raw.shape[2], self.months, plan.per_year,
            self.base, len(self.base), self.fewest, self.normals, self.series,
        )  # fmt: skip
        if fault >= 0:
            self.refuse(fault, block)
        forecasts, outcomes = self.series[:-1], self.series[-1, : cells * length]
        if len(plan.members) < self.runs:
            forecasts = np.array(
                [mean_of_present(forecasts[it], 0) for it in plan.members.values()]
            )
        _plain_mean(forecasts, len(forecasts), len(self.mean), self.mean, self.awake)
        columns = list(forecasts[:, : len(outcomes)])
        played = play_columns(
            plan.recipe, self.engine.copy(), columns, outcomes, self.schedule(cells, outcomes)
        )
        maps.prediction[:, *block] = played.prediction.reshape(cells, length).T
        weights = played.totals[:, 3, : len(columns)].T
        maps.weight[:, *block] = np.where(weights.any(axis=0), weights, np.nan)
        plain = (self.mean[: len(outcomes)] - outcomes) ** 2
        for target, losses in ((maps.rmse, played.loss), (maps.mean_rmse, plain)):
            scored = losses.reshape(cells, length)[:, self.first_scored :]
            target[block] = np.sqrt(mean_of_present(scored, axis=1))
        maps.scored[block] = (~np.isnan(scored)).sum(axis=1)

    def schedule(self, cells: int, outcomes: Vector) -> Schedule:
        """Return the order of a block's forecasts and outcomes."""
        schedule = Schedule(np.arange(cells + 1) * len(self.plan.steps))
        if self.plan.lead == 1:
            return schedule
        time = pl.Series(np.tile(self.plan.steps, cells))
        return with_arrivals(schedule, time, time + self.plan.lead, outcomes)

    def refuse(self, layer: int, block: tuple[Any, ...]) -> None:
        """Say where a layer of the block has a value that is no measurement."""
        step, cell = np.argwhere(np.abs(self.raw[layer]) >= HUGE_FILL)[0].tolist()
        owners = [name for name, runs in self.plan.members.items() if layer in runs]
        raise HedgerowError(
            f"{f'model {owners[0]!r}' if owners else 'observed'} is "
            f"{self.raw[layer, step, cell]:g} at the models' time index {step}, cell "
            f"{(*block[:-1], block[-1].start + cell)}. Mark missing values as NaN, as with "
            f"array.where(abs(array) < {HUGE_FILL:g})."
        )


@Kernel
def _to_anomalies(
    raw: Vector, layers: int, length: int, cells: int, months: Indices, per_year: int,
    base: Indices, base_length: int, fewest: float, normals: Vector, series: Vector,
) -> int:  # fmt: skip
    """Turn (layer, step, cell) into anomalies by (layer, cell, step); or return a faulty layer."""
    counts = after(normals, per_year * cells)
    for layer in range(layers):
        values, out = after(raw, layer * length * cells), after(series, layer * length * cells)
        faults = 0.0
        for k in lanes(length * cells):
            faults += where(abs(values[k]) >= HUGE_FILL, 1.0, 0.0)
        if add_up(faults) > 0.0:
            return layer
        for k in lanes(2 * per_year * cells):
            normals[k] = 0.0
        for i in range(base_length):
            row, month = after(values, base[i] * cells), months[base[i]] * cells
            for k in lanes(cells):
                after(normals, month)[k] += where(present(row[k]), row[k], 0.0)
                after(counts, month)[k] += where(present(row[k]), 1.0, 0.0)
        if base_length:
            for k in lanes(per_year * cells):
                normals[k] = where(counts[k] >= fewest, normals[k] / counts[k], math.nan)
        for cell in range(0, cells, WIDTH):
            for step in range(length):
                row, normal = after(values, step * cells), after(normals, months[step] * cells)
                for i in range(cell, cell + WIDTH):
                    out[i * length + step] = row[i] - normal[i]
    return -1


@Kernel
def _plain_mean(forecasts: Vector, count: int, rows: int, mean: Vector, awake: Vector) -> None:
    for k in lanes(rows):
        mean[k] = awake[k] = 0.0
    for model in range(count):
        column = after(forecasts, model * rows)
        for k in lanes(rows):
            mean[k] += where(present(column[k]), column[k], 0.0)
            awake[k] += where(present(column[k]), 1.0, 0.0)
    for k in lanes(rows):
        mean[k] = where(awake[k] > 0.0, mean[k] / awake[k], math.nan)
