"""What the benchmarks share: a stopwatch, synthetic tables, and the main peer."""

import time

import numpy as np
import polars as pl
from river import base, ensemble


def best_time(work, repeats=5):
    """Return the least of several timings of `work()`, in seconds, after one to warm up."""
    work()
    timings = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        timings.append(time.perf_counter() - start)
    return min(timings)


class PassThrough(base.Regressor):
    """A river model that repeats an outside forecast."""

    def __init__(self, key):
        self.key = key

    def learn_one(self, x, y):
        pass

    def predict_one(self, x):
        return x[self.key]


def forecasts(rows, experts, asleep=0.0, seed=0):
    """Return a table of `y` and of experts of uneven bias and noise, a share of them missing."""
    random = np.random.default_rng(seed)
    signal = random.normal(10, 2, rows)
    columns = {"y": signal + random.normal(0, 0.3, rows)}
    for k in range(experts):
        column = signal + random.normal(random.normal(0, 0.3), random.uniform(0.3, 1), rows)
        columns[f"e{k}"] = np.where(random.random(rows) < asleep, np.nan, column)
    return pl.DataFrame(columns)


def as_pairs(table):
    """Return a table of `forecasts` as (x, y)."""
    return list(zip(table.drop("y").to_dicts(), table["y"], strict=True))


def per_event(make, pairs):
    """Return the seconds that a new river estimator takes to predict and learn one row."""

    def work():
        model = make()
        for x, y in pairs:
            model.predict_one(x)
            model.learn_one(x, y)

    return best_time(work, 3) / len(pairs)


def ewa_per_row(experts):
    """Return the seconds that river's EWARegressor takes for a row of outside forecasts."""
    pairs = as_pairs(forecasts(max(200, 100_000 // experts), experts))
    return per_event(lambda: ensemble.EWARegressor(map(PassThrough, pairs[0][0])), pairs)
