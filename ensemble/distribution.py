"""The predictive distributions of the rules that weigh by likelihood."""

import math
from dataclasses import dataclass

import numpy as np

from hedgerow.core.errors import HedgerowError
from hedgerow.core.lanes import Vector


@dataclass(frozen=True)
class GaussianMixture:
    """A normal distribution about each awake expert's forecast, mixed by the weights."""

    weights: Vector
    means: Vector
    deviations: Vector

    @property
    def mean(self) -> float:
        """The forecast, before any bounds."""
        return float(self.weights @ self.means)

    @property
    def std(self) -> float:
        """The standard deviation: the experts' own, and their disagreement."""
        return math.sqrt(self.weights @ (self.deviations**2 + (self.means - self.mean) ** 2))

    def cdf(self, y: float) -> float:
        """Return the probability of an outcome up to `y`."""
        scores = (self.means - y) / (self.deviations * math.sqrt(2))
        return float(self.weights @ [math.erfc(it) for it in scores] / 2)

    def log_density(self, y: float) -> float:
        """Return the log of the density at `y`."""
        terms = (
            np.log(self.weights / self.deviations) - ((y - self.means) / self.deviations) ** 2 / 2
        )
        return float(np.logaddexp.reduce(terms) - math.log(2 * math.pi) / 2)

    def quantile(self, level: float) -> float:
        """Return the outcome with a probability of `level` below it."""
        from scipy.optimize import brentq

        if not 0 < level < 1:
            raise HedgerowError(f"level={level!r}: a quantile's level is between 0 and 1.")
        low, high = min(self.means - 40 * self.deviations), max(self.means + 40 * self.deviations)
        precision = 1e-13 * min(self.deviations)
        return float(brentq(lambda y: self.cdf(y) - level, low, high, xtol=precision, maxiter=500))


@dataclass(frozen=True)
class Bernoulli:
    """An outcome that is 1 with probability `mean`, and otherwise 0."""

    mean: float

    @property
    def std(self) -> float:
        """The standard deviation."""
        return math.sqrt(self.mean * (1 - self.mean))

    def cdf(self, y: float) -> float:
        """Return the probability of an outcome up to `y`."""
        return 0.0 if y < 0 else 1.0 if y >= 1 else 1 - self.mean

    def log_density(self, y: float) -> float:
        """Return the log of the probability of `y`."""
        chance = {0.0: 1 - self.mean, 1.0: self.mean}.get(y, 0.0)
        return math.log(chance) if chance else -math.inf

    def quantile(self, level: float) -> float:
        """Return the least outcome with a probability of `level` or more up to it."""
        return float(level > 1 - self.mean)
