"""Keeps one wild forecast from spoiling a round, or teaching anything that lasts."""

import math

from hedgerow.core.lanes import Lanes, add_up, lanes, largest, maximum, minimum, present, where
from hedgerow.core.state import State, part, scalar, vector
from hedgerow.ensemble.combiner import Panel
from hedgerow.ensemble.rules.median import middle_pair
from hedgerow.ensemble.stages.limiter import Limiter
from hedgerow.ensemble.stages.pace import Pace

WILD = 6.0
"""In root mean squares: of an expert's distance from the median, and of the ensemble's error."""
BLIND = 1000.0
"""Until there has been an error, the limit in multiples of the median forecast."""
MISS_ROUNDS = 20.0
LICENCE_ROUNDS = 1000.0
RETURN_AT = 0.25
"""The share of the tolerated error that a hopeless expert must come back to."""
FEWEST_TO_JUDGE_BY = 4.0
LEAST_SHARE = 0.01
"""How near certainty a probability may go, as a share of the mean probability's distance."""


class Screen(State):
    """Puts two kinds of expert to sleep for the round.

    The hopeless, whose recent errors dwarf the best expert's; and the wild, which stray far further
    from the rest than they usually do.
    """

    admitted = part(Panel)
    strays = part(Limiter)
    licences = vector(1.0)
    """Grows for an expert that strayed and proved right."""
    misses = vector()
    """Recent mean squared errors; 0 for a newcomer."""
    counts = vector()
    gaps = vector()
    hopeless = vector(kept=True)
    excluded = vector()
    """`hopeless`, as of the latest outcome."""
    last_outcome = scalar()
    centre = scalar(kept=True)

    def limit(self, k: Lanes, error: float) -> Lanes:
        """Return how far experts may stray, given the size of a usual error; 0 if unknown."""
        blind = where(self.centre == 0.0, math.inf, BLIND * abs(self.centre))
        own = where(self.strays.limits[k] < math.inf, self.strays.limits[k], 0.0)
        shared = where(error > 0.0, maximum(WILD * error, 1e-9 * abs(self.centre)), blind)
        return self.licences[k] * maximum(own, shared)

    def admit(self, panel: Panel, error: float) -> None:
        """Fill `admitted`."""
        self.admitted.follow(panel)
        forecasts, least = self.admitted.forecasts, -math.inf
        for k in lanes(self.size):
            known = present(panel.forecasts[k]) & (self.counts[k] > FEWEST_TO_JUDGE_BY)
            least = maximum(where(known, -self.misses[k], -math.inf), least)
        tolerated = WILD * WILD * maximum(-largest(least), error * error)
        for k in lanes(self.size):
            allowed = where(self.excluded[k] > 0.0, RETURN_AT * tolerated, tolerated)
            self.hopeless[k] = where(self.misses[k] > allowed, 1.0, 0.0)
            forecasts[k] = where(self.misses[k] > allowed, math.nan, panel.forecasts[k])
        low, high = middle_pair(forecasts, self.size)
        # Of two experts that disagree wildly, believe the one nearer the last outcome.
        nearer = abs(high - self.last_outcome) < 0.999 * abs(low - self.last_outcome)
        self.centre = where(nearer, high, low)
        for k in lanes(self.size):
            wild = abs(forecasts[k] - self.centre) > self.limit(k, error)
            forecasts[k] = where(wild, math.nan, forecasts[k])

    def admit_probabilities(self, panel: Panel) -> None:
        """Fill `admitted`. Here the wild forecast is the certain one, whose slope has no bound."""
        self.admitted.follow(panel)
        total = count = 0.0
        for k in lanes(self.size):
            total += maximum(panel.forecasts[k], 0.0)
            count += where(present(panel.forecasts[k]), 1.0, 0.0)
        mean = add_up(total) / add_up(count)
        low, high = LEAST_SHARE * mean, 1.0 - LEAST_SHARE * (1.0 - mean)
        for k in lanes(self.size):
            self.admitted.forecasts[k] = minimum(high, maximum(low, panel.forecasts[k]))

    def note(self, panel: Panel, outcome: float, error: float, pace: Pace) -> None:
        """Take in how far each expert strayed, and whether it was right to."""
        memory = pace.forgetting(MISS_ROUNDS)
        for k in lanes(self.size):
            gap, limit = panel.forecasts[k] - self.centre, self.limit(k, error)
            awake, wild = present(gap), abs(gap) > limit
            right = abs(panel.forecasts[k] - outcome) < 0.5 * abs(self.centre - outcome)
            lapsed = maximum(pace.forgetting(LICENCE_ROUNDS) * self.licences[k], 1.0)
            self.licences[k] = where(wild, where(right, pace.widening * lapsed, 1.0), lapsed)
            self.gaps[k] = where(wild & (self.strays.limits[k] == math.inf), limit, gap)
            miss = self.centre + maximum(minimum(gap, limit), -limit) - outcome
            miss = where(right, panel.forecasts[k] - outcome, miss)
            self.counts[k] = where(awake, memory * self.counts[k] + 1.0, self.counts[k])
            self.misses[k] += where(awake, (miss * miss - self.misses[k]) / self.counts[k], 0.0)
            self.excluded[k] = self.hopeless[k]
        self.strays.note(self.gaps, pace)
        self.last_outcome = outcome
