"""The `kerasrl-fx` command. It parses and prints; heavy imports wait until a command needs them."""

import os
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

import kerasrl_fx
from kerasrl_fx.compat import startup

app = typer.Typer(
    help="Does this agent have an edge? Reinforcement learning on FX bars, judged on unseen days.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _option(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, show_default=False)


Files = Annotated[list[Path], typer.Argument(help="CSV, zip or Parquet files, or a folder.", show_default=False)]
AnyFiles = Annotated[
    list[Path] | None,
    typer.Argument(help="CSV, zip or Parquet files, or a folder. Default: a synthetic market.", show_default=False),
]
Pair = Annotated[str | None, _option("Such as USDJPY. Default: from the file or its name.")]
Tz = Annotated[str | None, _option("The clock of stamps without one: UTC, Asia/Tokyo, NY+7, ...")]
Timeframe = Annotated[str | None, _option("Resample to this bar size, such as 5min.")]
Columns = Annotated[str | None, _option("Roles in order (date,open,...) or by header (Last=close,...).")]
Dayfirst = Annotated[bool | None, _option("How to read 01/02/2024.", "--dayfirst/--no-dayfirst")]
PipSize = Annotated[float | None, _option("For an instrument that is not a currency pair.")]
Spread = Annotated[float | None, _option("Default: the file's own, else 1.0.")]
OneStrategy = Annotated[str | None, _option("Default: dqn+counterfactual+validated.")]
TrainDays = Annotated[int | None, _option("Days to train on. Default: 10.")]
TestDays = Annotated[int | None, _option("Days that each fold is tested on. Default: 1.")]
Folds = Annotated[str | None, _option("How many of the last test periods, or 'all'. Default: 6.")]
From = Annotated[str | None, _option("The first day, such as 2019-06-01.", "--from")]
To = Annotated[str | None, _option("The last day.", "--to")]
Seed = Annotated[int | None, _option("Default: 0.")]
Seeds = Annotated[int | None, _option("Repeat with this many seeds. Default: 1.")]
Jobs = Annotated[int, _option("Worker processes, or -1 for one a core. Default: 1.")]
Dask = Annotated[str | None, _option("The address of a Dask scheduler to run the folds on.")]
Config = Annotated[Path | None, _option("A TOML file with any of the settings. Flags override it.")]
Edge = Annotated[
    str | None, _option("Without files, the edge to plant: trend (default), reversion, time-of-day or none.")
]


def _options(context: typer.Context, *without: str) -> dict[str, Any]:
    """The flags that were given, as keyword arguments for the Python call."""
    given = {
        name: value for name, value in context.params.items() if value is not None and name not in ("files", *without)
    }
    if "columns" in given:
        items = [[word.strip() for word in item.rsplit("=", 1)] for item in given["columns"].split(",")]
        given["columns"] = dict(items) if all(len(item) == 2 for item in items) else [item[0] for item in items]
    return given


def _console() -> Console:
    # Names are text, and a pipe has no width to wrap to.
    return Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 1000)


def _print_facts(facts: dict[str, str]) -> None:
    width = max(map(len, facts)) + 2
    for label, text in facts.items():
        print(f"{label + ':':<{width}}{text}")


def _print_results(results: Any) -> None:
    from rich.table import Column, Table

    from kerasrl_fx.experiment import report

    rows = report.rows(results.document)
    table = Table(
        *(Column(title, justify="right" if place else "left", overflow="fold") for place, title in enumerate(rows[0])),
        box=None,
        pad_edge=False,
    )
    for row in rows:
        table.add_row(*row.values())
    print(*report.headline(results.document), "", sep="\n")
    _console().print(table)
    print()
    _print_facts(results.verdicts)
    if (
        all(len(entry["failed_folds"]) == entry["folds"] for entry in results.strategies.values() if "folds" in entry)
        and results.document["settings"]["strategy"]
    ):
        raise ValueError("Every fold failed.")


@app.callback(invoke_without_command=True)
def _start(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False
) -> None:
    if version or context.invoked_subcommand is None:
        print(kerasrl_fx.__version__ if version else context.get_help())
        raise typer.Exit


@app.command()
def run(
    context: typer.Context,
    files: AnyFiles = None,
    strategy: Annotated[
        list[str] | None, _option("An agent plus parts, such as dqn+limited. Repeat it to compare.")
    ] = None,
    out: Annotated[Path | None, _option("The folder for the results. Default: a new one under runs/.")] = None,
    train_days: TrainDays = None,
    test_days: TestDays = None,
    folds: Folds = None,
    expanding: Annotated[
        bool | None, _option("Train on all earlier days, or on the last few (default).", "--expanding/--rolling")
    ] = None,
    from_day: From = None,
    to_day: To = None,
    spread_pips: Spread = None,
    seed: Seed = None,
    seeds: Seeds = None,
    jobs: Jobs = 1,
    dask: Dask = None,
    config: Config = None,
    preset: Annotated[
        str | None, _option("'reference': a published DDPG trial that counts only closed trades.")
    ] = None,
    edge: Edge = None,
    pair: Pair = None,
    tz: Tz = None,
    timeframe: Timeframe = None,
    columns: Columns = None,
    dayfirst: Dayfirst = None,
    pip_size: PipSize = None,
) -> None:
    """Walk forward, and compare strategies with staying flat."""
    out = out or Path("runs", time.strftime("%Y-%m-%d-%H%M%S"))
    _print_results(kerasrl_fx.run(files or None, strategy or None, out=out, **_options(context, "strategy", "out")))
    print(f"\nThe report is {out / 'report.html'}, beside results.json and trades.csv.")


