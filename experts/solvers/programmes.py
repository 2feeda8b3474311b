"""Exact weights for the losses that are two straight lines, by linear programming."""

import math
from collections.abc import Iterator

import numpy as np

from hedgerow.core.errors import HedgerowError
from hedgerow.core.lanes import Vector
from hedgerow.core.losses import Loss
from hedgerow.experts.solvers.problem import Problem


def kinks(loss: Loss, y: Vector) -> Vector:
    """Return the forecast at which each row's loss bends."""
    return np.where(y > 0, 1.0, -1.0) if loss.labels else y


def best_weights(rows: Vector, bends: Vector, loss: Loss, y: Vector, on_simplex: bool) -> Vector:
    """Minimise the loss, which bends where rows · w = `bends`, over all w or over the simplex.

    A row's loss is the largest of a * (rows · w - bend) over the slopes a between its two. The dual
    programme in those slopes has only a constraint for each weight, whose multipliers are w.
    """
    from scipy.optimize import linprog

    slopes = np.column_stack([loss.slope(np.full(len(y), it), y) for it in (-math.inf, math.inf)])
    slopes /= np.abs(slopes).mean()
    row_unit, unit = (float(np.abs(it).mean()) or 1.0 for it in (rows, bends))
    width = rows.shape[1]
    if on_simplex:
        found = linprog(
            np.append(bends / row_unit, -1.0),
            A_ub=np.column_stack([-rows.T / row_unit, np.ones(width)]),
            b_ub=np.zeros(width),
            bounds=np.vstack([slopes, [-math.inf, math.inf]]),
            method="highs-ipm",
        )
    else:
        found = linprog(
            bends / unit,
            A_eq=rows.T / row_unit,
            b_eq=np.zeros(width),
            bounds=slopes,
            method="highs-ipm",
        )
    if not found.success:
        raise HedgerowError(f"could not find the best weights: {found.message}")
    weights: Vector = (
        -found.ineqlin.marginals if on_simplex else found.eqlin.marginals * unit / row_unit
    )
    return weights


def linear_programme(problem: Problem, seed: int) -> Iterator[Vector]:
    """Solve a piecewise linear loss with no penalty."""
    bends = kinks(problem.loss, problem.y) - problem.rows @ problem.start
    yield problem.start + best_weights(problem.rows, bends, problem.loss, problem.y, False)
