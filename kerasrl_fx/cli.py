"""The `kerasrl-fx` command. It parses and prints; heavy imports wait until a command needs them."""

import os
import sys
import time
import warnings
from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Protocol, runtime_checkable

import typer
from typer.models import ArgumentInfo, OptionInfo

import kerasrl_fx
from kerasrl_fx.compat import startup

if TYPE_CHECKING:
    from kerasrl_fx.reporting.results import Results

app = typer.Typer(
    help="Does this agent have an edge? Reinforcement learning on FX bars, judged on unseen days.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _option(text: str, *names: str) -> OptionInfo:
    option: OptionInfo = typer.Option(*names, help=text, show_default=False)
    return option


def _argument(text: str) -> ArgumentInfo:
    argument: ArgumentInfo = typer.Argument(help=text, show_default=False)
    return argument


Files = Annotated[list[Path], _argument("CSV, zip, Parquet or spreadsheet files, or a folder.")]
AnyFiles = Annotated[
    list[Path] | None, _argument("Files or folders, of one pair or several. Default: a synthetic market.")
]
OneStrategy = Annotated[str | None, _option("An agent plus parts, the planner or a rule. Default: dqn+forecast.")]

# Flags that several commands share, under the names of the Python calls' arguments.
Flags = dict[str, tuple[type, OptionInfo]]
READING: Flags = {
    "pair": (str, _option("Such as USDJPY. Default: from the file or its name.")),
    "tz": (str, _option("The clock of stamps without one: UTC, Asia/Tokyo, NY+7, ...")),
    "timeframe": (str, _option("Resample to this bar size, such as 5min.")),
    "columns": (str, _option("Roles in order (date,open,...) or by header (Last=close,...).")),
    "dayfirst": (bool, _option("How to read 01/02/2024.", "--dayfirst/--no-dayfirst")),
    "simulated": (bool, _option("The prices are made up, so an incredible edge is believed.", "--simulated")),
}
TRADING: Flags = {
    "from_day": (str, _option("The first day, such as 2019-06-01.", "--from")),
    "to_day": (str, _option("The last day.", "--to")),
    "spread_pips": (float, _option("Default: the file's own, else the pair's usual one.")),
    "pip_size": (float, _option("For an instrument whose pip is not known.")),
    "commission_per_lot": (float, _option("Money for each lot traded, each way.")),
    "overnight": (bool, _option("Hold positions overnight. Default: from 4-hour bars up.", "--overnight/--intraday")),
    "rates": (Path, _option("A CSV table of interest rates by date and currency, from which swap follows.")),
    "swap_markup": (float, _option("The broker's, in percent a year, on top of --rates. Default: 1.")),
    "set": (list[str], _option("Any setting, as NAME=VALUE. NAME=1,4,8 makes a variant for each. Repeatable.")),
    "plugin": (list[Path], _option("A Python file whose functions and classes other flags and settings can name.")),
}
TRAINING: Flags = {
    "train_days": (int, _option("Train on only this many of the latest days. Default: on all earlier ones.")),
    "features": (str, _option("Columns, such as rsi,mood, or a function from --plugin.")),
    "model": (str, _option("A function from --plugin that builds the Q-network or the actor.")),
    "policy": (str, _option("A policy from --plugin.")),
    "reward": (str, _option("A reward function from --plugin.")),
    "pooled": (bool, _option("Train one learner on all the pairs.", "--pooled")),
    "seed": (int, _option("Default: 0.")),
    "edge": (str, _option("Without files, the edge to plant: trend (default), reversion, time-of-day or none.")),
    "config": (Path, _option("A TOML file with any of the settings. Flags override it.")),
}
WALKING: Flags = {
    "test_days": (int, _option("Days that each fold is tested on. Default: fitted to the data.")),
    "folds": (str, _option("How many test periods, or 'all'. Default: as many as a short wait allows.")),
    "expanding": (bool, _option("Train on all earlier days, or on the last --train-days.", "--expanding/--rolling")),
    "seeds": (int, _option("Repeat with this many seeds. Default: 1.")),
    "benchmark": (str, _option("Compare every strategy with this one too.")),
    "currency": (str, _option("Convert profits to this currency, at the rates in the files.")),
    "jobs": (int, _option("Worker processes, or -1 for one a core. Default: threads in this one.")),
    "dask": (str, _option("The address of a Dask scheduler to run the folds on.")),
}
_Command = Callable[..., None]


def command(flags: Flags) -> Callable[[_Command], _Command]:
    """Register a command whose `**options` are these flags."""

    def register(function: _Command) -> _Command:
        own = [each for each in signature(function).parameters.values() if each.kind != each.VAR_KEYWORD]
        shared = [
            Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option])
            for name, (kind, option) in flags.items()
        ]
        vars(function)["__signature__"] = Signature([*own, *shared])
        return app.command()(function)

    return register


def _given(**options: Any) -> dict[str, Any]:
    """The flags that were given, as keyword arguments for the Python call."""
    given = {name: value for name, value in options.items() if value not in (None, [])}
    if "columns" in given:
        items = [[word.strip() for word in item.rsplit("=", 1)] for item in given["columns"].split(",")]
        given["columns"] = dict(items) if all(len(item) == 2 for item in items) else [item[0] for item in items]
    if "," in given.get("features", ""):
        given["features"] = [name.strip() for name in given["features"].split(",")]
    for setting in given.pop("set", []):
        name, equals, text = (word.strip() for word in setting.partition("="))
        name = name.lower().replace("-", "_")
        if not (equals and text):
            raise ValueError(f"--set takes NAME=VALUE, such as max_changes=1,4,8, not {setting!r}.")
        if name in given:
            raise ValueError(f"{name} is given twice. To compare several values, write --set {name}=1,4,8.")
        given[name] = _values(text)
    return given


