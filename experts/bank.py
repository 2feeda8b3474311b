"""Learners that share one vector of features, so that one call serves all those of a kind."""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from hedgerow.core.errors import HedgerowError
from hedgerow.core.kernel import address
from hedgerow.core.lanes import Vector, padded
from hedgerow.experts.features import encode, refuse_unusable
from hedgerow.experts.state import REFUSED, LearnerState, Solo, learn_all, predict_all
from hedgerow.streams.playback import RejectedRowError, play
from hedgerow.streams.schedule import Schedule
from hedgerow.streams.slots import Slots

if TYPE_CHECKING:
    from hedgerow.experts.learner import Learner


class Bank:
    """Holds the states of some learners. Feature `i` of `slots` has place `i + 1` in each."""

    def __init__(
        self, learners: Sequence[Learner], slots: Slots, states: list[LearnerState]
    ) -> None:
        self.learners = list(learners)
        self._settle(slots, states)

    @classmethod
    def adopting(cls, learners: Sequence[Learner]) -> Bank:
        """Move learners into one bank, with all that they have learnt."""
        slots = Slots().extended(name for it in learners for name in it.bank.slots.names)
        states = []
        for learner in learners:
            places = [0, *(slots.index[name] + 1 for name in learner.bank.slots.names)]
            states.append(learner.state.grown(len(slots) + 1, places))
        bank = cls(learners, slots, states)
        for seat, learner in enumerate(learners):
            learner.bank, learner.seat = bank, seat
        return bank

    def _settle(self, slots: Slots, states: list[LearnerState]) -> None:
        self.slots, self.states = slots, states
        self._wiring: dict[int | None, _Wiring] = {}
        for learner, state in zip(self.learners, states, strict=True):
            learner.name_features(state, slots.names)

    def enrol(self, names: Iterable[Hashable]) -> None:
        """Make room for any new features."""
        slots = self.slots.extended(names)
        if slots is self.slots:
            return
        for learner in self.learners:
            if len(slots) > learner.most_features:
                raise HedgerowError(
                    f"{len(slots):,} features (the last is {slots.names[-1]!r}) is past the limit "
                    f"of {learner.most_features:,} for {learner}. Each value of a text feature "
                    "counts as one; choose fewer with `features`. Nothing was updated."
                )
        self._settle(slots, [state.grown(len(slots) + 1) for state in self.states])

    def predict(
        self, x: Mapping[Any, Any], seat: int | None, out: int, least: float, most: float
    ) -> int:
        """Write the forecast of one seat, or of all, at the address `out`; count those that fail."""
        wiring = self.load(x, seat)
        faults = 0
        for predict in wiring.predictors:
            found = predict(out, least, most)
            if found == REFUSED:
                self.check(x)
            faults += found
        return faults

    def learn(
        self, x: Mapping[Any, Any], seat: int | None, outcome: float, importance: float
    ) -> None:
        """Teach one seat, or all."""
        for learn in self.load(x, seat, enrol=True).teachers:
            if learn(outcome, importance) == REFUSED:
                self.check(x)

    def check(self, x: Mapping[Any, Any]) -> None:
        """Raise for a feature that cannot be used, naming it."""
        encode(x, self.slots.index)

    def load(self, x: Mapping[Any, Any], seat: int | None, enrol: bool = False) -> _Wiring:
        """Write `x` where the kernels of a seat read it. An unknown feature has no weight yet."""
        wiring = self._wiring.get(seat) or self._wire(seat)
        if not self.slots.write_all(x, wiring.cells):
            encoded = encode(x, self.slots.index)
            if enrol:
                self.enrol(encoded)
                wiring = self._wiring.get(seat) or self._wire(seat)
            self.slots.write(encoded, wiring.cells)
        return wiring

    def _wire(self, seat: int | None) -> _Wiring:
        self._wiring[seat] = _Wiring(self.states if seat is None else [self.states[seat]])
        return self._wiring[seat]

    def play(
        self,
        seat: int,
        columns: Mapping[Hashable, Vector],
        outcomes: Vector,
        schedule: Schedule,
        out: Vector | None,
        importance: Vector | None = None,
    ) -> None:
        """Play a table to one seat: it forecasts into `out`, and learns where there are outcomes."""
        state = self.states[seat]
        solo = Solo.of(learner=type(state)).create(state.size)
        solo.learner.learnt[:] = state.learnt
        ones, gaps = (np.broadcast_to(it, len(outcomes)) for it in (1.0, math.nan))
        inputs = [ones, *(columns.get(name, gaps) for name in self.slots.names)]
        try:
            play(solo, inputs, outcomes, schedule, [out], importance)
        except RejectedRowError:
            refuse_unusable(columns)
            raise
        state.learnt[:] = solo.learner.learnt

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_wiring": {}}


class _Wiring:
    """Kernels bound to the addresses of some states, and all that those addresses point into."""

    def __init__(self, states: Sequence[LearnerState]) -> None:
        self.inputs = np.full(padded(states[0].size), math.nan)
        self.inputs[0] = 1.0
        self.cells = memoryview(self.inputs[1:])  # type: ignore[arg-type]
        self.predictors, self.teachers = [], []
        self._held: list[object] = [states]
        for kind in dict.fromkeys(map(type, states)):
            places = np.array(
                [i for i, it in enumerate(states) if type(it) is kind], dtype=np.int64
            )
            addresses = np.array([address(states[i]) for i in places], dtype=np.int64)
            self._held += [places, addresses]
            group, rest = (
                (int(addresses[0]), address(addresses)),
                (len(places), address(self.inputs)),
            )
            predict, learn = predict_all.entry(kind), learn_all.entry(kind)
            self.predictors.append(functools.partial(predict, *group, address(places), *rest))
            self.teachers.append(functools.partial(learn, *group, *rest))
