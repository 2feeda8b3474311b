"""Combines quantile forecasts: an engine for each level, on that level's pinball loss.

The mean pinball loss over the levels is half the weighted interval score, and nears half the CRPS
(Berrisch and Ziel, 2023). Levels learn little alone, so they share strength: besides its own
weights, each is offered its neighbours', smoothed, and those of all levels, pooled. Under `Auto`
there are two more offers: weights by `Skill`, and the same with the quantiles spread wider, since
an average of quantiles tends to be too narrow. One MLewa weighs the offers by their loss over all
levels. The result is then sorted, which never raises that loss.
"""

import math
from collections.abc import Hashable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from hedgerow.core.errors import HedgerowError
from hedgerow.core.lanes import Indices, Vector, add_up, lanes, maximum, present, where
from hedgerow.core.losses import Pinball, PinballState
from hedgerow.core.memory import after
from hedgerow.core.state import State, part, parts, scalar, vector
from hedgerow.core.vectors import all_within, copy
from hedgerow.ensemble.combiner import TIE, Panel, Rule
from hedgerow.ensemble.engine import Engine, shown_cells
from hedgerow.ensemble.recipe import Bounds, Recipe
from hedgerow.ensemble.rules import Auto
from hedgerow.ensemble.rules.mlewa import MLewaState
from hedgerow.ensemble.skill import Skill
from hedgerow.streams.loop import Player

OWN, SMOOTHED, POOLED, SKILLED, WIDENED, OFFERS = range(6)
WIDENING = 0.5
MOST_LEVELS = 1_000
REACH = 0.1
"""The distance between levels over which smoothing fades by a factor of e."""


class Row(State):
    """The experts' forecasts at one level. It keeps nothing else, so rows lie back to back."""

    forecasts = vector(math.nan, kept=True)


class Level(State):
    engine = part(Engine)
    smoothed = vector()
    offers = vector(math.nan, kept=True, length=OFFERS)
    mixed = scalar(kept=True)
    fade = scalar()
    """How much of the level below carries over in smoothing."""

    def average(self, weights: Vector) -> tuple[float, float]:
        """Return the awake experts' average, and one over the weight that they have."""
        total = mixed = 0.0
        for k in lanes(self.size):
            forecast = self.engine.panel.forecasts[k]
            total += where(present(forecast), weights[k], 0.0)
            mixed += weights[k] * where(present(forecast), forecast, 0.0)
        share = 1.0 / add_up(total)
        return add_up(mixed) * share, share


