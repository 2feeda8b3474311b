"""Speed and memory of a gridded ensemble, beside one long series with as many models."""

import tracemalloc

import numpy as np
import xarray as xr
from timing import best_time, forecasts

from hedgerow import replay

MODELS, MONTHS, LATITUDES, LONGITUDES = 30, 480, 72, 144
SERIES_ROWS = 1_000_000


def grids(dtype):
    """Return models of uneven noise, in kelvin, and the observations that they follow."""
    random = np.random.default_rng(0)
    truth = 280 + random.standard_normal((MONTHS, LATITUDES, LONGITUDES), dtype=dtype)
    runs = np.empty((MODELS, *truth.shape), dtype)
    for run in runs:
        run[:] = truth + random.uniform(0.3, 1) * random.standard_normal(truth.shape, dtype=dtype)
    axes = {
        "time": xr.date_range("1961-01-01", periods=MONTHS, freq="MS"),
        "lat": np.linspace(-88.75, 88.75, LATITUDES),
        "lon": np.arange(LONGITUDES) * 2.5,
    }
    names = {"model": [f"model {k}" for k in range(MODELS)]}
    return xr.DataArray(runs, names | axes), xr.DataArray(truth, axes)


def main():
    table = forecasts(SERIES_ROWS, MODELS)
    series = SERIES_ROWS / best_time(lambda: replay.run(table, "y", rule="mlpol").steps)
    print(f"one series      {series / 1e6:5.1f} M steps/s")
    for dtype in (np.float32, np.float64):
        models, observed = grids(dtype)

        def work(models=models, observed=observed):
            return replay.climate.fields(models, observed, rule="mlpol")

        rate = observed.size / best_time(work)
        tracemalloc.start()
        work()
        peak, given = tracemalloc.get_traced_memory()[1], models.nbytes + observed.nbytes
        tracemalloc.stop()
        print(
            f"{dtype.__name__} field   {rate / 1e6:5.1f} M steps/s ({rate / series:.2f} times), "
            f"peak memory {(given + peak) / given:.2f} times the input's {given / 1e6:,.0f} MB"
        )


if __name__ == "__main__":
    main()
