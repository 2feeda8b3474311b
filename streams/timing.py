"""From a table's `time`, `delay`, `known_at` and `by` to a schedule with no look-ahead."""

import math
import re
from collections.abc import Sequence
from datetime import timedelta
from typing import TypeAlias

import numpy as np
import polars as pl

from hedgerow.core.errors import HedgerowError
from hedgerow.core.lanes import Vector
from hedgerow.streams import dates
from hedgerow.streams.cells import TEXT, as_numbers, holds_numbers, place
from hedgerow.streams.schedule import Schedule, arrange, rises_strictly, with_arrivals

Delay: TypeAlias = int | float | str | timedelta

_DURATION = re.compile(r"(\d+(ns|us|ms|s|mo|m|h|d|w|q|y))+")


def plan(
    table: pl.DataFrame,
    outcomes: Vector,
    *,
    time: str | None = None,
    by: Sequence[str] = (),
    delay: Delay | None = None,
    known_at: str | None = None,
    row_order: bool = False,
    date_format: str | None = None,
    row_numbers: pl.Series | None = None,
) -> tuple[Schedule, Vector]:
    """Return the schedule, and the outcomes with NaN for those that never become known.

    `row_numbers` are those within each series, where `table` is only a chunk.
    """
    keys = [table[name] for name in by]
    lag = table[delay] if isinstance(delay, str) and delay in table.columns else _parsed(delay)
    if time is None:
        schedule = arrange(table.height, keys, None)
        if not row_order:
            _refuse_hidden_time(table, {*by, known_at}, schedule)
        if known_at is None and not isinstance(lag, pl.Series) and lag in (None, 0, 1):
            return schedule, outcomes
        issued = schedule.row_numbers() if row_numbers is None else row_numbers
    else:
        issued = _as_time(table[time], date_format, isinstance(lag, str | timedelta))
        if issued.has_nulls():
            raise HedgerowError(
                f"{place(time, issued.is_null().arg_true()[0])}: the time is missing. Every "
                "forecast needs one; fill it in or remove the row."
            )
        schedule = arrange(table.height, keys, _ticks(issued))
    if known_at is None and lag is None:
        return with_arrivals(schedule, _ticks(issued), None, outcomes), outcomes
    known = issued
    if known_at is not None:
        known = _as_time(table[known_at], date_format, issued.dtype.is_temporal())
    issued, known = _on_one_clock(issued, known if lag is None else _delayed(known, lag))
    if known.has_nulls():
        outcomes = np.where(known.is_null().to_numpy(), math.nan, outcomes)
    return with_arrivals(schedule, issued, known, outcomes), outcomes


def _parsed(delay: Delay | None) -> Delay | None:
    if isinstance(delay, str):
        if _DURATION.fullmatch(delay.strip()):
            return delay.strip()
        try:
            delay = float(delay)
        except ValueError:
            raise HedgerowError(
                f"delay={delay!r} is not a number, a column, or a duration such as '2d', '36h', "
                "'1w' or '1mo'."
            ) from None
    size = delay.total_seconds() if isinstance(delay, timedelta) else delay or 0
    if not 0 <= size < 2**62:
        raise HedgerowError(f"delay={delay!r}: a delay is finite, and zero or more.")
    return int(delay) if isinstance(delay, float) and delay.is_integer() else delay


def _as_time(column: pl.Series, date_format: str | None, wants_dates: bool) -> pl.Series:
    """Return Int64, Float64, Date, Datetime or Duration."""
    if column.dtype in (pl.Date, pl.Datetime, pl.Duration):
        return column
    if column.dtype == pl.Time:
        return column.cast(pl.Duration)
    if column.dtype.is_integer():
        compact = wants_dates and column.is_between(10_000_101, 99_991_231).all()
        return dates.as_dates(column, date_format) if compact else column.cast(pl.Int64)
    if column.dtype in TEXT:
        text = column.cast(pl.String)
        if date_format or wants_dates or not holds_numbers(text.head(100)):
            return dates.as_dates(text, date_format)
    numbers = pl.Series(column.name, as_numbers(column), nan_to_null=True)
    if numbers.is_infinite().any():
        row = numbers.is_infinite().arg_true()[0]
        raise HedgerowError(f"{place(column.name, row)}: a time must be finite, or empty.")
    return numbers


