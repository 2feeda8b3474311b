"""What every command does alike: one plain message for an error, and signs of life on long work."""

import contextlib
import logging
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import typer


@contextlib.contextmanager
def attended() -> Iterator[None]:
    """Run a command's work. Anything but its result goes to standard error."""
    from hedgerow.core.errors import HedgerowError
    from hedgerow.experts import ExpertWarning
    from hedgerow.streams.playback import on_progress

    logger, notice, bar = logging.getLogger("hedgerow.compile"), _FirstNotice(), _Bar()
    logger.setLevel(logging.INFO)
    logger.addHandler(notice)
    token = on_progress.set(bar.update)
    try:
        with contextlib.closing(bar), warnings.catch_warnings():
            warnings.simplefilter("ignore", ExpertWarning)  # the summary reports these
            yield
    except HedgerowError as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(2) from None
    finally:
        on_progress.reset(token)
        logger.removeHandler(notice)


class _FirstNotice(logging.Handler):
    said = False

    def emit(self, record: logging.LogRecord) -> None:
        if not self.said:
            self.said = True
            typer.echo(record.getMessage(), err=True)


class _Bar:
    """A progress bar that appears only on a terminal, and only once there is progress to show."""

    progress: Any = None

    def update(self, done: int, rows: int) -> None:
        if self.progress is None and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import Progress

            self.progress = Progress(console=Console(stderr=True), transient=True)
            self.progress.add_task("Replaying")
            self.progress.start()
        if self.progress is not None:
            self.progress.update(0, completed=done, total=rows)

    def close(self) -> None:
        if self.progress is not None:
            self.progress.stop()
