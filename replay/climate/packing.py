"""Kernels that turn a grid into rows of anomalies for an engine, by cell, step and model."""

import contextlib
import math
from typing import Any

import numba
import numpy as np

from hedgerow.core.kernel import Kernel
from hedgerow.core.lanes import Indices, Vector, add_up, lanes, present, where
from hedgerow.core.memory import after


@numba.njit(nogil=True)  # type: ignore[untyped-decorator]
def pack(grid: Any, start: int, cells: int, out: Any, limit: float) -> bool:
    """Copy cells of a contiguous (model, step, cell) into the last steps of (cell, step, model).

    Return whether every value was within the `limit`.

    It is no `Kernel`, since those take only float64. It names nothing outside itself, so numba's
    own cache cannot go stale.
    """
    models, length, _ = grid.shape
    spare, at_once, faults = out.shape[1] - length, 8, False
    # Reading and writing both stream if a few steps pass through a tile that stays in cache.
    tile = np.empty(at_once * models * cells, grid.dtype)
    for first in range(0, length, at_once):
        steps = min(at_once, length - first)
        for k in range(models):
            for step in range(steps):
                source, target = grid[k, first + step, start:], tile[(step * models + k) * cells :]
                for cell in range(cells):
                    target[cell] = source[cell]
        for i in range(steps * models * cells):
            faults |= abs(tile[i]) >= limit
        for cell in range(cells):
            for step in range(steps):
                column, row = tile[step * models * cells + cell :], out[cell, spare + first + step]
                for k in range(models):
                    row[k] = column[np.uint64(k * cells)]  # unsigned: no test for a negative index
    return not faults


with contextlib.suppress(RuntimeError):  # no folder can be written: compile each time
    pack.enable_caching()


@Kernel
def to_anomalies(
    rows: Vector, cells: int, length: int, size: int, months: Indices, per_year: int, base: Indices,
    base_length: int, fewest: float, normals: Vector,
) -> None:  # fmt: skip
    """Subtract each month's normal in place. With under `fewest` years it is missing."""
    years = after(normals, per_year * size)
    for cell in range(cells):
        own = after(rows, cell * length * size)
        for k in lanes(2 * per_year * size):
            normals[k] = 0.0
        for i in range(base_length):
            row, month = after(own, base[i] * size), months[base[i]] * size
            for k in lanes(size):
                after(normals, month)[k] += where(present(row[k]), row[k], 0.0)
                after(years, month)[k] += where(present(row[k]), 1.0, 0.0)
        for k in lanes(per_year * size):
            normals[k] = where(years[k] >= fewest, normals[k] / years[k], math.nan)
        for step in range(length):
            row, normal = after(own, step * size), after(normals, months[step] * size)
            for k in lanes(size):
                row[k] -= normal[k]


@Kernel
def score(
    losses: Vector, rows: Vector, outcomes: Vector, cells: int, length: int, size: int, first: int,
    scores: Vector,
) -> None:  # fmt: skip
    """Add up, for each cell, the ensemble's squared errors, the plain mean's, and their number."""
    for cell in range(cells):
        for step in range(cell * length + first, (cell + 1) * length):
            if present(losses[step]):
                row, total, awake = after(rows, step * size), 0.0, 0.0
                for k in lanes(size):
                    total += where(present(row[k]), row[k], 0.0)
                    awake += where(present(row[k]), 1.0, 0.0)
                error = add_up(total) / add_up(awake) - outcomes[step]
                scores[3 * cell] += losses[step]
                scores[3 * cell + 1] += error * error
                scores[3 * cell + 2] += 1.0
