"""The compiled side of a learner, and the kernels that drive one or many of them."""

import math

from hedgerow.core.kernel import Kernel, inner
from hedgerow.core.lanes import Indices, Vector, add_up, lanes, maximum, minimum, where
from hedgerow.core.losses import LIMIT
from hedgerow.core.memory import state_at, vector_at
from hedgerow.core.state import State, part, vector
from hedgerow.streams.playback import Player

REFUSED = -1


class LearnerState(State):
    """In `x`, place 0 holds the constant 1, and NaN marks a feature that is missing."""

    def predict(self, x: Vector) -> float:
        """Forecast. This may write scratch fields, but nothing that is learnt."""
        raise NotImplementedError

    def learn(self, x: Vector, outcome: float, importance: float) -> None:
        """Learn from one row, whose `importance` is above zero."""
        raise NotImplementedError


@inner
def dot(left: Vector, right: Vector, size: int) -> float:
    """Return the inner product."""
    total = 0.0
    for k in lanes(size):
        total += left[k] * right[k]
    return add_up(total)


@inner
def _within_limit(x: Vector, size: int) -> bool:
    faults = 0.0
    for k in lanes(size):
        faults += where(abs(x[k]) > LIMIT, 1.0, 0.0)
    return add_up(faults) == 0.0


class Solo(Player):
    """One learner, as the table loop drives it."""

    learner = part(LearnerState)
    features = vector(math.nan, kept=True)

    def inputs(self) -> Vector:
        return self.features

    def accepts(self) -> bool:
        return _within_limit(self.features, self.size)

    def step(self, outputs: Indices, row: int, outcome: float) -> None:
        if outputs[0]:
            vector_at(outputs[0])[row] = self.learner.predict(self.features)

    def learn(self, outcome: float, importance: float) -> None:
        if importance > 0.0:
            self.learner.learn(self.features, outcome, importance)


@Kernel
def predict_all(
    first: LearnerState, addresses: Indices, places: Indices, count: int, x: Vector, out: Vector,
    least: float, most: float,
) -> int:  # fmt: skip
    """Write each forecast, clipped, or NaN if it is not finite. Count those, or give `REFUSED`."""
    if not _within_limit(x, first.size):
        return REFUSED
    faults = 0
    for i in range(count):
        forecast = state_at(first, addresses[i]).predict(x)
        if abs(forecast) <= LIMIT:
            out[places[i]] = maximum(minimum(forecast, most), least)
        else:
            out[places[i]] = math.nan
            faults += 1
    return faults


@Kernel
def learn_all(
    first: LearnerState, addresses: Indices, count: int, x: Vector, outcome: float,
    importance: float,
) -> int:  # fmt: skip
    """Teach each learner, or none and give `REFUSED`."""
    if not _within_limit(x, first.size):
        return REFUSED
    for i in range(count):
        state_at(first, addresses[i]).learn(x, outcome, importance)
    return 0
