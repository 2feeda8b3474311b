"""Whole-table runs, their results, and the command line."""

from typing import TYPE_CHECKING

from hedgerow.core.lazy import loader
from hedgerow.replay import climate as climate

if TYPE_CHECKING:
    from hedgerow.replay import plots as plots
    from hedgerow.replay import report as report
    from hedgerow.replay.comparison import Comparison as Comparison
    from hedgerow.replay.comparison import compare as compare
    from hedgerow.replay.oracles import Oracle as Oracle
    from hedgerow.replay.relay import NotStreamableError as NotStreamableError
    from hedgerow.replay.result import Result as Result
    from hedgerow.replay.running import run as run
    from hedgerow.replay.streaming import stream as stream
    from hedgerow.replay.summary import Summary as Summary

_HOMES = {
    "Comparison": "comparison",
    "compare": "comparison",
    "NotStreamableError": "relay",
    "Oracle": "oracles",
    "Result": "result",
    "Summary": "summary",
    "run": "running",
    "stream": "streaming",
}
__all__ = list(_HOMES)
__getattr__ = loader(__name__, {**_HOMES, "plots": "plots", "report": "report"})


def __dir__() -> list[str]:
    return [*__all__, "climate", "plots", "report"]
