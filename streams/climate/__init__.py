"""Climate model output and observations: their files, their calendars, and one baseline for all."""

from hedgerow.streams.climate.lineup import Lineup, line_up
from hedgerow.streams.climate.runs import Selection

__all__ = ["Lineup", "Selection", "line_up"]
