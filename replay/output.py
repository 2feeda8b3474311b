"""Writes result tables: whole or not at all, and never over an input."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import polars as pl

from hedgerow.core.errors import HedgerowError

FORMATS = (".csv", ".tsv", ".parquet", ".jsonl")
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"


def check_paths(outputs: Iterable[Path], source: Path) -> None:
    """Refuse, before any work is done, a path that could not or should not be written."""
    seen = [source.expanduser().resolve()]
    for path in outputs:
        if path.suffix.lower() not in FORMATS:
            raise HedgerowError(
                f"{path}: end the name with {', '.join(FORMATS)} to choose a format."
            )
        if path.is_dir() or not path.resolve().parent.is_dir():
            raise HedgerowError(f"{path}: that is a folder, or its folder does not exist.")
        same = path.exists() and seen[0].exists() and path.samefile(seen[0])
        if same or path.resolve() in seen:
            raise HedgerowError(f"{path} is the input or another output; choose another name.")
        seen.append(path.resolve())


def write(tables: Mapping[Path, pl.DataFrame]) -> None:
    """Write each table in the format that its path ends in."""
    for path, table in tables.items():
        try:
            with tempfile.TemporaryDirectory(
                dir=path.resolve().parent, prefix=".hedgerow"
            ) as folder:
                draft = Path(folder, path.name)
                _write(table, draft)
                os.replace(draft, path.resolve())
        except (OSError, pl.exceptions.PolarsError) as error:
            raise HedgerowError(f"cannot write {path}: {error}") from None


def _write(table: pl.DataFrame, path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        table.write_parquet(path)
    elif suffix == ".jsonl":
        table.write_ndjson(path)
    else:
        inert = pl.DataFrame([_inert(it).alias(_inert(pl.Series([it.name]))[0]) for it in table])
        inert.write_csv(path, separator="\t" if suffix == ".tsv" else ",")


def _inert(column: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum, pl.Duration):
        return column
    text = column.dt.to_string("iso") if column.dtype == pl.Duration else column.cast(pl.String)
    runs = text.str.contains(_FORMULA) & text.cast(pl.Float64, strict=False).is_null()
    return ("'" + text).zip_with(runs.fill_null(False), text)
