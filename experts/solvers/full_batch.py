"""Solvers that use every row for each step. Each yields its weights after each step."""

import itertools
from collections.abc import Iterator

import numpy as np

from hedgerow.core.lanes import Vector
from hedgerow.experts.solvers.problem import Problem


def gradient_descent(problem: Problem, seed: int) -> Iterator[Vector]:
    """Step by one over the greatest curvature."""
    rows, weights = problem.rows, problem.start
    steepest = problem.curvature * np.linalg.eigvalsh(rows.T @ rows / len(rows))[-1]
    step = 1 / (steepest + problem.penalties.max() or 1.0)
    for epoch in itertools.count():
        weights = weights - step * problem.damping(epoch) ** 0.5 * problem.gradient(weights)
        yield weights


def newton(problem: Problem, seed: int) -> Iterator[Vector]:
    """Take Newton's step, halved until it helps.

    Curvature is the change of slope across a window. For a loss with a kink the window starts wide
    and narrows, which smooths the kink less and less.
    """
    rows, weights, y = problem.rows, problem.start, problem.y
    for epoch in itertools.count():
        window = problem.unit * (1e-4 if problem.is_smooth else max(0.8**epoch, 1e-9))
        forecasts = rows @ weights
        rise = problem.loss.slope(forecasts + window, y) - problem.loss.slope(forecasts - window, y)
        curvatures = rise / (2 * window) + 1e-6 * problem.curvature
        hessian = rows.T * curvatures @ rows / len(rows) + np.diag(problem.penalties)
        step = np.linalg.lstsq(hessian, problem.gradient(weights), rcond=1e-13)[0]
        enough = problem.value(weights) * (1 + 1e-14)
        trials = (weights - step / 2**halvings for halvings in range(60))
        weights = next((it for it in trials if problem.value(it) <= enough), weights)
        yield weights


def lbfgs(problem: Problem, seed: int) -> Iterator[Vector]:
    """Run scipy's L-BFGS-B on a copy of the problem that is free of units."""
    from scipy.optimize import minimize

    unit, slope_unit = problem.unit, problem.slope_unit
    path: list[Vector] = []
    minimize(
        lambda it: problem.value(it * unit) / (unit * slope_unit),
        problem.start / unit,
        jac=lambda it: problem.gradient(it * unit) / slope_unit,
        method="L-BFGS-B",
        callback=lambda it: path.append(it * unit),
        options={"ftol": 0.0, "gtol": 1e-13, "maxiter": 2_000, "maxcor": 30},
    )
    yield from path


def least_squares(problem: Problem, seed: int) -> Iterator[Vector]:
    """Solve the squared loss directly, by a factorisation that collinear columns do not trouble."""
    ridge = np.diag(np.sqrt(problem.penalties * len(problem.y) / 2))
    targets = np.append(problem.y, np.zeros(len(ridge)))
    yield np.linalg.lstsq(np.vstack([problem.rows, ridge]), targets, rcond=1e-12)[0]