class Fan(Player):
    """One series' state, for levels in rising order. Make one with `FanRecipe.engine`."""

    rows = parts(Row, 1)
    levels = parts(Level, 1)
    offered = part(Panel, size=OFFERS)
    judge = part(MLewaState, size=OFFERS)
    pooled = vector()
    count = scalar()
    shares = scalar()
    skill = part(Skill)
    uses_skill = scalar()
    middle = scalar()
    """The place of the level nearest the median."""
    scale = scalar(kept=True)
    """How much a round's regrets are divided by, so that the largest rounds do not rule."""
    usual_loss = scalar()

    def seat(self, prior: Vector) -> None:
        for level in self.levels:
            level.engine.seat(prior)

    def _indices_are_sound(self) -> bool:
        return self.count == len(self.levels) and 0 <= self.middle < self.count

    def usual(self) -> float:
        return self.levels[0].engine.usual()

    def inputs(self) -> Vector:
        return self.rows[0].forecasts

    def accepts(self) -> bool:
        engine = self.levels[0].engine
        return all_within(self.inputs(), int(self.count) * self.size, engine.least, engine.most)

    def forecast(self) -> None:
        """Set each engine's prediction and weights."""
        self.deal()
        for q in range(int(self.count)):
            self.levels[q].engine.forecast()
        self.reconcile()

    def deal(self) -> None:
        """Give each engine its row. In a loop of its own, this lets more levels overlap."""
        for q in range(int(self.count)):
            copy(self.rows[q].forecasts, self.levels[q].engine.panel.forecasts, self.size)

    def reconcile(self) -> None:
        """Share strength between the levels, and put them in order."""
        if self.shares:
            self.smooth()
            self.judge.forecast(self.offered)
            centre = self.levels[int(self.middle)].average(self.skill.weights)[0]
            width = 0.0
            for q in range(int(self.count)):
                self.share(self.levels[q], centre)
                width += maximum(abs(self.levels[q].mixed - centre), 0.0)
            self.scale = width + self.usual_loss
        self.uncross()

    def smooth(self) -> None:
        """Pass the weights up the levels and back down, fading as they go. Also pool them."""
        count, first = int(self.count), self.levels[0]
        for k in lanes(self.size):
            self.pooled[k] = first.smoothed[k] = first.engine.rule.weights[k]
        for q in range(1, count):
            level, below, fade = self.levels[q], self.levels[q - 1].smoothed, self.levels[q].fade
            for k in lanes(self.size):
                weight = level.engine.rule.weights[k]
                level.smoothed[k] = fade * below[k] + weight
                self.pooled[k] += weight
        for q in range(count - 1, 0, -1):
            level, below, fade = self.levels[q], self.levels[q - 1].smoothed, self.levels[q].fade
            for k in lanes(self.size):
                # A share fade² of what went up would come down again.
                below[k] = (1.0 - fade * fade) * below[k] + fade * level.smoothed[k]

    def share(self, level: Level, centre: float) -> None:
        """Replace a level's weights and prediction by the judge's mixture of the offers."""
        engine, trust, offers = level.engine, self.judge.weights, level.offers
        panel, weights = engine.panel, engine.rule.weights
        own = engine.rule.prediction
        near, per_near = level.average(level.smoothed)
        pooled, per_pooled = level.average(self.pooled)
        near += engine.offset() if self.uses_skill else 0.0
        offers[OWN], offers[SMOOTHED], offers[POOLED] = own, near, pooled
        mixed = trust[OWN] * own + trust[SMOOTHED] * near + trust[POOLED] * pooled
        per_skilled = 0.0
        if self.uses_skill:
            offers[SKILLED], per_skilled = level.average(self.skill.weights)
            spread = where(present(centre), offers[SKILLED] - centre, 0.0)
            offers[WIDENED] = offers[SKILLED] + WIDENING * spread
            mixed += trust[SKILLED] * offers[SKILLED] + trust[WIDENED] * offers[WIDENED]
            per_skilled *= trust[SKILLED] + trust[WIDENED]
        if not abs(mixed) < math.inf:  # all asleep, or signed weights that cancel
            level.mixed = math.nan
            return
        level.mixed, engine.prediction = mixed, panel.clip(mixed)
        per_own = trust[OWN]
        per_near, per_pooled = trust[SMOOTHED] * per_near, trust[POOLED] * per_pooled
        for k in lanes(self.size):
            weight = per_own * weights[k] + per_near * level.smoothed[k]
            weight += per_pooled * self.pooled[k] + per_skilled * self.skill.weights[k]
            weights[k] = where(present(panel.forecasts[k]), weight, 0.0)

    def uncross(self) -> None:
        """Sort the predictions by insertion, as they are nearly in order. Gaps stay put."""
        for q in range(1, int(self.count)):
            upper = self.levels[q].engine
            for below in range(q - 1, -1, -1):
                lower = self.levels[below].engine
                if lower.prediction > upper.prediction:
                    lower.prediction, upper.prediction = upper.prediction, lower.prediction
                    upper = lower
                elif present(lower.prediction):
                    break

    def step(self, outputs: Indices, row: int, outcome: float) -> None:
        self.forecast()
        count = int(self.count)
        for q in range(count):
            self.levels[q].engine.report(outputs, row * count + q, outcome)

    def learn(self, outcome: float, importance: float) -> None:
        judge, count, suffered = self.judge, 0.0, 0.0
        for k in lanes(OFFERS):
            judge.instant[k] = 0.0
        for q in range(int(self.count)):
            level = self.levels[q]
            engine, mixed = level.engine, level.mixed
            engine.learn(outcome, importance)
            if self.shares and present(mixed):
                count += 1.0
                suffered += engine.loss.value(mixed, outcome)
                at = where(abs(mixed - outcome) > TIE * abs(mixed), mixed, outcome)
                slope = engine.loss.slope(at, outcome)
                for k in lanes(OFFERS):
                    gap = mixed - level.offers[k]
                    judge.instant[k] += where(abs(gap) > TIE * abs(mixed), slope * gap, 0.0)
                if self.uses_skill:
                    self.skill.add(engine.panel, engine.loss, outcome)
        if count and self.uses_skill:
            self.skill.settle(count, importance)
        if count and importance:
            self.usual_loss += 0.05 * (suffered - self.usual_loss)
            for k in lanes(OFFERS):
                judge.instant[k] *= importance / self.scale if self.scale > 0.0 else 0.0
            judge.absorb(self.offered)

    def issue(self, shown: Vector) -> float:
        """Forecast as `Engine.issue` does, a level after another."""
        self.forecast()
        for q in range(int(self.count)):
            self.levels[q].engine.show(after(shown, q * shown_cells(self.size)))
        return 0.0

    def score(self, outcome: float) -> float:
        """Record each level's loss, and return their mean."""
        total = count = 0.0
        for q in range(int(self.count)):
            loss = self.levels[q].engine.score(outcome)
            total, count = total + maximum(loss, 0.0), count + present(loss)
        return total / count

    def finish(self, outputs: Indices, series: int) -> None:
        count = int(self.count)
        for q in range(count):
            self.levels[q].engine.finish(outputs, series * count + q)


