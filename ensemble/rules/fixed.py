"""Weights chosen by the user, normalised over the awake experts."""

from pydantic import NonNegativeFloat, field_validator

from hedgerow.ensemble.combiner import Rule, require_weight
from hedgerow.ensemble.rules.mean import MeanState


class Fixed(Rule):
    """Weights that never change: one for each expert by name, in any scale. Equal if not given."""

    name = "fixed"
    state = MeanState
    learns = False
    weights: dict[str, NonNegativeFloat] | None = None

    _has_weight = field_validator("weights")(require_weight)

    def start(self, state: object, loss: object) -> None:
        """Do nothing: the weights reach the state as its prior."""

    def prior_weights(self) -> dict[str, float] | None:
        return self.weights
