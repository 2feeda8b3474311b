"""Combining: the rules, the event-driven `Ensemble`, and the river estimators."""

from hedgerow.ensemble.combiner import Rule as Rule
from hedgerow.ensemble.forecast import Forecast as Forecast
from hedgerow.ensemble.forecast import Score as Score
from hedgerow.ensemble.live import Ensemble as Ensemble
from hedgerow.ensemble.rules import *  # noqa: F403
