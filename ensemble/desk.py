"""Answers lines of JSON events from a state file: durably, and each event only once."""

import hashlib
import itertools
import marshal
from collections.abc import Sequence
from typing import Any, TypeAlias

from pydantic_core import to_json

from hedgerow.core.errors import HedgerowError
from hedgerow.ensemble.forecast import Forecast, Score
from hedgerow.ensemble.store import Store, key_text
from hedgerow.streams.lines import MOST_LINE
from hedgerow.streams.messages import Event, as_event

WINDOW = 2_000_000
"""Events whose answers are kept: a million ids, each with its forecast and its outcome."""
JOURNAL_BYTES = 16_000_000
MOST_LOADED = 10_000
"""Series held in memory. The rest wait on disk."""
GROUP = 256
"""Lines worked on together: few enough to stay in the processor's cache."""

Request: TypeAlias = tuple[bytes, Event | HedgerowError, bytes, bytes]
"""A line, what it says, its name, and a digest of its values."""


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
        answers: list[bytes] = []
        accepted: list[bytes] = []
        for i in range(0, len(lines), GROUP):
            self._answer_group(list(map(_request, lines[i : i + GROUP])), answers, accepted)
        self._record(accepted)
        return b"\n".join([*answers, b""])

    def _answer_group(
        self, requests: list[Request], answers: list[bytes], accepted: list[bytes]
    ) -> None:
        query = "SELECT name, digest, answer FROM answers WHERE name IN ({})"
        known = {it[0]: it[1:] for it in self._in_bulk(query, "?", [it[2] for it in requests])}
        fresh: list[bytes] = []
        for line, event, name, digest in requests:
            self.lines += 1
            if isinstance(event, HedgerowError):
                answers.append(self._refusal(event, None))
                continue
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
        if fresh:
            self._in_bulk("INSERT INTO answers VALUES {}", "(NULL, ?, ?, ?)", fresh)

    def close(self) -> None:
        """Fold the journal into the saved series."""
        self.store.checkpoint()
        self.store.commit()

    def _in_bulk(self, statement: str, item: str, values: list[bytes]) -> list[Any]:
        """Run a statement on many items at once, which is cheaper than one by one."""
        items = ",".join([item] * (len(values) // item.count("?")))
        # sqlite3 binds a bytearray at once, and bytes only after looking for an adapter.
        return self.database.execute(statement.format(items), [*map(bytearray, values)]).fetchall()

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

    def _record(self, lines: list[bytes]) -> None:
        store = self.store
        if lines:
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


def _request(line: bytes) -> Request:
    """Do all the work on a line that needs no state."""
    if len(line) > MOST_LINE:
        return b"", HedgerowError(f"the line is past the limit of {MOST_LINE:,} bytes."), b"", b""
    try:
        event = as_event(line)
    except HedgerowError as error:
        return b"", HedgerowError(str(error)), b"", b""
    if event.type == "forecast":
        # Version 2 writes floats as their bytes, and equal values always alike.
        digest = hashlib.blake2s(marshal.dumps(sorted(event.x.items()), 2)).digest()[:12]
    else:
        digest = to_json(event.y)
    return line, event, to_json((key_text(event.key), event.id, event.type[0])), digest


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
