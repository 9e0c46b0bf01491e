"""`run`: train on some days, test on the next, move on, and compare the strategies."""

from collections.abc import Sequence
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from kerasrl_fx.experiment.folder import RunFolder
from kerasrl_fx.experiment.jobs import Job, Outcomes, Workers, all_jobs
from kerasrl_fx.experiment.preparation import Run, prepare
from kerasrl_fx.experiment.results import Results
from kerasrl_fx.experiment.strategies import Strategy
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
    workers = Workers(jobs, dask)
    return carry_out(Run.of(*prepare(bars, strategies, features, reward, **options)), out, workers, progress)


def carry_out(run: Run, out: PathLike | None, workers: Workers, progress: bool) -> Results:
    folder = None if out is None else RunFolder(out, run.identity)
    if folder:
        write_text(folder.path / "settings.toml", run.settings.as_toml())
    done = _complete(all_jobs(run.settings, run.folds), run.market, folder, workers, progress)
    workers.dismiss()
    results = summarise(run, done)
    if folder:
        results.write(folder.path)
    return results


def _complete(jobs: list[Job], market: Market, folder: RunFolder | None, workers: Workers, progress: bool) -> Outcomes:
    """Every job's outcome, from the folder where it is there already."""
    done = {job.key: stored for job in jobs if folder and (stored := folder.get(job.key))}
    left = [job for job in jobs if job.key not in done]
    console = Console(stderr=True, quiet=not progress, force_jupyter=False, highlight=False)
    if done:
        console.print(f"{len(done)} of {len(jobs)} folds are already in the folder, and are not trained again.")
    if left:
        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        # Transient until it is complete, so that an error stands alone.
        with Progress(*columns, console=console, refresh_per_second=2, transient=True) as bar:
            console.quiet = not (progress and console.is_terminal)
            task = bar.add_task("Training", total=len(jobs), completed=len(done))
            for outcome in workers.work_all(left, market):
                done[outcome.key] = outcome
                if folder:
                    folder.put(outcome)
                bar.advance(task)
            bar.live.transient, console.quiet = False, not progress
    return done
