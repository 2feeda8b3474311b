"""Plays a block of grid cells, as so many series."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from hedgerow.core.errors import HedgerowError
from hedgerow.core.kernel import Kernel, address
from hedgerow.core.lanes import WIDTH, Indices, Vector, add_up, lanes, padded, present, where
from hedgerow.core.memory import after
from hedgerow.ensemble.recipe import Recipe
from hedgerow.ensemble.tables import play_columns
from hedgerow.streams.climate.anomalies import ENOUGH, Period, mean_of_present
from hedgerow.streams.climate.calendars import label
from hedgerow.streams.climate.runs import HUGE_FILL
from hedgerow.streams.schedule import Schedule, with_arrivals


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
    """One thread's buffers.

    A layer is one model, or the observations. Its rows go by (four cells, step, cell of the four),
    so that they are written whole lanes at a time, and four cells' worth stays in cache.
    """

    def __init__(self, plan: Plan, width: int) -> None:
        self.plan, self.engine = plan, plan.recipe.engine(list(plan.members))
        steps, cells = plan.steps, padded(width)
        self.raw = np.empty((len(steps), cells))
        self.layers = np.empty((len(plan.members) + 1, self.raw.size))
        self.normals = np.empty(2 * plan.per_year * cells)
        self.scores = np.empty((3, cells))
        self.months = steps % plan.per_year
        self.seen = np.isin(steps, plan.observed_steps)
        self.used = np.isin(plan.observed_steps, steps)
        self.base, fewest, self.first_scored = np.arange(0), 0.0, 0
        if plan.baseline is not None:
            self.base = np.flatnonzero(plan.baseline.holds(steps, plan.per_year))
            fewest = ENOUGH * plan.baseline.years
            end = (plan.baseline.last + 1) * plan.per_year - 1
            self.first_scored = int(np.searchsorted(steps, end + plan.lead))
        # Looked up once: a call by address costs a microsecond, and one by array twenty.
        self.to_anomalies = partial(
            _to_anomalies.entry(nogil=True), address(self.raw), *self.raw.shape,
            address(self.months), plan.per_year, address(self.base), len(self.base), fewest,
            address(self.normals),
        )  # fmt: skip
        self.rows = (
            np.arange(self.raw.size).reshape(-1, len(steps), WIDTH).transpose(0, 2, 1).ravel()
        )
        self.time = pl.Series(np.tile(np.repeat(steps, WIDTH), cells // WIDTH))

    def play(self, models: Any, observed: Any, block: tuple[Any, ...], maps: Maps) -> None:
        """Fill a block of the maps. Its last index is a slice of cells."""
        (length, room), cells = self.raw.shape, block[-1].stop - block[-1].start
        *columns, outcomes = self.layers
        self.raw[:] = np.nan
        self.raw[self.seen, :cells] = observed[:, *block][self.used]
        self.take("observed", block, outcomes)
        for column, (name, runs) in zip(columns, self.plan.members.items(), strict=True):
            own = [column] if len(runs) == 1 else np.empty((len(runs), len(column)))
            for run, layer in zip(runs, own, strict=True):
                self.raw[:, :cells] = models[run, :, *block]
                self.take(f"model {name!r}", block, layer)
            if len(runs) > 1:
                column[:] = mean_of_present(own, axis=0)

        schedule = Schedule(np.arange(room + 1) * length, self.rows)
        if self.plan.lead > 1:
            schedule = with_arrivals(schedule, self.time, self.time + self.plan.lead, outcomes)
        played = play_columns(self.plan.recipe, self.engine.copy(), columns, outcomes, schedule)
        by_step = played.prediction.reshape(-1, length, WIDTH).transpose(1, 0, 2)
        maps.prediction[:, *block] = by_step.reshape(length, room)[:, :cells]
        weights = played.totals[:cells, 3, : len(columns)].T
        maps.weight[:, *block] = np.where(weights.any(axis=0), weights, np.nan)
        _score(played.loss, self.layers, len(columns), length, room, self.first_scored, self.scores)
        ours, plain, scored = self.scores[:, :cells]
        maps.scored[block] = scored
        maps.rmse[block], maps.mean_rmse[block] = np.sqrt(
            [ours, plain] / np.where(scored, scored, np.nan)
        )

    def take(self, name: str, block: tuple[Any, ...], layer: Vector) -> None:
        """Write the anomalies of `raw` into a layer."""
        if self.to_anomalies(address(layer)):
            step, cell = np.argwhere(np.abs(self.raw) >= HUGE_FILL)[0].tolist()
            raise HedgerowError(
                f"{name} is {self.raw[step, cell]:g} in "
                f"{label(int(self.plan.steps[step]), self.plan.per_year)} at the cell "
                f"{(*block[:-1], block[-1].start + cell)}. Mark missing values as NaN, as with "
                f"array.where(abs(array) < {HUGE_FILL:g})."
            )


@Kernel
def _to_anomalies(
    raw: Vector, length: int, cells: int, months: Indices, per_year: int, base: Indices,
    base_length: int, fewest: float, normals: Vector, layer: Vector,
) -> float:  # fmt: skip
    """Return how many values are too large to be measurements."""
    years = after(normals, per_year * cells)
    for k in lanes(2 * per_year * cells):
        normals[k] = 0.0
    for i in range(base_length):
        row, month = after(raw, base[i] * cells), months[base[i]] * cells
        for k in lanes(cells):
            after(normals, month)[k] += where(present(row[k]), row[k], 0.0)
            after(years, month)[k] += where(present(row[k]), 1.0, 0.0)
    if base_length:
        for k in lanes(per_year * cells):
            normals[k] = where(years[k] >= fewest, normals[k] / years[k], math.nan)
    faults = 0.0
    for cell in range(0, cells, WIDTH):
        for step in range(length):
            for k in lanes(WIDTH):
                value = after(raw, step * cells + cell)[k]
                faults += where(abs(value) >= HUGE_FILL, 1.0, 0.0)
                normal = after(normals, months[step] * cells + cell)[k]
                after(layer, cell * length + step * WIDTH)[k] = value - normal
    return add_up(faults)


@Kernel
def _score(
    losses: Vector, layers: Vector, models: int, length: int, cells: int, first: int, scores: Vector
) -> None:
    """Sum, for each cell, the ensemble's squared errors, the plain mean's, and their number."""
    for k in lanes(3 * cells):
        scores[k] = 0.0
    for cell in range(0, cells, WIDTH):
        for step in range(first, length):
            start = cell * length + step * WIDTH
            for k in lanes(WIDTH):
                total = awake = 0.0
                for model in range(models):
                    forecast = after(layers, model * length * cells + start)[k]
                    total += where(present(forecast), forecast, 0.0)
                    awake += where(present(forecast), 1.0, 0.0)
                error = total / awake - after(layers, models * length * cells + start)[k]
                loss = after(losses, start)[k]
                after(scores, cell)[k] += where(present(loss), loss, 0.0)
                after(scores, cells + cell)[k] += where(present(loss), error * error, 0.0)
                after(scores, 2 * cells + cell)[k] += where(present(loss), 1.0, 0.0)
