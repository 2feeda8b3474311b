"""MLewa: exponential weights with a rate for each expert, as in the R package opera.

With R[k] the regret against expert k and V[k] the sum of its squared steps::

    w[k] ∝ prior[k] * exp(sqrt(ln K / V[k]) * R[k])

No bound is known for this form.
"""

from hedgerow.core.lanes import lanes, sqrt
from hedgerow.core.state import vector
from hedgerow.ensemble.combiner import TINY, Forgetting, Panel, RegretCombiner, RuleWithPrior


class MLewaState(RegretCombiner):
    regrets = vector()
    squares = vector()

    def forecast(self, panel: Panel) -> None:
        for k in lanes(self.size):
            self.weights[k] = self.regrets[k] / sqrt(self.squares[k] + TINY)
        self.soften(panel, self.weights, sqrt(panel.log_count), panel.prior)
        self.mix(panel)

    def absorb(self, panel: Panel) -> None:
        for k in lanes(self.size):
            self.regrets[k] = self.forgetting * self.regrets[k] + self.instant[k]
            self.squares[k] = self.forgetting * self.squares[k] + self.instant[k] * self.instant[k]


class MLewa(RuleWithPrior):
    """Exponential weights on each expert's standardised regret. Nothing to tune."""

    name = "mlewa"
    state = MLewaState
    gradient: bool = True
    forgetting: Forgetting = 1.0
