"""MLpol: polynomial weights, with a rate for each expert and nothing to tune.

With R[k] the regret against expert k, V[k] the sum of its squared steps, and B the largest squared
step against any expert::

    w[k] ∝ max(R[k], 0) / (B + V[k])

Gaillard, Stoltz and van Erven (2014) assume losses in [0, 1] and have 1 for B. The running B, as in
the R package opera, makes the rule free of units. For a convex loss, with B0 the first B above
zero, R[k] <= sqrt(K * (B + V[k]) * (1 + ln(1 + T) + ln(B / B0))).
"""

from hedgerow.core.lanes import Lanes, lanes, largest, maximum
from hedgerow.core.state import scalar, vector
from hedgerow.ensemble.combiner import TINY, Forgetting, Panel, RegretCombiner, Rule


class MLpolState(RegretCombiner):
    regrets = vector()
    squares = vector()
    peak = scalar()

    def raw_weights(self, panel: Panel, k: Lanes) -> Lanes:
        return maximum(self.regrets[k], 0.0) / (self.peak + TINY + self.squares[k])

    def forecast(self, panel: Panel) -> None:
        self.mix(panel)

    def absorb(self, panel: Panel) -> None:
        memory = self.forgetting
        peak = memory * self.peak
        for k in lanes(self.size):
            regret = self.instant[k]
            self.regrets[k] = memory * self.regrets[k] + regret
            self.squares[k] = memory * self.squares[k] + regret * regret
            peak = maximum(regret * regret, peak)
        self.peak = largest(peak)


class MLpol(Rule):
    """Weights in proportion to positive regret. Fast, and often sparse."""

    name = "mlpol"
    state = MLpolState
    gradient: bool = True
    forgetting: Forgetting = 1.0
