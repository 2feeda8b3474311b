"""Combining: the rules, the event-driven `Ensemble`, and the river estimators."""

from typing import TYPE_CHECKING, Any

from hedgerow.ensemble.classifier import Classifier as Classifier
from hedgerow.ensemble.combiner import Rule as Rule
from hedgerow.ensemble.forecast import Forecast as Forecast
from hedgerow.ensemble.forecast import Score as Score
from hedgerow.ensemble.live import Ensemble as Ensemble
from hedgerow.ensemble.regressor import Regressor as Regressor
from hedgerow.ensemble.rules import *  # noqa: F403

if TYPE_CHECKING:
    from hedgerow.ensemble.forecaster import Forecaster as Forecaster


def __getattr__(name: str) -> Any:
    if name != "Forecaster":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # Its base class brings in much of river, which takes a second.
    from hedgerow.ensemble.forecaster import Forecaster

    return Forecaster
