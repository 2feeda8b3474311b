"""Result tables kept on disk in pieces, and joined in the input's order once all are there."""

import contextlib
import itertools
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from hedgerow.core.errors import HedgerowError
from hedgerow.replay import output
from hedgerow.streams.parquet import ROW


@dataclass(frozen=True)
class Pieces:
    """A piece is one part's rows of one chunk. Writing it twice does no harm."""

    folder: Path

    def write(self, table: pl.DataFrame, chunk: int, part: int) -> None:
        """Keep a piece, which has a `ROW` column."""
        with output.draft_of(self.folder / f"{chunk:012}-{part}.parquet") as draft:
            table.write_parquet(draft, compression="lz4", statistics=False)

    def join(self, path: Path) -> None:
        """Write the whole table, in the format that `path` ends in."""
        if path.suffix.lower() != ".parquet":
            for chunk in self._chunks():
                output.append_text(chunk, path)
            return
        # A scan would read ahead on every core, and so take memory in proportion to them.
        schema = next(self._chunks()).schema
        register_io_source(lambda *_: self._chunks(), schema=schema).sink_parquet(path)

    def _chunks(self) -> Iterator[pl.DataFrame]:
        files = sorted(self.folder.glob("*.parquet"))
        for _, pieces in itertools.groupby(files, lambda it: it.name.partition("-")[0]):
            chunk = pl.read_parquet(list(pieces), glob=False, hive_partitioning=False)
            yield (chunk if chunk[ROW].is_sorted() else chunk.sort(ROW)).drop(ROW)


@contextlib.contextmanager
def written_in_pieces(paths: Sequence[Path]) -> Iterator[list[Pieces]]:
    """Yield a place for each table's pieces. If all goes well join them; if not, write nothing."""
    with contextlib.ExitStack() as stack:
        tables = [Pieces(stack.enter_context(_folder_beside(it))) for it in paths]
        yield tables
        for pieces, path in zip(tables, paths, strict=True):
            pieces.join(stack.enter_context(output.draft_of(path)))


@contextlib.contextmanager
def _folder_beside(path: Path) -> Iterator[Path]:
    try:
        folder = Path(tempfile.mkdtemp(dir=path.resolve().parent, prefix=".hedgerow"))
    except OSError as error:
        raise HedgerowError(f"cannot write {path}: {error}") from None
    try:
        yield folder
    finally:
        # Moved first, so that a worker that is still running can add nothing to it.
        shutil.rmtree(folder.rename(folder.with_suffix(".spent")), ignore_errors=True)