def _delayed(known: pl.Series, lag: Delay | pl.Series) -> pl.Series:
    is_duration = isinstance(lag, str | timedelta)
    if isinstance(lag, pl.Series):
        is_duration = lag.dtype == pl.Duration
        lag = lag if is_duration else _as_time(lag, None, False)
        negative = (lag.to_physical() < 0).arg_true()
        if len(negative) or lag.dtype in (pl.Date, pl.Datetime):
            raise HedgerowError(
                f"{place(lag.name, negative[0] if len(negative) else 0)}: a delay is a length of "
                "time, zero or more. For a column of times, use `known_at` (--known-at)."
            )
    if known.dtype.is_temporal() and not is_duration:
        raise HedgerowError(
            f"column {known.name!r} holds dates, so the delay needs a unit, as in '2d' or '36h'."
        )
    if is_duration and not known.dtype.is_temporal():
        raise HedgerowError(
            f"a delay with a unit needs dates, but the time ({known.name}) is a plain number. "
            "Give the delay as a number, or name a column of dates as `time` (--time)."
        )
    if known.dtype == pl.Date:
        known = known.cast(pl.Datetime("us"))
    try:
        return known.dt.offset_by(lag) if isinstance(lag, str) else known + lag
    except pl.exceptions.PolarsError as error:
        raise HedgerowError(f"cannot add the delay: {str(error).splitlines()[0]}") from None


def _on_one_clock(issued: pl.Series, known: pl.Series) -> tuple[pl.Series, pl.Series]:
    if not known.count():
        return _ticks(issued), pl.Series([None] * len(known), dtype=pl.Int64)
    kinds = [_kind_of_time(it) for it in (issued, known)]
    if kinds[0] != kinds[1]:
        raise HedgerowError(
            f"the time ({issued.name}) holds {kinds[0]} but {known.name!r} holds {kinds[1]}; "
            "`time` (--time) and `known_at` (--known-at) must be of one kind."
        )
    if issued.dtype.is_float() or known.dtype.is_float():
        # 0.1 + 0.2 must not fall after 0.3.
        known = known.cast(pl.Float64)
        return issued.cast(pl.Float64), known - known.abs() * 4e-16
    return _ticks(issued), _ticks(known)


def _kind_of_time(times: pl.Series) -> str:
    if times.dtype in (pl.Date, pl.Datetime):
        return "dates with a time zone" if getattr(times.dtype, "time_zone", None) else "dates"
    return "durations" if times.dtype == pl.Duration else "numbers"


def _ticks(times: pl.Series) -> pl.Series:
    if times.dtype == pl.Duration:
        return times.dt.total_nanoseconds()
    if not times.dtype.is_temporal():
        return times
    if getattr(times.dtype, "time_unit", None) != "ns":
        return times.dt.epoch("us")
    # Rounding up keeps the order. Times less than a microsecond apart may count as one.
    return -(-times.to_physical() // 1000)


def _refuse_hidden_time(table: pl.DataFrame, aside: set[str | None], schedule: Schedule) -> None:
    for name, dtype in zip(table.columns, table.dtypes, strict=True):
        options = [] if dtype.is_numeric() or name in aside else dates.readings(table[name])
        if options and not any(rises_strictly(it, schedule) for it in options):
            raise HedgerowError(
                f"column {name!r} holds dates that repeat or run backwards, so taking the rows in "
                "order could use outcomes too early. Name the column that says when each forecast "
                "was issued (`time`, --time) and any that tell series apart (`by`, --by), or "
                "confirm that each row follows the last one's outcome (`row_order`, --row-order)."
            )
