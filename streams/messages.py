"""The two things that happen in a stream, validated where they enter."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, StrictFloat, StrictInt, StrictStr

from hedgerow.core.errors import HedgerowError


class _Event(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    id: StrictStr | StrictInt


class ForecastEvent(_Event):
    """A request for a forecast. `x` holds outside forecasts and features; None is missing."""

    type: Literal["forecast"] = "forecast"
    x: dict[str, StrictFloat | bool | StrictStr | None]


class OutcomeEvent(_Event):
    """What came of the forecast with the same id; None if that will never be known."""

    type: Literal["outcome"] = "outcome"
    y: StrictFloat | bool | None


Event: TypeAlias = Annotated[ForecastEvent | OutcomeEvent, Field(discriminator="type")]


def events(pairs: Iterable[tuple[Mapping[str, Any], Any]], delay: int = 1) -> Iterator[Event]:
    """Turn (x, y) pairs into events, numbered from 0, each outcome `delay` forecasts late.

    >>> [(it.type, it.id) for it in events([({"a": 1}, 2), ({"a": 3}, 4)], delay=2)]
    [('forecast', 0), ('forecast', 1), ('outcome', 0), ('outcome', 1)]
    """
    if delay < 0:
        raise HedgerowError(f"delay={delay} would use outcomes early; it must be 0 or more.")
    waiting: deque[OutcomeEvent] = deque()
    for step, (x, y) in enumerate(pairs):
        yield ForecastEvent(id=step, x={name: _or_none(value) for name, value in x.items()})
        waiting.append(OutcomeEvent(id=step, y=_or_none(y)))
        if len(waiting) >= delay:
            yield waiting.popleft()
    yield from waiting


def _or_none(value: Any) -> Any:
    return None if isinstance(value, float) and math.isnan(value) else value
