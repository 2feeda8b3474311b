"""What every solver minimises: the mean loss plus l2 / 2 times the squared weights."""

import numpy as np

from hedgerow.core.lanes import Vector
from hedgerow.core.losses import Loss

CURVATURES = {"squared": 2.0, "huber": 1.0, "log": 0.25}
"""The greatest second derivative of each smooth loss."""
PIECEWISE_LINEAR = ("absolute", "percentage", "pinball", "hinge")


class Problem:
    """Posed on standardised columns, after a column of ones if there is an intercept."""

    def __init__(self, X: Vector, y: Vector, loss: Loss, l2: float, fit_intercept: bool) -> None:
        self.y, self.loss, self.fit_intercept = y, loss, fit_intercept
        self.centres = X.mean(axis=0) if fit_intercept else np.zeros(X.shape[1])
        spreads = np.sqrt(np.mean((X - self.centres) ** 2, axis=0))
        varies = spreads > 1e-13 * np.abs(self.centres)
        # The penalty is curvature too, so it counts towards a column's scale.
        self.scales = np.where(varies, 1 / np.sqrt(np.where(varies, spreads**2 + l2, 1.0)), 0.0)
        ones = np.ones((len(X), int(fit_intercept)))
        self.rows = np.hstack([ones, (X - self.centres) * self.scales])
        self.penalties = np.append(np.zeros(int(fit_intercept)), l2 * self.scales**2)
        self.start = np.zeros(self.rows.shape[1])
        if fit_intercept and not loss.labels:
            self.start[0] = np.median(y)
        self.is_smooth = loss.name in CURVATURES
        self.unit = 1.0 if loss.labels else float(np.std(y) or np.max(np.abs(y)) or 1.0)
        """The size of a usual move in a forecast."""
        slopes = loss.slope(self.rows @ self.start, y)
        self.slope_unit = float(np.sqrt(np.mean(slopes**2))) or 1.0
        self.curvature = CURVATURES.get(loss.name, self.slope_unit / self.unit)

    def value(self, weights: Vector) -> float:
        """Return the objective."""
        penalty = self.penalties @ weights**2 / 2
        return float(np.mean(self.loss(self.rows @ weights, self.y)) + penalty)

    def slopes(self, weights: Vector) -> Vector:
        """Return the slope of each row's loss."""
        slopes: Vector = self.loss.slope(self.rows @ weights, self.y)
        return slopes

    def gradient(self, weights: Vector) -> Vector:
        """Return the gradient of the objective, or a subgradient."""
        of_loss: Vector = self.slopes(weights) @ self.rows / len(self.y)
        return of_loss + self.penalties * weights

    def damping(self, epoch: int) -> float:
        """Return what to multiply a step by: subgradients need steps that shrink."""
        return 1.0 if self.is_smooth else 1.0 / (1.0 + epoch)

    def in_data_units(self, weights: Vector) -> tuple[Vector, float]:
        """Return the weights and the intercept for the columns as they were given."""
        raw = weights[int(self.fit_intercept) :] * self.scales
        return raw, float(weights[0] - raw @ self.centres) if self.fit_intercept else 0.0
