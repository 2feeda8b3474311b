"""The event-driven ensemble: forecast now, and hear the outcome whenever it comes."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from hedgerow.core.errors import HedgerowError
from hedgerow.core.losses import Loss
from hedgerow.ensemble.combiner import Rule
from hedgerow.ensemble.committee import Committee, Tracked
from hedgerow.ensemble.forecast import Forecast, Score
from hedgerow.ensemble.recipe import Bounds, Recipe
from hedgerow.experts.pool import Experts
from hedgerow.streams.batches import one_outcome, one_weight
from hedgerow.streams.messages import Event, ForecastEvent


class Ensemble(Tracked):
    """Combines experts' forecasts. Each is scored as it was issued, however late its outcome.

    Args:
        experts: A list, or a dict by name. A string is a key of x that holds an outside forecast;
            anything else is a model, which learns in place. By default every key of x is an
            outside forecaster.
        rule: How to weigh them.
        loss: What a forecast costs.
        features: The keys of x that models see; by default all. Given without `experts`, they
            bring the default pool of learners.
        bounds: (low, high) for the combined forecast.

    >>> ensemble = Ensemble(rule="mlpol")
    >>> ensemble.forecast({"gfs": 11.0, "ecmwf": 12.0}, id="monday").value
    11.5
    >>> ensemble.observe("monday", 12.5).loss
    1.0
    >>> ensemble.weights
    {'ecmwf': 1.0, 'gfs': 0.0}
    """

    def __init__(
        self,
        experts: Experts | None = None,
        rule: Rule | str | None = None,
        loss: Loss | str = "squared",
        *,
        features: Sequence[Hashable] | None = None,
        bounds: Bounds | None = None,
    ) -> None:
        self._committee = Committee(Recipe(rule, loss, bounds), experts, features)
        self._pending: dict[Hashable, tuple[Forecast, bytes, int, Any]] = {}
        self._next_id = 0

    @property
    def pending(self) -> list[Hashable]:
        """The ids of the forecasts that await their outcomes, oldest first."""
        return list(self._pending)

    def forecast(self, x: Mapping[Any, Any], id: Hashable | None = None) -> Forecast:
        """Issue a forecast. An expert whose value is None, NaN or absent sleeps.

        With no `id`, forecasts are numbered from 0.
        """
        committee, pending, number = self._committee, self._pending, self._next_id
        if id is None:
            while number in pending:
                number += 1
            id, number = number, number + 1
        elif id in pending:
            raise HedgerowError(
                f"id {id!r} already has a forecast that awaits its outcome. Give each forecast "
                "its own id, or withdraw that one with observe(id, None). Nothing was updated."
            )
        forecast = Forecast(id, committee.forecast(x, True, id), committee)
        features = dict(x) if committee.has_models else None
        pending[id] = forecast, bytes(committee.wiring.ticket), committee.engine.size, features
        self._next_id = number
        return forecast

    def peek(self, x: Mapping[Any, Any]) -> float | None:
        """Return the value that `forecast` would, issuing nothing and enrolling no one."""
        value = self._committee.forecast(x, False)
        return None if math.isnan(value) else value

    def observe(self, id: Hashable, y: float | None, w: float = 1.0) -> Score:
        """Score the forecast with this id, and learn from it with weight `w`.

        A `y` of None or NaN lets the forecast go and teaches nothing.
        """
        committee = self._committee
        if id not in self._pending:
            raise HedgerowError(
                f"no forecast with id {id!r} awaits an outcome: it was never issued, or has had "
                "its outcome. `pending` lists those that wait. Nothing was updated."
            )
        outcome, importance = one_outcome(y, committee.recipe.loss, id), one_weight(w)
        forecast, ticket, size, x = self._pending[id]
        if math.isnan(outcome):
            del self._pending[id]
            return Score(forecast, None, None)
        if size == committee.engine.size:
            committee.wiring.ticket[:] = ticket
        else:
            committee.engine.restore_ticket(ticket, size)
        loss = committee.observe(x, outcome, importance)
        del self._pending[id]
        return Score(forecast, outcome, None if math.isnan(loss) else loss)

    def handle(self, event: Event) -> Forecast | Score:
        """Do what an event asks."""
        if isinstance(event, ForecastEvent):
            return self.forecast(event.x, event.id)
        return self.observe(event.id, event.y)
