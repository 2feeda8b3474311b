"""Where data comes from, and the order in which it becomes known."""

from hedgerow.streams.messages import Event, ForecastEvent, OutcomeEvent, events
from hedgerow.streams.sources import read
from hedgerow.streams.synthetic import adversarial, drifting, switching

__all__ = [
    "Event",
    "ForecastEvent",
    "OutcomeEvent",
    "adversarial",
    "drifting",
    "events",
    "read",
    "switching",
]