F = TypeVar("F", bound=Fan)


class FanRecipe(Recipe):
    """A rule, levels and bounds that have been checked together."""

    def __init__(
        self, rule: Rule | str | None, levels: Sequence[float], bounds: Bounds | None
    ) -> None:
        super().__init__(rule, Pinball(), bounds)
        try:
            self.levels = np.sort(np.array(levels, dtype=np.float64).ravel())
        except (TypeError, ValueError):
            raise HedgerowError(f"quantiles={levels!r}: give numbers between 0 and 1.") from None
        inside = 0 < len(self.levels) <= MOST_LEVELS and self.levels[0] > 0 and self.levels[-1] < 1
        if not inside or not np.diff(self.levels).all():
            raise HedgerowError(
                f"the quantile levels are {self.levels[:8].tolist()}; there must be 1 to "
                f"{MOST_LEVELS:,} of them, all different, and each between 0 and 1."
            )
        if self.rule.has_distribution:
            raise HedgerowError(
                f"rule {self.rule.name!r} weighs by likelihood, which a quantile does not have. "
                "Choose a rule that learns from the loss, such as 'auto' or 'boa'."
            )
        self.has_offset = True

    def under(self, rule: Rule | str) -> "FanRecipe":
        return FanRecipe(rule, self.levels.tolist(), self.bounds)

    def arguments(self) -> dict[str, Any]:
        return {"rule": self.rule, "quantiles": self.levels.tolist(), "bounds": self.bounds}

    def engine(self, names: Sequence[Hashable]) -> Any:
        """Return a new state with these experts enrolled."""
        return self.fan(Fan, self.kind, names, self.levels)

    def fan(
        self, kind: type[F], engine: type[Engine], names: Sequence[Hashable], taus: Vector
    ) -> F:
        """Return a new state of some kind, with an `engine` for each of `taus`."""
        count, level_kind = len(taus), Level.of(engine=engine)
        fan = kind.of(rows=(Row, count, None), levels=(level_kind, count, None)).create(len(names))
        fan.count, fan.middle = count, int(np.abs(taus - 0.5).argmin())
        fan.shares, fan.uses_skill = self.rule.learns, isinstance(self.rule, Auto)
        offers = OFFERS if fan.uses_skill else SKILLED
        fan.offered.seat(np.ones(offers))
        fan.offered.forecasts[:offers] = 0.0
        fan.judge.forgetting = 0.999
        model = level_kind.create(len(names))
        self.start(model.engine)
        model.engine.seat(self.prior(names))
        loss = cast(PinballState, model.engine.loss)
        fades = np.exp(-np.diff(taus, prepend=0.0) / REACH)
        for level, tau, fade in zip(fan.levels, taus, fades, strict=True):
            loss.tau, model.fade = tau, fade
            level.learnt[:], level.ticket[:] = model.learnt, model.ticket
        return fan
