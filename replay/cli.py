"""The `hedgerow` command. Heavy imports wait until a command runs, so that help is instant."""

from pathlib import Path
from typing import Annotated, Any

import typer

from hedgerow.replay.console import attended

app = typer.Typer(
    help="Combine forecasts as their outcomes arrive, and track regret against the best expert.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _option(help: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


File = Annotated[Path, typer.Argument(help="CSV, Parquet or JSON Lines; - for standard input.")]
Target = Annotated[str, _option("The column of outcomes.", "COL")]
Time = Annotated[str | None, _option("When each forecast is issued.", "COL")]
By = Annotated[list[str] | None, _option("Columns that tell series apart.", "COLS")]
Rule = Annotated[
    str | None, _option("As in mlpol, or hedge:eta=0.1,gradient=true.", "RULE", "--rule")
]
Loss = Annotated[
    str | None, _option("As in absolute, or pinball:tau=0.9. [default: squared]", "LOSS", "--loss")
]
Experts = Annotated[
    list[str] | None, _option("Columns of forecasts, or globs. [default: all numeric]", "COLS")
]
Features = Annotated[list[str] | None, _option("Columns for the default learners.", "COLS")]
Ignore = Annotated[list[str] | None, _option("Columns to leave out, or globs.", "COLS")]
Delay = Annotated[str | None, _option("The wait for an outcome: 3, 2d, 36h or a column.", "WAIT")]
KnownAt = Annotated[str | None, _option("When each outcome is known.", "COL")]
Bounds = Annotated[
    str | None, _option("Limits for the forecast, as in 0,100 or 0,inf.", "LOW,HIGH")
]
RowOrder = Annotated[bool, _option("Trust the rows' order over their dates.", None, "--row-order")]
DateFormat = Annotated[str | None, _option("As in %d/%m/%Y, if dates are ambiguous.", "FORMAT")]
Decimal = Annotated[str | None, _option("The decimal mark, if it is ambiguous.", "MARK")]
Encoding = Annotated[str, _option("Of a text file. [default: UTF-8]", "NAME")]
Out = Annotated[Path | None, _option("Write each row's forecast, loss and regret.", "FILE")]
Weights = Annotated[Path | None, _option("Write each row's weights.", "FILE")]
Json = Annotated[bool, _option("Print the figures as JSON.", None, "--json")]


@app.command()
def demo(rule: Rule = None, as_json: Json = False) -> None:
    """Combine five pollsters' approval ratings, from data that comes with river."""
    with attended():
        from river import datasets

        from hedgerow.replay.running import run

        polls = datasets.TrumpApproval()
        summary = run(polls, "five_thirty_eight", time="ordinal_date", rule=rule).summary()
    _show(summary, as_json)


@app.command()
def replay(
    file: File,
    target: Target,
    time: Time = None,
    by: By = None,
    rule: Rule = None,
    loss: Loss = None,
    experts: Experts = None,
    features: Features = None,
    ignore: Ignore = None,
    delay: Delay = None,
    known_at: KnownAt = None,
    bounds: Bounds = None,
    row_order: RowOrder = False,
    date_format: DateFormat = None,
    decimal: Decimal = None,
    encoding: Encoding = "utf-8-sig",
    out: Out = None,
    weights: Weights = None,
    as_json: Json = False,
) -> None:
    """Combine a table's forecasts row by row, using only the outcomes known at the time."""
    options = _run_options(locals())
    with attended():
        from hedgerow.replay import output
        from hedgerow.replay.result import beside
        from hedgerow.replay.running import run

        output.check_paths(filter(None, (out, weights)), file)
        result = run(file, **options)
        summary = result.summary()
        tables = {out: result.steps} if out else {}
        if weights:
            roles = result.job.roles
            keys = [result.job.table[name] for name in roles.kept if name != roles.target]
            tables[weights] = beside(keys, result.weights.get_columns())
        output.write(tables)
    _show(summary, as_json)


def _run_options(flags: dict[str, Any]) -> dict[str, Any]:
    """Turn a command's flags into the arguments of the same names that `run` takes."""
    options = {
        name: it for name, it in flags.items() if name not in ("file", "out", "weights", "as_json")
    }
    for name in ("by", "experts", "features", "ignore"):
        parts = [part.strip() for text in options[name] or () for part in text.split(",")]
        options[name] = [part for part in parts if part] or None
    if options["bounds"] is not None:
        options["bounds"] = tuple(it.strip() or None for it in options["bounds"].split(","))
    return options


def _show(figures: Any, as_json: bool) -> None:
    typer.echo(figures.model_dump_json(indent=2) if as_json else str(figures))
