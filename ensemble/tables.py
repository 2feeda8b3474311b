"""Plays whole columns of forecasts to an engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hedgerow.core.errors import HedgerowError
from hedgerow.core.lanes import Vector
from hedgerow.ensemble.engine import Engine
from hedgerow.ensemble.recipe import Recipe
from hedgerow.streams.cells import place
from hedgerow.streams.loop import Carry
from hedgerow.streams.playback import play, play_here
from hedgerow.streams.schedule import Schedule


@dataclass(frozen=True)
class Played:
    """A value for each row, in the table's order; NaN where there is none."""

    prediction: Vector
    loss: Vector
    regret: Vector
    offset: Vector | None
    std: Vector | None
    lower: Vector | None
    upper: Vector | None
    weights: Vector | None
    """Rows by experts, with padding."""
    deviations: Vector | None
    totals: Vector
    """Series by (regret, loss, rounds awake, last weight) by experts, with padding."""

    @classmethod
    def room(cls, recipe: Recipe, rows: int, series: int, size: int, weights: bool) -> "Played":
        """Allocate the outputs that a recipe has."""
        rule, banded = recipe.rule, recipe.coverage is not None
        return cls(
            prediction=np.empty(rows),
            loss=np.empty(rows),
            regret=np.empty(rows),
            offset=np.empty(rows) if recipe.has_offset else None,
            std=np.empty(rows) if rule.has_distribution else None,
            lower=np.empty(rows) if banded else None,
            upper=np.empty(rows) if banded else None,
            weights=np.empty((rows, size)) if weights else None,
            deviations=np.empty((rows, size)) if weights and rule.has_distribution else None,
            totals=np.empty((series, 4, size)),
        )

    @property
    def outputs(self) -> list[Vector | None]:
        """The arrays, in the order that an engine knows them by."""
        return list(vars(self).values())

    @property
    def total_regret(self) -> float:
        """The sum over the series of the regret against each one's best expert."""
        return total_regret(self.totals)


def total_regret(totals: Vector) -> float:
    """Add up each series' regret, given `Played.totals`."""
    return float(totals[:, 0].max(axis=1).sum())


def play_columns(
    recipe: Recipe,
    engine: Engine,
    columns: Sequence[Vector],
    outcomes: Vector,
    schedule: Schedule,
    importance: Vector | None = None,
    weights: bool = False,
    carry: Carry | None = None,
) -> Played:
    """Combine a column for each of the engine's experts. It is left as the last series ends."""
    played = Played.room(recipe, len(outcomes), len(schedule.starts) - 1, engine.size, weights)
    if carry is None:
        play(engine, columns, outcomes, schedule, played.outputs, importance)
    else:
        play_here(engine, columns, outcomes, schedule, played.outputs, importance, carry)
    return played


def refuse_unusable(recipe: Recipe, columns: Mapping[str, Vector]) -> None:
    """Raise for the first forecast that an engine would not accept."""
    for name, column in columns.items():
        faults = np.flatnonzero((column < recipe.least) | (column > recipe.most))
        for row in faults[:1].tolist():
            raise HedgerowError(
                f"{place(name, row)}: the forecast is {column[row]:g}; forecasts must be "
                f"{recipe.forecasts}. Empty the cell if there is none, or leave the column out "
                "with `ignore` (--ignore)."
            ) from None
