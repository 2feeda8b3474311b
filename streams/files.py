"""Opens files, and words what can go wrong with one."""

import contextlib
import csv
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from hedgerow.core.errors import HedgerowError

_UNREADABLE = (
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    csv.Error,
    EOFError,
    zlib.error,
    HedgerowError,
)


@contextlib.contextmanager
def reading(path: object) -> Iterator[None]:
    """Turn any fault in reading a file into one line that names it."""
    try:
        yield
    except OSError as error:
        reason = error.strerror or str(error).splitlines()[0].rstrip(".")
        raise HedgerowError(f"{path}: {reason}.") from None
    except _UNREADABLE as error:
        raise HedgerowError(f"{path}: {str(error).splitlines()[0]}") from None


def read_text(path: Path, encoding: str, advice: str = "") -> str:
    """Return a file, gzipped if its name says so; "-" is standard input."""
    raw = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    if path.suffix.lower() == ".gz":
        raw = gzip.decompress(raw)
    try:
        return io.TextIOWrapper(io.BytesIO(raw), encoding).read()
    except (UnicodeError, LookupError) as error:
        raise HedgerowError(
            f"cannot read it as text ({error}). Save it as UTF-8, or name its `encoding` "
            f"(--encoding cp1252, --encoding utf-16).{advice}"
        ) from None
