"""Whether a difference in mean loss is more than noise, when losses are autocorrelated.

This is the test of Diebold and Mariano (1995). Its variance comes from the slowest cosine waves in
the differences (Lazarus, Lewis, Stock and Watson, 2018), which keeps its size better than
Newey-West's does. Rows that share a time, in any series, are one observation.
"""

import math
from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.core.lanes import Vector
from hedgerow.streams.schedule import Schedule

FEWEST_TIMES = 8
LEVEL = 0.05


class Difference(NamedTuple):
    """A mean difference for each row, with its 95% interval. NaN where there are too few times."""

    mean: float
    low: float
    high: float
    p_value: float


def paired_test(differences: Vector, schedule: Schedule) -> Difference:
    """Test whether the rows' differences, NaN where there is none, have a mean of zero."""
    from scipy import fft, special

    known = ~np.isnan(differences)
    mean = float(differences[known].mean()) if known.any() else math.nan
    times = schedule.row_numbers() if schedule.times is None else schedule.times
    table = pl.DataFrame({"time": times, "excess": differences - mean}).filter(known)
    excess = table.group_by("time").agg(pl.col("excess").sum()).sort("time")["excess"].to_numpy()
    count = len(excess)
    if count < FEWEST_TIMES:
        return Difference(mean, math.nan, math.nan, math.nan)
    if not excess.any():
        return Difference(mean, mean, mean, float(mean == 0))
    persistence = max(excess[1:] @ excess[:-1] / (excess @ excess), 0.0)
    independent = count * (1 - persistence) / (1 + persistence)
    waves = max(2, int(min(0.4 * count ** (2 / 3), independent / 5)))
    variance = np.mean(fft.dct(excess, norm="ortho")[1 : waves + 1] ** 2)
    error = math.sqrt(variance * count) / known.sum() or math.ulp(mean)
    margin = float(special.stdtrit(waves, 0.975) * error)
    p_value = float(2 * special.stdtr(waves, -abs(mean) / error))
    return Difference(mean, mean - margin, mean + margin, p_value)


def holm(p_values: list[float]) -> list[float]:
    """Adjust p-values for there being several (Holm, 1979)."""
    order = np.argsort(p_values)
    scaled = np.array(p_values)[order] * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1.0)
    return adjusted.tolist()


def verdict(difference: float, p_value: float) -> str:
    """Put a test of a difference in loss into words."""
    if p_value < LEVEL:
        return "better" if difference < 0 else "worse"
    return "within noise" if p_value >= LEVEL else "too few times to tell"
