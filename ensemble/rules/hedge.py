"""Hedge: exponential weights, at a given rate or at AdaHedge's.

With R[k] the regret against expert k so far::

    w[k] ∝ prior[k] * exp(eta * R[k])

For a convex loss in [0, 1], after T rounds, R[k] <= ln(1 / prior[k]) / eta + eta * T / 8.

Without `eta`, the rate is ln K over the sum of the mixability gaps so far: the amounts by which
the weighted loss of the experts passed their mix loss, -ln(sum(w * exp(-eta * loss))) / eta.
That needs no scale, and with an equal prior and losses that span at most S in a round,
R[k] <= S * (sqrt(T ln K) + 4/3 ln K + 2).

Hedge: Freund and Schapire (1997). AdaHedge: de Rooij, van Erven, Grünwald and Koolen (2014).
"""

from pydantic import PositiveFloat

from hedgerow.core.lanes import Lanes, add_up, lanes, maximum, present
from hedgerow.core.state import scalar, vector
from hedgerow.ensemble.combiner import Forgetting, Panel, RegretCombiner, RuleWithPrior

NO_GAP_YET = 1e-200
"""Stands for zero in the rate's denominator: so high a rate follows the leader."""


class HedgeState(RegretCombiner):
    regrets = vector()
    eta = scalar()
    gaps = scalar()
    gap_memory = scalar(1.0)
    issued_weights = vector(kept=True)
    issued_regrets = vector(kept=True)
    issued_rate = scalar(kept=True)
    issued_potential = scalar(kept=True)

    def rate(self, panel: Panel) -> float:
        return self.eta if present(self.eta) else panel.log_count / (self.gaps + NO_GAP_YET)

    def forecast(self, panel: Panel) -> None:
        self.weigh(panel)

    def weigh(self, panel: Panel) -> None:
        self.issued_rate = self.rate(panel)
        self.issued_potential = self.potential(panel, self.regrets, self.issued_rate)
        self.mix(panel)
        for k in lanes(self.size):
            self.issued_weights[k] = self.weights[k]
            self.issued_regrets[k] = self.regrets[k]

    def absorb(self, panel: Panel) -> None:
        self.accumulate(panel)

    def accumulate(self, panel: Panel) -> None:
        """Add the round's regrets and, if the rate adapts, its mixability gap."""
        expected: Lanes = 0.0
        for k in lanes(self.size):
            self.regrets[k] = self.forgetting * self.regrets[k] + self.instant[k]
            self.issued_regrets[k] += self.instant[k]
            expected += self.issued_weights[k] * self.instant[k]
        if not present(self.eta):
            rise = (
                self.potential(panel, self.issued_regrets, self.issued_rate) - self.issued_potential
            )
            gap = maximum(rise - add_up(expected), 0.0)
            self.gaps = self.forgetting * self.gap_memory * self.gaps + gap


class Hedge(RuleWithPrior):
    """Exponential weights. `eta` is per unit of loss; leave it out and the rate tunes itself."""

    name = "hedge"
    state = HedgeState
    eta: PositiveFloat | None = None
    gradient: bool = False
    forgetting: Forgetting = 1.0
