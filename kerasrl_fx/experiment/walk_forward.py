"""`run`: train on some days, test on the next, move on, and compare the strategies."""

import uuid
from collections.abc import Sequence
from typing import Any

import pandas as pd
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from kerasrl_fx import checks
from kerasrl_fx.experiment.folder import RunFolder
from kerasrl_fx.experiment.folds import Fold, plan, prepare
from kerasrl_fx.experiment.jobs import Done, Job, work_all
from kerasrl_fx.experiment.results import Results
from kerasrl_fx.experiment.settings import Settings
from kerasrl_fx.experiment.strategies import Strategy, code_identity
from kerasrl_fx.experiment.summary import summarise
from kerasrl_fx.market.market import Market
from kerasrl_fx.storage import PathLike, write_text


def run(
    bars: Any = None,
    strategies: Sequence[str | Strategy] | str | None = None,
    *,
    out: PathLike | None = None,
    jobs: int = 1,
    dask: str | None = None,
    features: Any = None,
    reward: Any = None,
    progress: bool = True,
    **options: Any,
) -> Results:
    """Walk forward over `bars` (files or a DataFrame; by default a synthetic market with a planted edge).

    `options` are `config` (a TOML file), `preset`, and any setting of docs/settings.md by its name, such
    as `train_days`, `folds`, `seeds`, `spread_pips` or `gamma`. With `out`, folds are stored as they
    finish and the same call completes an interrupted run.
    """
    settings, frame, market = prepare(bars, strategies, features, reward, **options)
    return run_prepared(settings, frame, market, out, jobs, dask, progress)


def run_prepared(
    settings: Settings,
    bars: pd.DataFrame,
    market: Market,
    out: PathLike | None,
    jobs: int,
    dask: str | None,
    progress: bool,
) -> Results:
    folds = plan(market.dates, settings.walk)
    folder = None if out is None else RunFolder(out, identity(settings, market))
    if folder:
        write_text(folder.path / "settings.toml", settings.as_toml())
    done = complete(settings, market, folds, folder, jobs, dask, progress)
    results = summarise(settings, bars, market, folds, done)
    if folder:
        results.write(folder.path)
    return results


def identity(settings: Settings, market: Market) -> dict[str, Any]:
    """All that decides a run's results. The data counts by its content, wherever the files lie."""
    described = settings.as_dict()
    described["data"] = {"fingerprint": market.fingerprint()}
    own = {strategy.name: {"spec": strategy.spec, **strategy.own_code()} for strategy in settings.strategies}
    return described | {"code": own | {"reward": market.reward and code_identity(market.reward)}}


def complete(
    settings: Settings,
    market: Market,
    folds: list[Fold],
    folder: RunFolder | None,
    workers: int,
    dask: str | None,
    progress: bool,
) -> dict[tuple[str, int, str], Done]:
    """Every job's outcome, from the folder where it is there already."""
    if workers != -1:
        checks.whole("jobs", workers)
    jobs = [
        Job(strategy, seed, fold)
        for strategy in settings.strategies
        for seed in settings.walk.all_seeds
        for fold in folds
    ]
    done = {job.key: stored for job in jobs if folder and (stored := folder.get(job.key))}
    left = [job for job in jobs if job.key not in done]
    console = Console(stderr=True, quiet=not progress, force_jupyter=False)
    if done:
        console.print(
            f"{len(done)} of {len(jobs)} folds are already in the folder, and are not trained again.", highlight=False
        )
    if left:
        needed = market.between(folds[0].train_from, folds[-1].test_to)
        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        # Transient until it is complete, so that an error stands alone.
        with Progress(*columns, console=console, refresh_per_second=2, transient=True) as bar:
            console.quiet = not (progress and console.is_terminal)
            task = bar.add_task("Training", total=len(jobs), completed=len(done))
            for outcome in work_all(left, needed, uuid.uuid4().hex, workers, dask):
                done[outcome.key] = outcome
                if folder:
                    folder.put(outcome)
                bar.advance(task)
            bar.live.transient, console.quiet = False, not progress
    return done
