"""The `kerasrl-fx` command. It parses and prints; heavy imports wait until a command needs them."""

import os
import sys
import time
import warnings
from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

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


def _argument(text: str) -> Any:
    return typer.Argument(help=text, show_default=False)


Files = Annotated[list[Path], _argument("CSV, zip or Parquet files, or a folder.")]
AnyFiles = Annotated[
    list[Path] | None, _argument("CSV, zip or Parquet files, or a folder. Default: a synthetic market.")
]
OneStrategy = Annotated[str | None, _option("Default: dqn+counterfactual+validated.")]

# Flags that several commands share, under the names of the Python calls' arguments.
Flags = dict[str, tuple[type, Any]]
READING: Flags = {
    "pair": (str, _option("Such as USDJPY. Default: from the file or its name.")),
    "tz": (str, _option("The clock of stamps without one: UTC, Asia/Tokyo, NY+7, ...")),
    "timeframe": (str, _option("Resample to this bar size, such as 5min.")),
    "columns": (str, _option("Roles in order (date,open,...) or by header (Last=close,...).")),
    "simulated": (bool, _option("The prices are made up, so an incredible edge is believed.", "--simulated")),
    "dayfirst": (bool, _option("How to read 01/02/2024.", "--dayfirst/--no-dayfirst")),
}
DAYS: Flags = {
    "from_day": (str, _option("The first day, such as 2019-06-01.", "--from")),
    "to_day": (str, _option("The last day.", "--to")),
}
TRAINING: Flags = {
    "train_days": (int, _option("Days to train on. Default: 10.")),
    "spread_pips": (float, _option("Default: the file's own, else 1.0.")),
    "pip_size": (float, _option("For an instrument that is not a currency pair.")),
    "seed": (int, _option("Default: 0.")),
    "edge": (str, _option("Without files, the edge to plant: trend (default), reversion, time-of-day or none.")),
    "config": (Path, _option("A TOML file with any of the settings. Flags override it.")),
}
WALKING: Flags = {
    "test_days": (int, _option("Days that each fold is tested on. Default: 1.")),
    "folds": (str, _option("How many of the last test periods, or 'all'. Default: 6.")),
    "expanding": (bool, _option("Train on all earlier days, or on the last few (default).", "--expanding/--rolling")),
    "seeds": (int, _option("Repeat with this many seeds. Default: 1.")),
    "jobs": (int, _option("Worker processes, or -1 for one a core. Default: 1.")),
    "dask": (str, _option("The address of a Dask scheduler to run the folds on.")),
}


def command(flags: Flags) -> Callable[[Any], Any]:
    """Register a command whose `**options` are these flags."""

    def register(function: Any) -> Any:
        own = [each for each in signature(function).parameters.values() if each.kind != each.VAR_KEYWORD]
        shared = [
            Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option])
            for name, (kind, option) in flags.items()
        ]
        function.__signature__ = Signature([*own, *shared])
        return app.command()(function)

    return register


def _given(**options: Any) -> dict[str, Any]:
    """The flags that were given, as keyword arguments for the Python call."""
    given = {name: value for name, value in options.items() if value is not None}
    if "columns" in given:
        items = [[word.strip() for word in item.rsplit("=", 1)] for item in given["columns"].split(",")]
        given["columns"] = dict(items) if all(len(item) == 2 for item in items) else [item[0] for item in items]
    return given


def _print_facts(facts: dict[str, str]) -> None:
    width = max(map(len, facts)) + 2
    for label, text in facts.items():
        print(f"{label + ':':<{width}}{text}")


def _print_results(results: Any) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    from kerasrl_fx.reporting import report

    rows = report.rows(results.document)
    columns = (
        Column(title, justify="right" if place else "left", overflow="fold") for place, title in enumerate(rows[0])
    )
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row.values())
    print(*report.headline(results.document), "", sep="\n")
    # Names are text, and a pipe has no width to wrap to.
    Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 1000).print(table)
    print()
    _print_facts(results.verdicts)
    learners = [entry for entry in results.strategies.values() if "folds" in entry]
    if learners and all(len(entry["failed_folds"]) == entry["folds"] for entry in learners):
        raise ValueError("Every fold failed.")


