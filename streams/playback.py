"""The one compiled loop that plays a table's rows, on schedule, to a combiner or a learner."""

import contextvars
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from hedgerow.core.kernel import Kernel, address, inner
from hedgerow.core.lanes import Indices, Vector, lanes, present
from hedgerow.core.memory import after, given, prefetch, vector_at, with_ticket
from hedgerow.core.state import State, aligned
from hedgerow.streams.schedule import Schedule, even_cuts

BLOCK = 64
"""Rows moved from columns into tickets at a time: enough to stream, few enough to stay in cache."""

LONG_JOB = 1_000_000
"""Cells above which a table is played on worker threads, where it can be watched and stopped."""

DONE, STOP = 0, 1

on_progress: contextvars.ContextVar[Callable[[int, int], None] | None] = contextvars.ContextVar(
    "on_progress", default=None
)
"""Called now and then during long work, with the rows done and the rows in all."""

elsewhere: contextvars.ContextVar[Callable[..., None] | None] = contextvars.ContextVar(
    "elsewhere", default=None
)
"""While set, it takes the place of `play_here`: how a cluster gets its work."""


class Player(State):
    """What the loop drives. `outputs` holds the addresses of the columns to fill; 0 is unwanted."""

    def inputs(self) -> Vector:
        """Return the kept vector that takes a row."""
        raise NotImplementedError

    def accepts(self) -> bool:
        """Tell whether the row is fit to use."""
        raise NotImplementedError

    def step(self, outputs: Indices, row: int, outcome: float) -> None:
        """Forecast, and fill a row of the outputs. The outcome is for scoring, never learning."""
        raise NotImplementedError

    def learn(self, outcome: float, importance: float) -> None:
        """Learn from the outcome of the forecast in the ticket."""
        raise NotImplementedError

    def finish(self, outputs: Indices, series: int) -> None:
        """Record what a series came to."""


@dataclass(frozen=True)
class Packed:
    """A contiguous matrix whose rows are laid out as a player's inputs, padding included."""

    matrix: Vector


@dataclass(frozen=True)
class Carry:
    """What lets a table be played a chunk at a time: learnt fields, and tickets still awaited."""

    learnt: Vector
    """A row for each series that spans chunks. It is read as the series starts, and written."""
    places: Indices
    """Each series' row of `learnt`; -1 if it starts afresh and ends here."""
    issued: Vector
    """The tickets of the table's first rows, which an earlier chunk forecast."""
    awaited: Vector
    """Takes the tickets whose outcomes are left for a later chunk."""
    berths: Indices
    """Each row's place in `awaited`, or -1."""


class RejectedRowError(Exception):
    """A player did not accept a row. The caller knows the names needed to explain why."""


def play(
    player: Player,
    columns: Sequence[Vector] | Packed,
    outcomes: Vector,
    schedule: Schedule,
    outputs: Sequence[Vector | None],
    importance: Vector | None = None,
) -> None:
    """Play each series from the player's present state, and leave it as the last series ends.

    An output of three dimensions is laid out by series, and any other by row.
    """
    (elsewhere.get() or play_here)(player, columns, outcomes, schedule, outputs, importance)


def play_here(
    player: Player,
    columns: Sequence[Vector] | Packed,
    outcomes: Vector,
    schedule: Schedule,
    outputs: Sequence[Vector | None],
    importance: Vector | None = None,
    carry: Carry | None = None,
    threads: bool = True,
) -> None:
    """`play` in this process; without `threads`, on the calling thread."""
    rows, count = len(outcomes), len(schedule.starts) - 1
    block, width = (1, 0) if isinstance(columns, Packed) else (BLOCK, len(columns))
    sources = _sources(columns, rows)
    targets = np.array([0 if it is None else address(it) for it in outputs], dtype=np.int64)
    fresh = player.copy()
    room = schedule.most_pending + block
    held = np.empty(BLOCK if schedule.due is None else rows, dtype=np.int64)
    carried = list(vars(carry).values()) if carry else [None] * 5

    def run(worker: Player, first: int, end: int, control: Indices) -> bool:
        tickets = aligned(room * len(fresh.ticket))
        tickets.reshape(room, -1)[:] = fresh.ticket
        free = np.arange(room, dtype=np.int64) * len(fresh.ticket)
        accepted: bool = _play(
            worker, fresh.learnt, len(fresh.learnt), sources, width, block, outcomes, importance,
            schedule.order, schedule.starts, first, end, schedule.arrivals, schedule.due,
            tickets, free, room, held if schedule.due is not None else held.copy(), targets,
            control, *carried, len(carry.issued) if carry else 0, len(fresh.ticket),
        )  # fmt: skip
        return accepted

    if not threads or rows * max(len(fresh.ticket), 10) < LONG_JOB:
        accepted = run(player, 0, count, np.zeros(2, dtype=np.int64))
    else:
        _play.entry(type(player), nogil=True)  # compile here, where Ctrl-C is heard
        accepted = _run_on_threads(run, player, schedule)
    if not accepted:
        raise RejectedRowError


