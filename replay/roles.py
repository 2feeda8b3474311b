"""Decides what each column of a table is for, and refuses a guess that is plainly wrong."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from hedgerow.core.errors import HedgerowError, listing
from hedgerow.core.lanes import Vector
from hedgerow.experts.pool import Experts, by_name
from hedgerow.streams import dates
from hedgerow.streams.cells import holds_numbers
from hedgerow.streams.names import expand, find, folded
from hedgerow.streams.schedule import Schedule

NEVER_FORECASTS = frozenset({
    "year", "yr", "quarter", "month", "week", "weekday", "day", "hour", "date", "time", "timestamp",
    "step", "row", "index", "id", "horizon", "lead", "lat", "latitude", "lon", "longitude",
    "elevation", "altitude",
})  # fmt: skip
FEWEST_TO_COUNT = 5
MANY_SERIES = 3
GLANCE = 256
"""Steps looked at first. Nearly every column is cleared by these."""


@dataclass(frozen=True)
class Roles:
    """Columns by their exact names."""

    target: str
    time: str | None
    by: list[str]
    known_at: str | None
    delay: Any
    experts: dict[str, Any] | None
    """Columns and models by name. None asks for the default pool of learners."""
    features: list[str]
    guessed: bool
    """Whether the experts were picked by default."""
    unused: list[str]

    @property
    def kept(self) -> list[str]:
        """The columns that are copied to the results."""
        names = [self.time, *self.by, self.known_at, self.target]
        return list(dict.fromkeys(name for name in names if name is not None))


def as_list(names: str | Sequence[str] | None) -> list[str]:
    """Take one name, several or none."""
    return [names] if isinstance(names, str) else list(names or ())


def assign(
    table: pl.DataFrame,
    *,
    target: str,
    time: str | None,
    by: str | Sequence[str] | None,
    known_at: str | None,
    delay: Any,
    experts: Experts | None,
    features: str | Sequence[str] | None,
    ignore: str | Sequence[str] | None,
) -> Roles:
    """Match the user's names to columns, and pick by default what was not named."""
    columns = table.columns
    target = find(target, columns, "target")
    time = None if time is None else find(time, columns, "time")
    known_at = None if known_at is None else find(known_at, columns, "known_at")
    keys = expand(as_list(by), columns, "by")
    if target in (time, known_at, *keys):
        raise HedgerowError(f"{target!r} is the target, so it cannot also order or group the rows.")
    ignored = set(expand(as_list(ignore), columns, "ignore"))
    lag = delay if isinstance(delay, str) else None
    taken = {target, time, known_at, lag, *keys, *ignored}
    free = [name for name in columns if name not in taken]
    guessed = experts is None and features is None
    named = None
    if guessed:
        named = {name: name for name in free if holds_numbers(table[name])}
    elif experts is not None:
        named = _named_experts(experts, columns, free, ignored)
    if named is not None and not named:
        raise HedgerowError(
            f"no column is left to be an expert among {listing(columns, 12)}. Forecasts must be "
            "numbers; to learn from other columns, name them as `features` (--features)."
        )
    forecasts = [it for it in (named or {}).values() if isinstance(it, str)]
    has_models = named is None or len(forecasts) < len(named)
    if features is not None and not has_models:
        raise HedgerowError("`features` are for models, and `experts` names none.")
    if features is not None:
        inputs = [
            it for it in expand(as_list(features), columns, "features", free) if it not in ignored
        ]
    else:
        inputs = [it for it in free if has_models and not dates.readings(table[it])]
    if target in (*forecasts, *inputs):
        raise HedgerowError(
            f"{target!r} is the target; as an expert or a feature it would give each outcome away."
        )
    used = {*forecasts, *inputs}
    unused = [name for name in free if name not in used]
    return Roles(target, time, keys, known_at, delay, named, inputs, guessed, unused)


def _named_experts(
    experts: Experts, columns: list[str], free: list[str], ignored: set[str]
) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for name, expert in by_name(experts).items():
        if not isinstance(expert, str):
            named[name] = expert
        elif name == expert:
            named |= {
                it: it for it in expand([name], columns, "experts", free) if it not in ignored
            }
        else:
            named[name] = find(expert, columns, "experts")
    return named


def refuse_non_forecasts(columns: dict[str, Vector], outcomes: Vector, schedule: Schedule) -> None:
    """Raise if a column that was picked by default is plainly no forecast."""
    steps = np.arange(min(len(outcomes), GLANCE))
    rows, starts = schedule.rows(steps), schedule.starts
    within = ~np.isin(steps[1:], starts[: GLANCE + 1])
    moves = np.diff(np.array([column[rows] for column in columns.values()]))[:, within]
    whole = (moves % 1 == 0).all(axis=1) & ((moves >= 0).all(axis=1) | (moves <= 0).all(axis=1))
    still: Any = ~(np.abs(moves) > 0).any(axis=1)
    reasons = {}
    for (name, column), may_count, may_be_fixed in zip(columns.items(), whole, still, strict=True):
        if folded(name) in NEVER_FORECASTS or folded(name).endswith("_id"):
            reason = (
                None if _follows(column, outcomes) else "is named like an index or a coordinate"
            )
        else:
            reason = None
        if may_count and _counts(column, schedule) and not _follows(column, outcomes):
            reason = "is a counter"
        if may_be_fixed and _is_fixed(column, schedule):
            reason = "never changes within a series"
        if reason:
            reasons[name] = reason
    if reasons:
        found = "; ".join(f"{name!r} {reason}" for name, reason in list(reasons.items())[:8])
        raise HedgerowError(
            f"not every numeric column looks like a forecast: {found}. Give such a column a role "
            f"(`time`, `by`), leave it out with `ignore` (--ignore {','.join(reasons)!r}), or name "
            "the forecasts in `experts` (--experts)."
        )


def _moves(column: Vector, schedule: Schedule) -> Vector:
    ordered = column if schedule.order is None else column[schedule.order]
    return np.delete(np.diff(ordered), schedule.starts[1:-1] - 1)


def _counts(column: Vector, schedule: Schedule) -> bool:
    """Tell whether a column steps by a whole number, one way, and mostly by the same."""
    moves = _moves(column, schedule)
    moves = moves[moves != 0]
    if len(moves) + 1 < FEWEST_TO_COUNT or (moves % 1 != 0).any():
        return False
    return bool(
        abs(np.sign(moves).sum()) == len(moves) and np.mean(moves == np.median(moves)) > 0.5
    )


def _is_fixed(column: Vector, schedule: Schedule) -> bool:
    series = len(schedule.starts) - 1
    if series < MANY_SERIES:
        return False
    moves = _moves(column, schedule)
    values = column[~np.isnan(column)]
    return bool(
        np.sum(moves == 0) >= series and not (np.abs(moves) > 0).any() and np.ptp(values) > 0
    )


def _follows(column: Vector, outcomes: Vector) -> bool:
    """Tell whether a column is nearer the outcomes than their own mean is."""
    both = ~np.isnan(column - outcomes)
    return bool(both.any() and np.mean((column - outcomes)[both] ** 2) < np.var(outcomes[both]))
