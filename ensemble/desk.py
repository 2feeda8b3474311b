"""Answers lines of JSON events from a state file: durably, and each event only once."""

import hashlib
import itertools
from collections.abc import Sequence
from typing import Any

from pydantic_core import to_json

from hedgerow.core.errors import HedgerowError
from hedgerow.ensemble.forecast import Forecast, Score
from hedgerow.ensemble.store import Store, key_text
from hedgerow.streams.lines import MOST_LINE
from hedgerow.streams.messages import Event, ForecastEvent, as_event

WINDOW = 2_000_000
"""Events whose answers are kept: a million ids, each with its forecast and its outcome."""
JOURNAL_BYTES = 16_000_000
MOST_LOADED = 10_000
"""Series held in memory. The rest wait on disk."""
BULK = 900


class Desk:
    """An event's name is its series, id and type. A name is learnt once, and its answer is kept.

    Whether an event is refused can depend on when it comes, so refusals are kept too, by line, for
    as long as the input repeats an earlier run's.
    """

    def __init__(self, store: Store) -> None:
        self.store, self.database = store, store.database
        self.lines = self.learnt = self.repeated = self.refused = 0

    def answer(self, lines: Sequence[bytes]) -> bytes:
        """Return a line for each line. All that they rest on is on disk by then."""
        events = [_parsed(line) for line in lines]
        names = [_name(it) for it in events if not isinstance(it, HedgerowError)]
        known, upcoming = self._look_up(names), iter(names)
        answers, accepted = [], []
        fresh: list[bytes] = []
        for line, event in zip(lines, events, strict=True):
            self.lines += 1
            if isinstance(event, HedgerowError):
                answers.append(self._refusal(event, None))
                continue
            name, digest = next(upcoming), _digest(event)
            answer = None if self.learnt else self._earlier_refusal(name + digest)
            if answer is None and name in known:
                answer = self._again(event, digest, *known[name])
            if answer is None:
                try:
                    answer = _reply(event, self.store.apply(event))
                except HedgerowError as error:
                    answer = self._refusal(error, event)
                    self._keep_refusal(name + digest, answer)
                else:
                    if not self.learnt:
                        self.database.execute("DELETE FROM refusals WHERE line >= ?", [self.lines])
                    self.learnt += 1
                    known[name] = digest, answer
                    fresh += name, digest, answer
                    accepted.append(line)
            answers.append(answer)
        self._record(fresh, accepted)
        return b"\n".join([*answers, b""])

    def close(self) -> None:
        """Fold the journal into the saved series."""
        self.store.checkpoint()
        self.store.commit()

    def _look_up(self, names: list[bytes]) -> dict[bytes, tuple[bytes, bytes]]:
        found = self._in_bulk(
            "SELECT name, digest, answer FROM answers WHERE name IN ({})", "?", names
        )
        return {name: (digest, answer) for name, digest, answer in found}

    def _in_bulk(self, statement: str, item: str, values: list[bytes]) -> list[Any]:
        """Run a statement with many items at a time, which is cheaper than one by one."""
        rows = []
        for i in range(0, len(values), BULK):
            # sqlite3 binds a bytearray at once, and bytes only after looking for an adapter.
            some = list(map(bytearray, values[i : i + BULK]))
            items = ",".join([item] * (len(some) // item.count("?")))
            rows += self.database.execute(statement.format(items), some).fetchall()
        return rows

    def _again(self, event: Event, digest: bytes, first_digest: bytes, answer: bytes) -> bytes:
        if digest == first_digest:
            self.repeated += 1
            return answer
        message = f"id {event.id!r} has had a {event.type} with other values. Nothing was updated."
        return self._refusal(HedgerowError(message), event)

    def _refusal(self, error: HedgerowError, event: Event | None) -> bytes:
        self.refused += 1
        return to_json(
            {**(_subject(event) if event else {}), "error": str(error), "line": self.lines}
        )

    def _earlier_refusal(self, digest: bytes) -> bytes | None:
        query = "SELECT answer FROM refusals WHERE line = ? AND digest = ?"
        found = self.database.execute(query, [self.lines, digest]).fetchone()
        self.refused += found is not None
        return found[0] if found else None

    def _keep_refusal(self, digest: bytes, answer: bytes) -> None:
        self.database.execute(
            "REPLACE INTO refusals VALUES (?, ?, ?)", [self.lines, digest, answer]
        )
        self.database.execute("DELETE FROM refusals WHERE line <= ?", [self.lines - WINDOW])

    def _record(self, fresh: list[bytes], lines: list[bytes]) -> None:
        store = self.store
        if fresh:
            self._in_bulk("INSERT INTO answers VALUES {}", "(NULL, ?, ?, ?)", fresh)
            oldest = "(SELECT max(number) FROM answers) - ?"
            self.database.execute(f"DELETE FROM answers WHERE number <= {oldest}", [WINDOW])
            store.note(lines)
        crowded = len(store.loaded) > MOST_LOADED
        # Checkpoints are spaced by their own size, so that they cost a fixed share of the work.
        if crowded or store.journal_bytes > max(JOURNAL_BYTES, store.saved_bytes):
            store.checkpoint()
        if crowded:
            store.loaded = dict(itertools.islice(store.loaded.items(), MOST_LOADED // 2))
        store.commit()


def _parsed(line: bytes) -> Event | HedgerowError:
    if len(line) > MOST_LINE:
        return HedgerowError(f"the line is past the limit of {MOST_LINE:,} bytes.")
    try:
        return as_event(line)
    except HedgerowError as error:
        return error


def _name(event: Event) -> bytes:
    return to_json((key_text(event.key), event.id, event.type[0]))


def _digest(event: Event) -> bytes:
    payload = sorted(event.x.items()) if isinstance(event, ForecastEvent) else event.y
    return hashlib.blake2b(to_json(payload), digest_size=12).digest()


def _subject(event: Event) -> dict[str, Any]:
    return {"id": event.id} if event.key is None else {"key": event.key, "id": event.id}


def _reply(event: Event, result: Forecast | Score) -> bytes:
    reply = _subject(event)
    if isinstance(result, Score):
        reply["loss"] = result.loss
    else:
        reply["prediction"] = result.value
        if result.recipe.coverage is not None:
            reply["lower"], reply["upper"] = result.lower, result.upper
    return to_json(reply)