@app.command()
def inspect(
    context: typer.Context,
    files: Files,
    pair: Pair = None,
    tz: Tz = None,
    timeframe: Timeframe = None,
    columns: Columns = None,
    dayfirst: Dayfirst = None,
) -> None:
    """Show what is understood from data files."""
    from kerasrl_fx.data.description import describe

    _print_facts(describe(kerasrl_fx.read_bars(files, **_options(context))))


@app.command()
def tune(
    context: typer.Context,
    out: Annotated[Path, _option("The folder for the search. The same command continues it.")],
    files: AnyFiles = None,
    strategy: OneStrategy = None,
    trials: Annotated[int | None, _option("Default: 20.")] = None,
    search_folds: Annotated[
        int | None, _option("Folds, before the final ones, that score each trial. Default: 6.")
    ] = None,
    train_days: TrainDays = None,
    test_days: TestDays = None,
    folds: Folds = None,
    from_day: From = None,
    to_day: To = None,
    spread_pips: Spread = None,
    seed: Seed = None,
    seeds: Seeds = None,
    jobs: Jobs = 1,
    dask: Dask = None,
    config: Config = None,
    edge: Edge = None,
    pair: Pair = None,
    tz: Tz = None,
    timeframe: Timeframe = None,
    columns: Columns = None,
    dayfirst: Dayfirst = None,
    pip_size: PipSize = None,
) -> None:
    """Search for settings, then test the winner once on the final folds."""
    tuned = kerasrl_fx.tune(files or None, **_options(context))
    print(
        f"The best of {len(tuned.trials)} trials:",
        ", ".join(f"{name} = {value:.4g}" for name, value in tuned.best.items()),
        "\n",
    )
    _print_results(tuned.results)
    print(f"\nIts report and settings.toml are in {out / 'final'}.")


@app.command()
def train(
    context: typer.Context,
    out: Annotated[Path, _option("The file to save the agent in.")],
    files: AnyFiles = None,
    strategy: OneStrategy = None,
    train_days: TrainDays = None,
    from_day: From = None,
    to_day: To = None,
    spread_pips: Spread = None,
    seed: Seed = None,
    config: Config = None,
    edge: Edge = None,
    pair: Pair = None,
    tz: Tz = None,
    timeframe: Timeframe = None,
    columns: Columns = None,
    dayfirst: Dayfirst = None,
    pip_size: PipSize = None,
) -> None:
    """Train on the last days of the data, and save the agent."""
    attached = kerasrl_fx.train(files or None, **_options(context)).attachments
    setup = attached["setup"]
    print(
        f"Trained {attached['strategy']} on {setup.pair} from {setup.first_day} to {setup.last_day}, and saved it "
        f"as {out}."
    )
    if setup.synthetic:
        print(f"These are {setup.synthetic}.")
    if attached["stood_aside"]:
        print("It found no edge beyond chance on its held-out days, so it will stay flat.")


@app.command()
def backtest(
    context: typer.Context,
    agent: Annotated[Path, typer.Argument(help="A file from `train`.", show_default=False)],
    files: Files,
    out: Annotated[Path | None, _option("A new CSV file for the ledger.")] = None,
    from_day: From = None,
    to_day: To = None,
    spread_pips: Annotated[float | None, _option("Default: as in training.")] = None,
    pair: Pair = None,
    tz: Tz = None,
    timeframe: Timeframe = None,
    columns: Columns = None,
    dayfirst: Dayfirst = None,
) -> None:
    """Run a saved agent on days that it has not seen."""
    from kerasrl_fx import storage

    storage.refuse_existing(out)
    bars = kerasrl_fx.read_bars(files, **_options(context, "agent", "out", "from_day", "to_day", "spread_pips"))
    statement = kerasrl_fx.backtest(
        kerasrl_fx.load(agent), bars, **_options(context, "agent", "out", "tz", "timeframe", "columns", "dayfirst")
    )
    days = statement.daily.index
    print(f"{bars.attrs['pair'] or 'Tested'}, {days[0]:%Y-%m-%d} to {days[-1]:%Y-%m-%d}:\n{statement}")
    if out:
        storage.write_text(out, statement.ledger.to_csv(index=False))


def main() -> None:
    startup.configure_tensorflow()
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own keeps what reading a file took
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status = app(standalone_mode=False)
    except OSError as error:
        sys.exit(f"Error: {error.filename}: {error.strerror}" if error.filename else f"Error: {error}")
    except (ValueError, ImportError) as error:
        sys.exit(f"Error: {' '.join(str(error).split())}")
    except Exception as error:
        if not hasattr(error, "format_message"):  # a wrong flag; Typer keeps that class private
            raise
        print(f"Error: {error.format_message()}", file=sys.stderr)
        sys.exit(2)
    if status == 130:
        print("Stopped. Finished folds are kept: run it again with the same --out to go on.", file=sys.stderr)
    sys.exit(status)
