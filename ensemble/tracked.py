"""What `Ensemble` and the river estimators let users read."""

from collections.abc import Hashable
from typing import Any

from hedgerow.ensemble.committee import Committee
from hedgerow.ensemble.recipe import Recipe
from hedgerow.ensemble.tracker import Standings
from hedgerow.experts.failures import Failure


class Tracked:
    """What can be read of a committee at any time."""

    _committee: Committee

    @property
    def recipe(self) -> Recipe:
        """The rule, the loss and the bounds in use."""
        return self._committee.recipe

    @property
    def weights(self) -> dict[Any, Any]:
        """Each expert's weight in the next forecast, should they all be awake."""
        return self._committee.weights()

    @property
    def standings(self) -> Standings:
        """The total loss of the ensemble and of each expert, and the regret against each."""
        return self._committee.standings()

    @property
    def regret(self) -> float:
        """The largest regret against any one expert, over the rounds in which it was awake."""
        return self.standings.regret

    @property
    def best_expert(self) -> Hashable | None:
        """The expert against which regret is largest; None until a forecast has been scored."""
        return self.standings.best_expert

    @property
    def failures(self) -> dict[str, Failure]:
        """The models that have raised or given no usable number."""
        return dict(self._committee.pool.failures)
