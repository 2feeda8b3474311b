"""Reads lines as they arrive, in batches as large as what is waiting: one line, if that is all."""

import codecs
import os
import queue
import threading
from collections.abc import Iterator

MOST_LINE = 4_000_000
"""In bytes. Of a longer line only enough is kept to tell that it was."""
CHUNK = 1 << 16
WAITING_CHUNKS = 32


def batches(descriptor: int) -> Iterator[list[bytes]]:
    """Yield lists of lines from a file descriptor until it ends."""
    chunks: queue.Queue[bytes | OSError] = queue.Queue(WAITING_CHUNKS)
    # A pipe holds little, so it is drained while the last batch is being worked on.
    threading.Thread(target=_drain, args=(descriptor, chunks), daemon=True).start()
    unfinished, ended = b"", False
    while not ended:
        waiting = [chunks.get(), *(chunks.get() for _ in range(chunks.qsize()))]
        if isinstance(waiting[-1], OSError):
            raise waiting[-1]
        ended = not waiting[-1]
        *lines, unfinished = b"".join([unfinished, *waiting]).split(b"\n")  # type: ignore[list-item]
        unfinished = unfinished[: MOST_LINE + len(codecs.BOM_UTF8) + 1]
        if ended and unfinished:
            lines.append(unfinished)
        if lines:
            lines[0] = lines[0].removeprefix(codecs.BOM_UTF8)
            yield lines


def _drain(descriptor: int, chunks: "queue.Queue[bytes | OSError]") -> None:
    try:
        while chunk := os.read(descriptor, CHUNK):
            chunks.put(chunk)
        chunks.put(b"")
    except OSError as error:
        chunks.put(error)
