"""Seeded streams that are hard in known ways. Each is a table: `observed`, `e0`, `e1`, …"""

import numpy as np
import polars as pl

from hedgerow.core.lanes import Vector


def drifting(rows: int = 1000, experts: int = 5, seed: int = 0) -> pl.DataFrame:
    """Return experts whose biases wander slowly, so that the best mixture keeps moving."""
    random = np.random.default_rng(seed)
    signal = _signal(rows)
    periods = random.uniform(0.5, 2.0, (experts, 1)) * rows
    phases = random.uniform(0, 2 * np.pi, (experts, 1))
    biases = np.sin(2 * np.pi * np.arange(rows) / periods + phases)
    forecasts = signal + biases + random.normal(0, 0.5, (experts, rows))
    return _table(signal + random.normal(0, 0.2, rows), forecasts)


def switching(rows: int = 1000, experts: int = 5, seed: int = 0, switches: int = 3) -> pl.DataFrame:
    """Return experts of whom one is good at a time: `e0` first, then `e1`, at even intervals."""
    random = np.random.default_rng(seed)
    signal = _signal(rows)
    leader = np.arange(rows) * (switches + 1) // rows % experts
    noise = np.where(np.arange(experts)[:, None] == leader, 0.1, 1.5)
    forecasts = signal + noise * random.normal(size=(experts, rows))
    return _table(signal + random.normal(0, 0.1, rows), forecasts)


def adversarial(rows: int = 1000, experts: int = 2, seed: int = 0) -> pl.DataFrame:
    """Return a stream in [0, 1] on which the expert with the least loss so far is always wrong."""
    random = np.random.default_rng(seed)
    outcomes = random.integers(0, 2, rows).astype(np.float64)
    forecasts = np.tile(outcomes, (experts, 1))
    # Unequal first errors leave no ties; from then on the lead passes down the line.
    errors = np.zeros((experts, rows))
    errors[:, 0] = np.arange(experts) / experts
    errors[np.arange(rows - 1) % experts, np.arange(1, rows)] = 1.0
    return _table(outcomes, np.abs(forecasts - errors))


def _signal(rows: int) -> Vector:
    wave: Vector = np.sin(2 * np.pi * np.arange(rows) / 50)
    return 10 + 2 * wave


def _table(outcomes: Vector, forecasts: Vector) -> pl.DataFrame:
    return pl.DataFrame({"observed": outcomes, **{f"e{k}": it for k, it in enumerate(forecasts)}})
