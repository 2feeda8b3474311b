"""Turns an `Ensemble` into a document and back. Fields go by name, so their order may change."""

import functools
import inspect
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from hedgerow import experts
from hedgerow.core.errors import HedgerowError, listing
from hedgerow.core.lanes import Vector, padded
from hedgerow.core.spec import Spec
from hedgerow.core.state import State
from hedgerow.ensemble.codec import Codec
from hedgerow.ensemble.combiner import Rule
from hedgerow.ensemble.committee import Committee
from hedgerow.ensemble.document import Arrays, Document, Expert, Pending
from hedgerow.ensemble.live import Ensemble, Waiting
from hedgerow.experts.bank import Bank
from hedgerow.experts.failures import Failure
from hedgerow.experts.learner import Learner
from hedgerow.streams.slots import Slots

LEARNERS = {
    name: it
    for name, it in vars(experts).items()
    if isinstance(it, type) and issubclass(it, Learner)
}


def describe(ensemble: Ensemble) -> Document:
    """Return everything that an ensemble knows."""
    codec, committee = Codec(), ensemble._committee
    recipe, bank = committee.recipe, committee.pool.bank
    levels = recipe.arguments().get("quantiles")
    limits = [it if math.isfinite(it) else None for it in (recipe.low, recipe.high)]
    by_size = itertools.groupby(ensemble._pending.values(), key=lambda waiting: waiting[2])
    return Document(
        rule=_spelt_out(recipe.rule),
        loss=None if levels else _spelt_out(recipe.loss),
        bounds=None if recipe.bounds is None else (limits[0], limits[1]),
        coverage=recipe.coverage,
        quantiles=levels,
        max_pending=ensemble.max_pending,
        features=None if committee.features is None else codec.write(list(committee.features)),
        experts=committee.experts and [_expert(it, committee, codec) for it in committee.experts],  # type: ignore[arg-type]
        names=codec.write(list(committee.names)),
        learnt_features=codec.write(list(bank.slots.names)) if bank else [],
        state=_arrays(committee.engine, False, committee.engine.learnt[None]),
        pending=[_pending(size, list(group), committee, codec) for size, group in by_size],
        next_id=ensemble._next_id,
        expired=ensemble.expired,
        failures={name: (it.count, it.reason) for name, it in committee.pool.failures.items()},
        pickled=codec.pickled(),
    )


def _spelt_out(spec: Spec) -> dict[str, Any]:
    return {"name": spec.name, **spec.model_dump(mode="json")}


def _expert(name: str, committee: Committee, codec: Codec) -> Expert:
    pool = committee.pool
    if name in pool.columns:
        return Expert(name=name, column=pool.columns[name])
    if name in pool.models or pool.bank is None:
        return Expert(name=name, model=codec.write(pool.models[name].model))
    learner, state = pool.learners[name], pool.bank.states[list(pool.learners).index(name)]
    kind, arrays = type(learner), _arrays(state, False, state.learnt[None])
    if kind not in LEARNERS.values():
        return Expert(name=name, model=codec.write(learner), state=arrays)
    settings = {it: codec.write(getattr(learner, it)) for it in inspect.signature(kind).parameters}
    return Expert(name=name, learner=kind.__name__, settings=settings, state=arrays)


def _pending(size: int, group: list[Waiting], committee: Committee, codec: Codec) -> Pending:
    forecasts, tickets, _, features = zip(*group, strict=True)
    cells = np.frombuffer(b"".join(tickets)).reshape(len(group), -1)
    return Pending(
        size=size,
        ids=[codec.write(it.id) for it in forecasts],
        enrolled=[len(it.names) for it in forecasts],
        features=codec.write(list(features)),
        shown=b"".join(it.shown for it in forecasts),
        tickets=_arrays(type(committee.engine).create(size), True, cells),
    )


def _arrays(state: State, kept: bool, rows: Vector) -> Arrays:
    spans = state.field_spans(state.size, kept)
    return {path: rows[:, span].astype("<f8").tobytes() for path, span in spans.items()}


