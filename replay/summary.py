"""The figures that say whether combining helped."""

import math
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict

from hedgerow.core.lanes import Vector
from hedgerow.ensemble.recipe import Recipe
from hedgerow.ensemble.tables import Played
from hedgerow.replay.job import Job
from hedgerow.replay.oracles import Oracle


class Figures(BaseModel):
    """Numbers that can be dumped as JSON, where NaN becomes null."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Accuracy(Figures):
    """How a forecaster did over the rows that were scored and that it forecast."""

    rows: int
    mean_loss: float
    rmse: float
    wis: float | None
    """For quantiles, the weighted interval score: twice the mean pinball loss."""


class Intervals(Figures):
    """How the intervals did, over the rows that have one and an outcome."""

    wanted: float
    rows: int
    coverage: float
    width: float
    interval_score: float
    """The width, plus 2 / (1 - wanted) times the distance by which the outcome fell outside."""


class Hindsight(Figures):
    """An oracle's figures."""

    description: str
    mean_loss: float
    regret: float


class Summary(Figures):
    """A replay in figures. `str` gives the readable report, and `model_dump` a dict."""

    rule: str
    loss: str
    target: str
    rows: int
    scored: int
    no_outcome: int
    no_forecast: int
    """Rows that have an outcome, but in which every expert slept."""
    mean_loss: float
    rmse: float
    wis: float | None
    regret: float
    """With many series, the sum of each one's regret against its own best expert."""
    best_expert: str | None
    """The expert against which regret, summed over all series, is largest."""
    best: Accuracy | None
    ensemble_on_best_rows: Accuracy | None
    plain_mean: Accuracy
    intervals: Intervals | None
    calibration: dict[float, float]
    """For quantiles: by level, the share of outcomes at or below the forecast."""
    oracles: dict[str, Hindsight]
    weights: dict[str, float]
    """In the last forecast, averaged over the series; largest first."""
    experts: list[str]
    features: list[str]
    unused_columns: list[str]
    failures: dict[str, str]
    series: list[dict[str, Any]]
    """With `by`: each series' keys, rows scored, mean loss, RMSE, regret and best expert."""

    def __str__(self) -> str:
        from hedgerow.replay.wording import describe

        return describe(self)

    __repr__ = __str__


def accuracy(forecasts: Vector, job: Job, recipe: Recipe) -> Accuracy:
    """Score the rows that have both a forecast and an outcome."""
    errors = forecasts - job.outcomes
    both = ~np.isnan(errors)
    if not both.any():
        return Accuracy(rows=0, mean_loss=math.nan, rmse=math.nan, wis=None)
    mean_loss = job.losses(forecasts, recipe.loss)[both].mean()
    return Accuracy(
        rows=both.sum(),
        mean_loss=mean_loss,
        rmse=math.sqrt(np.mean(errors[both] ** 2)) if job.levels is None else math.nan,
        wis=None if job.levels is None else 2 * mean_loss,
    )


def loss_name(job: Job, recipe: Recipe) -> str:
    """Spell the loss. Quantiles have the pinball loss of each level."""
    return str(recipe.loss) if job.levels is None else "pinball"


def _intervals(job: Job, recipe: Recipe, played: Played) -> Intervals | None:
    if recipe.coverage is None or played.lower is None or played.upper is None:
        return None
    scored = ~np.isnan(played.lower + job.outcomes)
    y, lower, upper = job.outcomes[scored], played.lower[scored], played.upper[scored]
    outside, rows = np.maximum(lower - y, y - upper).clip(0), len(y) or math.nan
    return Intervals(
        wanted=recipe.coverage,
        rows=len(y),
        coverage=np.count_nonzero(outside == 0) / rows,
        width=(upper - lower).sum() / rows,
        interval_score=(upper - lower + 2 / (1 - recipe.coverage) * outside).sum() / rows,
    )


def _calibration(job: Job, played: Played) -> dict[float, float]:
    if job.levels is None:
        return {}
    rows = pl.DataFrame({"level": job.levels, "below": job.outcomes <= played.prediction})
    shares = rows.filter(~np.isnan(played.loss)).group_by("level").mean().sort("level")
    return dict(shares.iter_rows())


def summarise(job: Job, recipe: Recipe, played: Played, oracles: list[Oracle]) -> Summary:
    """Gather a replay's figures."""
    names, outcomes = list(job.forecasts), job.outcomes
    regrets, _, awake, last_weights = played.totals[:, :, : len(names)].transpose(1, 0, 2)
    ensemble = accuracy(played.prediction, job, recipe)
    best_expert = best = on_best_rows = None
    if ensemble.rows:
        best_expert = names[np.where(awake.sum(axis=0), regrets.sum(axis=0), -math.inf).argmax()]
        theirs = job.forecasts[best_expert]
        best = accuracy(theirs, job, recipe)
        ours = np.where(np.isnan(theirs), math.nan, played.prediction)
        on_best_rows = accuracy(ours, job, recipe)
    plain = job.by_expert(list(job.forecasts.values())).mean_horizontal().to_numpy()
    weights = zip(names, last_weights.mean(axis=0).tolist(), strict=True)
    no_outcome = int(np.isnan(outcomes).sum())
    return Summary(
        rule=str(recipe.rule),
        loss=loss_name(job, recipe),
        target=job.roles.target,
        rows=len(outcomes),
        scored=ensemble.rows,
        no_outcome=no_outcome,
        no_forecast=len(outcomes) - no_outcome - ensemble.rows,
        mean_loss=ensemble.mean_loss,
        rmse=ensemble.rmse,
        wis=ensemble.wis,
        intervals=_intervals(job, recipe, played),
        calibration=_calibration(job, played),
        regret=played.total_regret,
        best_expert=best_expert,
        best=best,
        ensemble_on_best_rows=on_best_rows,
        plain_mean=accuracy(plain.clip(recipe.low, recipe.high), job, recipe),
        oracles={
            it.kind: Hindsight(**{name: getattr(it, name) for name in Hindsight.model_fields})
            for it in oracles
        },
        weights=dict(sorted(weights, key=lambda item: -abs(item[1]))),
        experts=job.names,
        features=job.roles.features,
        unused_columns=job.roles.unused,
        failures={
            name: f"{it.count:,} times; first, {it.reason}" for name, it in job.failures.items()
        },
        series=_series(job, played, regrets, awake).to_dicts() if job.roles.by else [],
    )


def _series(job: Job, played: Played, regrets: Vector, awake: Vector) -> pl.DataFrame:
    def total(values: Vector) -> Vector:
        ordered = values if job.schedule.order is None else values[job.schedule.order]
        return np.add.reduceat(np.nan_to_num(ordered), job.schedule.starts[:-1])

    scored = total(np.where(np.isnan(played.loss), 0.0, 1.0))
    per_row = 1 / np.where(scored, scored, math.nan)
    best = pl.Series(list(job.forecasts)).gather(np.where(awake, regrets, -math.inf).argmax(axis=1))
    return pl.DataFrame(
        {
            "key": job.keys().to_struct(),
            "scored": scored.astype(int),
            "mean_loss": total(played.loss) * per_row,
            **(
                {"rmse": np.sqrt(total((played.prediction - job.outcomes) ** 2) * per_row)}
                if job.levels is None
                else {"wis": 2 * total(played.loss) * per_row}
            ),
            "regret": regrets.max(axis=1),
            "best_expert": best.set(pl.Series(scored == 0), None),
        }
    )
