"""What `Ensemble` hands back: a forecast as it was issued, and its score."""

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from hedgerow.core.lanes import Vector
from hedgerow.ensemble.committee import Committee, by_expert
from hedgerow.ensemble.distribution import Bernoulli, GaussianMixture


class Forecast:
    """`value` is the `weights` times the experts' `forecasts`, plus `offset`; None if all slept."""

    __slots__ = ("_deviations", "_inputs", "_names", "_order", "_recipe", "_weights", "id", "value")

    def __init__(self, id: Hashable, value: float, committee: Committee) -> None:
        self.id = id
        self.value = None if math.isnan(value) else value
        self._names, self._order, self._recipe = (
            committee.names,
            committee.experts,
            committee.recipe,
        )
        wiring = committee.wiring
        # Bytes are the cheapest copy, and most callers never look at these.
        self._inputs, self._weights = wiring.inputs.tobytes(), wiring.weights.tobytes()
        self._deviations = wiring.deviations.tobytes()

    @property
    def weights(self) -> dict[Hashable, float]:
        """Each enrolled expert's weight; 0 for one that slept."""
        return self._named(np.frombuffer(self._weights))

    @property
    def forecasts(self) -> dict[Hashable, float]:
        """What each awake expert said."""
        said = self._named(np.frombuffer(self._inputs))
        return {name: value for name, value in said.items() if not math.isnan(value)}

    @property
    def offset(self) -> float:
        """What was added to the weighted experts, to correct a bias or to keep within bounds."""
        if self.value is None or (self._recipe.rule.convex and self._recipe.bounds is None):
            return 0.0
        weights = self.weights
        return self.value - math.fsum(weights[name] * it for name, it in self.forecasts.items())

    @property
    def distribution(self) -> GaussianMixture | Bernoulli | None:
        """The predictive distribution; None if the rule has none, or has seen no error yet."""
        if self.value is None or not self._recipe.rule.has_distribution:
            return None
        if self._recipe.loss.probabilities:
            return Bernoulli(self.value)
        arrays = [np.frombuffer(it) for it in (self._weights, self._inputs, self._deviations)]
        weights, means, deviations = (it[arrays[0] > 0] for it in arrays)
        return None if np.isnan(deviations).any() else GaussianMixture(weights, means, deviations)

    def _named(self, values: Vector) -> dict[Hashable, float]:
        return by_expert(self._names, self._order, values)

    def __repr__(self) -> str:
        return f"Forecast(id={self.id!r}, value={self.value!r})"


class Score(NamedTuple):
    """What came of a forecast. `loss` is None if there was no forecast, or no outcome."""

    forecast: Forecast
    outcome: float | None
    loss: float | None

    @property
    def expert_losses(self) -> dict[Hashable, float]:
        """Each awake expert's loss in this round."""
        if self.outcome is None:
            return {}
        said = self.forecast.forecasts
        losses = self.forecast._recipe.loss(np.array(list(said.values())), self.outcome)
        return dict(zip(said, losses.tolist(), strict=True))