def _fill(state: State, kept: bool, rows: Vector, arrays: Arrays) -> None:
    spans = state.field_spans(state.size, kept)
    if odd := spans.keys() ^ arrays.keys():
        raise HedgerowError(
            f"its fields do not fit this rule or learner: {listing(sorted(odd), 3)}."
        )
    for path, span in spans.items():
        rows[:, span] = np.frombuffer(arrays[path], "<f8").reshape(rows[:, span].shape)
    if not kept and not state.is_sound():
        raise HedgerowError("it holds an index that is out of range.")


def restore(document: Document, trust: bool) -> Ensemble:
    """Undo `describe`."""
    codec = Codec(document.pickled, trust)
    members = document.experts and {it.name: _member(it, codec) for it in document.experts}
    ensemble = Ensemble(
        members,
        Rule.parse(document.rule),
        document.loss,  # type: ignore[arg-type]
        features=codec.read(document.features),
        bounds=document.bounds,
        coverage=document.coverage,
        quantiles=document.quantiles,
        max_pending=document.max_pending,
    )
    committee = ensemble._committee
    if committee.is_open:
        committee.seat(Slots(codec.read(document.names)))
    _fill(committee.engine, False, committee.engine.learnt[None], document.state)
    _restore_learners(committee, document, Slots(codec.read(document.learnt_features)))
    for group in document.pending:
        ensemble._pending.update((it[0].id, it) for it in _waiting(group, committee, codec))
    ensemble._next_id, ensemble.expired = document.next_id, document.expired
    committee.pool.failures.update({name: Failure(*it) for name, it in document.failures.items()})
    return ensemble


def _member(expert: Expert, codec: Codec) -> Any:
    if expert.learner is None:
        return codec.read(expert.model) if expert.column is None else expert.column
    return LEARNERS[expert.learner](**{key: codec.read(it) for key, it in expert.settings.items()})


def _restore_learners(committee: Committee, document: Document, slots: Slots) -> None:
    """Put the features back in their saved order, on which the last bit of a sum depends."""
    pool = committee.pool
    if not pool.learners:
        return
    if len(slots) > min(it.most_features for it in pool.learners.values()):
        raise HedgerowError("it has more features than its learners can take.")
    saved = {it.name: it.state for it in document.experts or ()}
    states = {name: type(it.state).create(len(slots) + 1) for name, it in pool.learners.items()}
    pool.bank = Bank(list(pool.learners.values()), slots, list(states.values()))
    for seat, (name, learner) in enumerate(pool.learners.items()):
        learner.bank, learner.seat = pool.bank, seat
        _fill(states[name], False, states[name].learnt[None], saved[name])


def _waiting(group: Pending, committee: Committee, codec: Codec) -> Iterator[Waiting]:
    if group.size != padded(group.size) or group.size > committee.engine.size:
        raise HedgerowError("a waiting forecast has more experts than the ensemble.")
    then, count = type(committee.engine).create(group.size), len(group.ids)
    shown = np.frombuffer(group.shown, "<f8").reshape(count, -1)
    tickets = np.zeros((count, len(then.ticket)))
    _fill(then, True, tickets, group.tickets)
    names = functools.cache(lambda enrolled: committee.names[:enrolled])
    columns = codec.read(group.ids), group.enrolled, shown, tickets, codec.read(group.features)
    for id, enrolled, cells, ticket, x in zip(*columns, strict=True):
        rest = cells.tobytes(), names(enrolled), committee.experts, committee.recipe
        yield committee.issued(id, float(cells[0]), *rest), ticket.tobytes(), group.size, x


def untrained(ensemble: Ensemble) -> Ensemble:
    """Return a new ensemble with the same settings, and fresh copies of any models."""
    committee = ensemble._committee
    members = committee.experts
    return Ensemble(
        members
        and {name: it.clone() if hasattr(it, "clone") else it for name, it in members.items()},
        features=committee.features,
        max_pending=ensemble.max_pending,
        **committee.recipe.arguments(),
    )