def _sources(columns: Sequence[Vector] | Packed, rows: int) -> Indices:
    """Return where each column, or the packed matrix, begins, and the cells from row to row."""
    arrays = [columns.matrix] if isinstance(columns, Packed) else columns
    if any(len(it) != rows or it.dtype != np.float64 for it in arrays):
        raise TypeError("each column must be of float64, and as long as the outcomes")
    return np.array([(address(it), it.strides[0] // 8) for it in arrays], dtype=np.int64)


def _run_on_threads(run: Callable[..., bool], player: Player, schedule: Schedule) -> bool:
    rows = int(schedule.starts[-1])
    threads = min(numba.config.NUMBA_NUM_THREADS, os.cpu_count() or 1)
    cuts = even_cuts(schedule.starts, threads)
    workers = [player.copy() for _ in cuts[2:]] + [player]
    controls: Any = np.zeros((len(workers), 16), dtype=np.int64)  # a cache line or two each
    report = on_progress.get()
    with ThreadPoolExecutor(len(workers)) as pool:
        jobs = [
            pool.submit(run, *job) for job in zip(workers, cuts, cuts[1:], controls, strict=False)
        ]
        try:
            while wait(jobs, timeout=0.1).not_done:
                if report:
                    report(int(controls[:, DONE].sum()), rows)
        finally:
            controls[:, STOP] = 1
    return all(job.result() for job in jobs)


@inner
def _load(
    first_cell: Vector, slots: Indices, sources: Indices, width: int, order: Indices, start: int,
    count: int,
) -> None:  # fmt: skip
    """Copy `count` steps from the columns into the tickets at `slots`."""
    if width == 0 and count == 1:
        row = after(vector_at(sources[0]), (order[start] if given(order) else start) * sources[1])
        for k in lanes(sources[1]):
            after(first_cell, slots[0])[k] = row[k]
    for k in range(width):
        column, stride = vector_at(sources[2 * k]), sources[2 * k + 1]
        if given(order):
            for i in range(count):
                first_cell[slots[i] + k] = column[order[start + i] * stride]
        else:
            for i in range(count):
                first_cell[slots[i] + k] = column[(start + i) * stride]


@inner
def _look_ahead(sources: Indices, width: int, step: int) -> None:
    """Ask for an eighth of the columns' next block, so that memory works while the rule does.

    The processor cannot follow a hundred columns at once unprompted.
    """
    for k in range(step % 8, width, 8):
        prefetch(after(vector_at(sources[2 * k]), (step + BLOCK) * sources[2 * k + 1]))


@inner
def _copy(source: Vector, target: Vector, cells: int) -> None:
    for k in lanes(cells):
        target[k] = source[k]


@Kernel
def _play(
    player: Player, fresh: Vector, cells: int, sources: Indices, width: int, block: int,
    outcomes: Vector, importance: Vector, order: Indices, starts: Indices, first: int, end: int,
    arrivals: Indices, due: Indices, tickets: Vector, free: Indices, spare: int, held: Indices,
    outputs: Indices, control: Indices, learnt: Vector, places: Indices, issued: Vector,
    awaited: Vector, berths: Indices, resumed: int, ticket_cells: int,
) -> bool:  # fmt: skip
    """`free` is a stack of `spare` unused tickets, and `held` gives the ticket of each step.

    `learnt` to `berths` are those of a `Carry`, which has `resumed` tickets.
    """
    late = given(due)
    first_cell = with_ticket(player, tickets).inputs()
    for series in range(first, end):
        place = places[series] if given(places) else -1
        _copy(fresh if place < 0 else after(learnt, place * cells), player.learnt, cells)
        for start in range(starts[series], starts[series + 1], block):
            count = starts[series + 1] - start if starts[series + 1] - start < block else block
            base = 0 if late else start
            for step in range(start, start + count):
                spare -= 1
                held[step - base] = free[spare]
            _load(first_cell, after(held, start - base), sources, width, order, start, count)
            for step in range(start, start + count):
                row = order[step] if given(order) else step
                _look_ahead(sources, 0 if given(order) else width, step)
                current = with_ticket(player, after(tickets, held[step - base]))
                if row < resumed:
                    _copy(after(issued, row * ticket_cells), current.ticket, ticket_cells)
                elif current.accepts():
                    current.step(outputs, row, outcomes[row])
                else:
                    return False
                berth = berths[row] if given(berths) else -1
                if berth >= 0:
                    _copy(current.ticket, after(awaited, berth * ticket_cells), ticket_cells)
                if berth >= 0 or not present(outcomes[row]):
                    free[spare] = held[step - base]
                    spare += 1
                    if not late:
                        continue
                for turn in range(due[step], due[step + 1]) if late else range(step, step + 1):
                    known = arrivals[turn] if late else turn
                    row = order[known] if given(order) else known
                    earlier = with_ticket(player, after(tickets, held[known - base]))
                    earlier.learn(outcomes[row], importance[row] if given(importance) else 1.0)
                    free[spare] = held[known - base]
                    spare += 1
            control[DONE] += count
            if control[STOP]:
                return True
        player.finish(outputs, series)
        if place >= 0:
            _copy(player.learnt, after(learnt, place * cells), cells)
    return True
