"""Plays whole columns of forecasts to an engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hedgerow.core.errors import HedgerowError
from hedgerow.core.lanes import Vector
from hedgerow.ensemble.engine import Engine
from hedgerow.ensemble.recipe import Recipe
from hedgerow.streams.cells import place
from hedgerow.streams.playback import play
from hedgerow.streams.schedule import Schedule


@dataclass(frozen=True)
class Played:
    """A value for each row, in the table's order; NaN where there is none."""

    prediction: Vector
    loss: Vector
    regret: Vector
    offset: Vector | None
    std: Vector | None
    weights: Vector | None
    """Rows by experts, with padding."""
    totals: Vector
    """Series by (regret, loss, rounds awake, last weight) by experts, with padding."""

    @property
    def total_regret(self) -> float:
        """The sum over the series of the regret against each one's best expert."""
        return float(self.totals[:, 0].max(axis=1).sum())


def play_columns(
    recipe: Recipe,
    engine: Engine,
    columns: Sequence[Vector],
    outcomes: Vector,
    schedule: Schedule,
    importance: Vector | None = None,
    weights: bool = False,
) -> Played:
    """Combine a column for each of the engine's experts. It is left as the last series ends."""
    rows = len(outcomes)
    played = Played(
        prediction=np.empty(rows),
        loss=np.empty(rows),
        regret=np.empty(rows),
        offset=None if recipe.rule.convex and recipe.bounds is None else np.empty(rows),
        std=np.empty(rows) if recipe.rule.has_distribution else None,
        weights=np.empty((rows, engine.size)) if weights else None,
        totals=np.empty((len(schedule.starts) - 1, 4, engine.size)),
    )
    play(engine, columns, outcomes, schedule, list(vars(played).values()), importance)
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
