"""Reads a spreadsheet's sheet as CSV text, so that one reader handles titles, gaps and types."""

import csv
import io
from datetime import date
from pathlib import Path

from hedgerow.core.errors import HedgerowError, listing
from hedgerow.streams.delimited import HEADER_WITHIN
from hedgerow.streams.names import folded


def sheet_as_csv(path: Path, sheet: str | None, landmark: str | None) -> str:
    """Return the named sheet, or the only one that has a cell that reads `landmark`."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with (
            path.open("rb") as file,
            CalamineWorkbook.from_filelike(file) as book,
        ):
            names = [it for it in book.sheet_names if sheet is None or folded(it) == folded(sheet)]
            every = listing(book.sheet_names)
            found = {it: book.get_sheet_by_name(it, load_merged_cells=False) for it in names}
            sheets = {name: it.to_python() for name, it in found.items()}
    except CalamineError as error:
        raise HedgerowError(f"not a workbook that can be read ({error}).") from None
    filled = {name: rows for name, rows in sheets.items() if rows}
    marked = [
        name
        for name, rows in filled.items()
        if any(
            folded(str(it)) == folded(landmark or "?") for row in rows[:HEADER_WITHIN] for it in row
        )
    ]
    if len(choices := marked or list(filled)) != 1:
        raise HedgerowError(f"choose one of the sheets {every} with `sheet` (--sheet).")
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_spelt, row) for row in filled[choices[0]])
    return text.getvalue()


def _spelt(cell: object) -> object:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return int(cell)
    return cell.isoformat() if isinstance(cell, date) else cell
