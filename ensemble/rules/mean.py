"""The plain mean of the awake experts: the baseline that any learning rule should beat."""

from hedgerow.core.lanes import lanes
from hedgerow.ensemble.combiner import Combiner, Panel, Rule


class MeanState(Combiner):
    """Weighs by the prior, which is equal unless a rule says otherwise."""

    def forecast(self, panel: Panel) -> None:
        for k in lanes(self.size):
            self.weights[k] = panel.prior[k]
        self.mix(panel)


class Mean(Rule):
    """Equal weights for the awake experts."""

    name = "mean"
    state = MeanState
    learns = False
