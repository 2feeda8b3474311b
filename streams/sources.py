"""Makes a polars table of whatever holds the data: a file, a frame, or (x, y) pairs."""

import csv
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hedgerow.core.errors import HedgerowError
from hedgerow.streams import dates
from hedgerow.streams.delimited import UNNAMED, read_delimited
from hedgerow.streams.workbooks import sheet_as_csv

_INDEX = re.compile(rf"|{UNNAMED}|__index_level_\d+__")
_UNREADABLE = (
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    csv.Error,
    EOFError,
    zlib.error,
    HedgerowError,
)


def read(
    source: Any,
    *,
    target: str | None = None,
    keys: Collection[str] = (),
    encoding: str = "utf-8-sig",
    decimal: str | None = None,
    sheet: str | None = None,
) -> pl.DataFrame:
    """Return `source` as a table, less any unnamed index column.

    Args:
        source: A path (CSV, Parquet, JSON Lines or a workbook; "-" for CSV on standard input), a
            polars or pandas frame, a LazyFrame, a dict of columns, or an iterable of (x, y) such as
            a river dataset.
        target: The name for y. In a text file it also shows which line is the header.
        keys: Columns of a text file that are labels, however much they look like numbers.
        encoding: Of a text file.
        decimal: A text file's decimal mark, where its cells leave that open.
        sheet: Of a workbook. By default, the one that names the target.
    """
    if isinstance(source, str | os.PathLike):
        try:
            table = _read_file(Path(source).expanduser(), target, keys, encoding, decimal, sheet)
        except (UnicodeError, LookupError) as error:
            raise HedgerowError(
                f"{source}: cannot read it as text ({error}). Save it as UTF-8, or name its "
                "`encoding` (--encoding cp1252, --encoding utf-16)."
            ) from None
        except OSError as error:
            raise HedgerowError(f"{source}: {error.strerror or error}.") from None
        except _UNREADABLE as error:
            raise HedgerowError(f"{source}: {str(error).splitlines()[0]}") from None
    elif isinstance(source, pl.DataFrame):
        table = source
    elif isinstance(source, pl.LazyFrame):
        table = source.collect()
    elif hasattr(source, "iloc") and hasattr(source, "columns"):
        table = _from_pandas(source)
    elif hasattr(source, "__arrow_c_stream__"):
        table = pl.DataFrame(source)
    elif isinstance(source, Mapping):
        table = pl.DataFrame({str(name): it for name, it in source.items()}, strict=False)
    elif isinstance(source, Iterable):
        table = _from_pairs(source, target or "y")
    else:
        raise HedgerowError(f"cannot read a {type(source).__name__}: pass a path, frame or pairs.")
    return without_index(table)


def without_index(table: pl.DataFrame) -> pl.DataFrame:
    """Drop unnamed index columns. One of dates may say what order the rows have, so it stays."""
    for name in filter(_INDEX.fullmatch, table.columns):
        if "index" not in table.columns and dates.readings(table[name]):
            table = table.rename({name: "index"})
        else:
            table = table.drop(name)
    return table


def _read_file(
    path: Path,
    target: str | None,
    keys: Collection[str],
    encoding: str,
    decimal: str | None,
    sheet: str | None,
) -> pl.DataFrame:
    name = path.name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix in (".parquet", ".pq") or path.is_dir():
        path.stat()  # for the usual message if it is not there
        return pl.read_parquet(path, glob=False)
    if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        return read_delimited(sheet_as_csv(path, sheet, target), target, keys, decimal)
    raw = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    if name.endswith(".gz"):
        raw = gzip.decompress(raw)
    text = io.TextIOWrapper(io.BytesIO(raw), encoding).read()
    if suffix in (".jsonl", ".ndjson"):
        return pl.read_ndjson(text.encode(), infer_schema_length=None)
    return read_delimited(text, target, keys, decimal)


def _from_pandas(frame: Any) -> pl.DataFrame:
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if (
        frame.index.names == [None]
        and frame.index.dtype.kind in "MO"
        and UNNAMED not in frame.columns
    ):
        frame, named = frame.rename_axis(UNNAMED), [UNNAMED]
    if named:
        frame = frame.reset_index(level=named)
    names = [str(name) for name in frame.columns]
    if len(set(names)) < len(names):
        raise HedgerowError("the frame has two columns of one name; rename one.")
    return pl.DataFrame([from_pandas_column(str(name), it) for name, it in frame.items()])


def from_pandas_column(name: str, column: Any) -> pl.Series:
    """Convert through numpy or lists: polars' own way needs pyarrow for text and nullable types."""
    if str(column.dtype).startswith("period"):
        column = column.dt.start_time
    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        values, coarse = (
            column.to_numpy(),
            str(column.dtype).endswith("[s]"),
        )  # polars has no seconds
        return pl.Series(name, values.astype(f"{values.dtype.kind}8[us]") if coarse else values)
    return _column(name, column.astype(object).where(column.notna(), None).tolist())


def _from_pairs(pairs: Iterable[Any], target: str) -> pl.DataFrame:
    rows = []
    for number, pair in enumerate(pairs, 1):
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], Mapping)):
            raise HedgerowError(f"row {number} is {pair!r:.60}; expected (x, y) with x a dict.")
        if target in pair[0]:
            raise HedgerowError(f"row {number}: x has the key {target!r}; give y another name.")
        rows.append({**pair[0], target: pair[1]})
    names = dict.fromkeys(name for row in rows for name in row)
    return pl.DataFrame([_column(str(name), [row.get(name) for row in rows]) for name in names])


def _column(name: str, values: list[Any]) -> pl.Series:
    """Build a column in which mixed values become text, and so get reported, never null."""
    values = [it.item() if isinstance(it, np.generic) else it for it in values]
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) > 1 and kinds <= {bool, int, float}:
        return pl.Series(name, [it if it is None else float(it) for it in values], pl.Float64)
    if len(kinds) > 1:
        return pl.Series(name, [it if it is None else str(it) for it in values], pl.String)
    return pl.Series(name, values)
