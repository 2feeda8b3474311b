"""Whole-table runs, their results, and the command line."""

import importlib
from typing import TYPE_CHECKING, Any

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

# Loaded on first use, since `hedgerow --help` imports this package too.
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


def __getattr__(name: str) -> Any:
    if name in ("plots", "report"):
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "climate", "plots", "report"]
