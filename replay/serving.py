"""`hedgerow run`: events on standard input, answers on standard output, state in a file."""

import sys
from pathlib import Path
from typing import Any

from hedgerow.core.errors import HedgerowError
from hedgerow.ensemble import saving
from hedgerow.ensemble.desk import Desk
from hedgerow.ensemble.live import Ensemble
from hedgerow.ensemble.store import UNKEYED, Store, opened
from hedgerow.streams.lines import batches


def serve(path: Path, settings: dict[str, Any], trust: bool) -> str:
    """Answer standard input until it ends, and return a line of counts.

    `settings` are arguments of `Ensemble`, for a new state. An old state must agree with them.
    """
    wanted = Ensemble(**settings)
    with opened(path, trust) as store:
        if store.is_new():
            store.begin_anew({None: wanted})
        store.recover()
        _require_same(store, path, wanted, settings)
        store.commit()
        store.series(UNKEYED).peek({})  # compile now, not while the first event waits
        desk, expired = Desk(store), store.expired
        for lines in batches(sys.stdin.fileno()):
            sys.stdout.buffer.write(desk.answer(lines))
            sys.stdout.buffer.flush()
        desk.close()
    return (
        f"Events: {desk.learnt:,} taken, {desk.repeated:,} repeated, {desk.refused:,} refused. "
        f"Forecasts that expired with no outcome: {store.expired - expired:,}."
    )


def _require_same(store: Store, path: Path, wanted: Ensemble, settings: dict[str, Any]) -> None:
    asked, saved = map(saving.describe, (wanted, store.series(UNKEYED)))
    for name in settings:
        now, then = (getattr(it, name) for it in (asked, saved))
        if name == "experts":
            now, then = ({expert.name for expert in it or ()} for it in (now, then))
        if now != then:
            raise HedgerowError(
                f"{path} was made with {name}={then}, and cannot change to {now}. Leave out "
                f"--{name.replace('_', '-')}, or choose a new --state."
            )
