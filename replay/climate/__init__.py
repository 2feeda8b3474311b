"""Climate studies: which models to trust, by how much that helps, and what they then project."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hedgerow.replay.climate.grids import fields as fields
    from hedgerow.replay.climate.studies import Study as Study
    from hedgerow.replay.climate.studies import study as study
    from hedgerow.replay.climate.summary import StudySummary as StudySummary

# Loaded on first use, since `hedgerow --help` imports this package too.
_HOMES = {"Study": "studies", "StudySummary": "summary", "fields": "grids", "study": "studies"}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