@app.callback(invoke_without_command=True)
def _start(context: typer.Context, version: Annotated[bool, _option("Show the version.", "--version")] = False) -> None:
    if version or context.invoked_subcommand is None:
        print(kerasrl_fx.__version__ if version else context.get_help())
        raise typer.Exit


@command(TRAINING | WALKING | DAYS | READING)
def run(
    files: AnyFiles = None,
    strategy: Annotated[
        list[str] | None, _option("An agent plus parts, such as dqn+limited. Repeat it to compare.")
    ] = None,
    out: Annotated[Path | None, _option("The folder for the results. Default: a new one under runs/.")] = None,
    preset: Annotated[
        str | None, _option("'reference': a published DDPG trial that counts only closed trades.")
    ] = None,
    **options: Any,
) -> None:
    """Walk forward, and compare strategies with staying flat."""
    out = out or Path("runs", time.strftime("%Y-%m-%d-%H%M%S"))
    _print_results(kerasrl_fx.run(files or None, strategy or None, out=out, **_given(preset=preset, **options)))
    print(f"\nThe report is {out / 'report.html'}, beside results.json and trades.csv.")


@command(READING)
def inspect(files: Files, **options: Any) -> None:
    """Show what is understood from data files."""
    from kerasrl_fx.data.description import describe

    _print_facts(describe(kerasrl_fx.read_bars(files, **_given(**options))))


@command(TRAINING | WALKING | DAYS | READING)
def tune(
    out: Annotated[Path, _option("The folder for the search. The same command continues it.")],
    files: AnyFiles = None,
    strategy: OneStrategy = None,
    trials: Annotated[int | None, _option("Default: 20.")] = None,
    search_folds: Annotated[
        int | None, _option("Folds, before the final ones, that score each trial. Default: 6.")
    ] = None,
    **options: Any,
) -> None:
    """Search for settings, then test the winner once on the final folds."""
    tuned = kerasrl_fx.tune(
        files or None, strategy, out=out, **_given(trials=trials, search_folds=search_folds, **options)
    )
    best = ", ".join(f"{name} = {value:.4g}" for name, value in tuned.best.items())
    print(f"The best of {len(tuned.trials)} trials: {best}\n")
    _print_results(tuned.results)
    print(f"\nIts report and settings.toml are in {out / 'final'}.")


@command(TRAINING | DAYS | READING)
def train(
    out: Annotated[Path, _option("The file to save the agent in.")],
    files: AnyFiles = None,
    strategy: OneStrategy = None,
    **options: Any,
) -> None:
    """Train on the last days of the data, and save the agent."""
    attached = kerasrl_fx.train(files or None, strategy, out=out, **_given(**options)).attachments
    setup = attached["setup"]
    days = f"{setup.first_day} to {setup.last_day}"
    print(f"Trained {attached['strategy']} on {setup.contract.pair}, {days}. Saved as {out}.")
    if setup.synthetic:
        print(f"These are {setup.synthetic}.")
    if attached["stood_aside"]:
        print("It found no edge beyond chance on its held-out days, so it will stay flat.")


@command(DAYS | READING)
def backtest(
    agent: Annotated[Path, _argument("A file from `train`.")],
    files: Files,
    out: Annotated[Path | None, _option("A new CSV file for the ledger.")] = None,
    spread_pips: Annotated[float | None, _option("Default: as in training.")] = None,
    **options: Any,
) -> None:
    """Run a saved agent on days that it has not seen."""
    from kerasrl_fx import storage

    storage.refuse_existing(out)
    statement = kerasrl_fx.backtest(agent, files, **_given(spread_pips=spread_pips, **options))
    days = statement.daily.index
    print(f"{statement.market.pair}, {days[0]:%Y-%m-%d} to {days[-1]:%Y-%m-%d}:\n{statement}")
    if out:
        storage.write_text(out, statement.ledger.to_csv(index=False))


def main() -> None:
    startup.configure_tensorflow()
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own keeps what reading a file took
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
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