def _values(text: str) -> object:
    """Spelt as in the TOML file, except that words need no quotes. Several make a list."""
    import msgspec

    try:
        values = msgspec.toml.decode(f"values = [{text}]")["values"]
    except msgspec.DecodeError:
        values = [word.strip() for word in text.split(",")]
    return values[0] if len(values) == 1 else values


def _print_facts(facts: dict[str, str]) -> None:
    width = max(map(len, facts)) + 2
    for label, text in facts.items():
        print(f"{label + ':':<{width}}{text}")


def _print_results(results: "Results") -> None:
    print(results)
    learners = [each for each in results.summary.strategies.values() if each.folds]
    if learners and all(len(each.failed_folds or ()) == each.folds for each in learners):
        raise ValueError("Every fold failed.")


@app.callback(invoke_without_command=True)
def _start(context: typer.Context, version: Annotated[bool, _option("Show the version.", "--version")] = False) -> None:
    if version or context.invoked_subcommand is None:
        print(kerasrl_fx.__version__ if version else context.get_help())
        raise typer.Exit


@command(TRAINING | WALKING | TRADING | READING)
def run(
    files: AnyFiles = None,
    strategy: Annotated[
        list[str] | None, _option("Such as dqn+limited, planner, ma-cross, or one from --plugin. Repeat it to compare.")
    ] = None,
    positions: Annotated[
        list[str] | None, _option("A rule to judge: a column of targets from -1 to 1, or a function from --plugin.")
    ] = None,
    out: Annotated[Path | None, _option("The folder for the results. Default: a new one under runs/.")] = None,
    preset: Annotated[
        str | None, _option("'reference': a published DDPG trial that counts only closed trades.")
    ] = None,
    **options: Any,
) -> None:
    """Walk forward, and compare strategies with staying flat."""
    out = out or Path("runs", time.strftime("%Y-%m-%d-%H%M%S"))
    strategies: list[str | kerasrl_fx.Strategy] = [*(strategy or [])]
    strategies += [kerasrl_fx.Strategy.from_positions(each) for each in positions or []]
    _print_results(kerasrl_fx.run(files or None, strategies or None, out=out, **_given(preset=preset, **options)))
    print(f"\nThe report is {out / 'report.html'}, beside results.json and trades.csv.")


@command(READING)
def inspect(files: Files, **options: Any) -> None:
    """Show what is understood from data files."""
    from kerasrl_fx.data.description import describe

    _print_facts(describe(kerasrl_fx.read_bars(files, **_given(**options))))


@command(TRAINING | WALKING | TRADING | READING)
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
    best = ", ".join(
        f"{name} = {value:.4g}" if isinstance(value, float) else f"{name} = {value}"
        for name, value in tuned.best.items()
    )
    print(f"The best of {len(tuned.trials)} trials: {best}\n")
    _print_results(tuned.results)
    print(f"\nIts report and settings.toml are in {out / 'final'}.")


@command(TRAINING | TRADING | READING)
def train(
    out: Annotated[Path, _option("The file to save the agent in.")],
    files: AnyFiles = None,
    strategy: OneStrategy = None,
    **options: Any,
) -> None:
    """Train one strategy on the data, and save it."""
    attached = kerasrl_fx.train(files or None, strategy, out=out, **_given(**options)).attachments
    setup = attached["setup"]
    days = f"{setup.first_day} to {setup.last_day}"
    print(f"Trained {attached['strategy']} on {setup.contract.pair}, {days}. Saved as {out}.")
    if setup.synthetic:
        print(f"These are {setup.synthetic}.")
    if attached["stood_aside"]:
        print("It found no edge beyond chance in its training days, so it will stay flat.")


@command(TRADING | READING)
def backtest(
    agent: Annotated[str, _argument("A file from `train`, or a rule such as ma-cross or one from --plugin.")],
    files: Files,
    out: Annotated[Path | None, _option("A new CSV file for the ledger.")] = None,
    **options: Any,
) -> None:
    """Run a saved agent or a rule on days that it has not seen, and give a verdict."""
    from kerasrl_fx import storage

    storage.refuse_existing(out)
    statement = kerasrl_fx.backtest(agent, files, **_given(**options))
    days = statement.daily.index
    print(f"{statement.market.pair}, {days[0]:%Y-%m-%d} to {days[-1]:%Y-%m-%d}:\n{statement}")
    if out:
        storage.write_text(out, statement.ledger.to_csv(index=False))


@app.command()
def upgrade(
    paths: Annotated[list[Path], _argument("Scripts, notebooks or folders.")],
    write: Annotated[bool, _option("Apply the changes. Without it they are only shown.", "--write")] = False,
) -> None:
    """Rewrite keras-rl code for today's Keras, gym and NumPy."""
    from kerasrl_fx.upgrade import upgrade

    report = upgrade(paths, write)
    print(report)
    if report.failed:
        raise typer.Exit(1)


@runtime_checkable
class _UsageError(Protocol):
    """A wrong flag. Typer keeps its class private."""

    def format_message(self) -> str: ...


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
        if not isinstance(error, _UsageError):
            raise
        print(f"Error: {error.format_message()}", file=sys.stderr)
        sys.exit(2)
    if status == 130:
        print("Stopped. Finished folds are kept: run it again with the same --out to go on.", file=sys.stderr)
    sys.exit(status)
