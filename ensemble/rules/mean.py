"""The plain mean of the awake experts: the baseline that any learning rule should beat."""

from hedgerow.core.vectors import copy
from hedgerow.ensemble.combiner import Combiner, Panel, Rule


class MeanState(Combiner):
    """Weighs by the prior, which is equal unless a rule says otherwise."""

    def forecast(self, panel: Panel) -> None:
        copy(panel.prior, self.weights, self.size)
        self.mix(panel)


class Mean(Rule):
    """Equal weights for the awake experts."""

    name = "mean"
    state = MeanState
    learns = False
