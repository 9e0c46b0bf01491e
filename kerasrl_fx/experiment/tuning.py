"""`tune`: Bayesian search over settings on earlier days, then one test of the winner on the last ones."""

import dataclasses
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from rich.console import Console
from rich.progress import track

from kerasrl_fx import checks
from kerasrl_fx.experiment.folder import FORMAT_VERSION, RunFolder
from kerasrl_fx.experiment.folds import DEFAULT_FOLDS, Fold, plan
from kerasrl_fx.experiment.identity import code_identity, run_identity
from kerasrl_fx.experiment.jobs import Workers, all_jobs
from kerasrl_fx.experiment.preparation import Run, prepare
from kerasrl_fx.experiment.results import Results
from kerasrl_fx.experiment.settings import Settings
from kerasrl_fx.experiment.settlement import Settlement
from kerasrl_fx.experiment.strategies import MAIN_STRATEGY, Strategy
from kerasrl_fx.experiment.walk_forward import carry_out
from kerasrl_fx.market.market import Market
from kerasrl_fx.storage import PathLike, read_versioned, write_text


@dataclass
class Tuned:
    best: dict[str, Any]  # the winning settings
    trials: pd.DataFrame  # scores are mean daily profits on the search days, so the best is flattered
    results: Results  # the winner on the final test days


def default_space(trial: Any, strategy: Strategy) -> dict[str, Any]:
    """Ranges around the strategy's own settings."""
    learning, parts = strategy.learning, strategy.parts
    trial.suggest_float("learning_rate", learning.learning_rate / 10, learning.learning_rate * 5, log=True)
    trial.suggest_float("gamma", 0.5, 0.99)
    if "counterfactual" in parts:
        trial.suggest_float("sparsity", 2e-4, 2e-2, log=True)
    elif strategy.continuous:
        trial.suggest_float("noise", 0.05, 1.0, log=True)
    elif strategy.agent in ("dqn", "sarsa"):
        trial.suggest_float("eps", 0.02, 1.0, log=True)
    if "thresholded" in parts:
        trial.suggest_float("q_th", 0.01, 1.0, log=True)
    if "limited" in parts:
        trial.suggest_int("max_changes", 1, 8)
        trial.suggest_int("change_window", 10, 240, log=True)
    return dict(trial.params)


def tune(
    bars: Any = None,
    strategy: str | Strategy | None = None,
    *,
    out: PathLike,
    trials: int = 20,
    search_folds: int = DEFAULT_FOLDS,
    space: Callable[[Any, Strategy], dict[str, Any]] = default_space,
    jobs: int = 1,
    dask: str | None = None,
    features: Any = None,
    reward: Any = None,
    progress: bool = True,
    **options: Any,
) -> Tuned:
    """Search on the `search_folds` folds before those that `run` would test, which are cut off meanwhile.

    `space(trial, strategy)` asks an Optuna trial for settings. Each trial is stored in `out` as it
    finishes, and the same call continues the search.
    """
    optuna = checks.extra("optuna", "tune")
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    trials, search_folds = checks.whole("trials", trials), checks.whole("search_folds", search_folds)
    settings, frame, market = prepare(
        bars, strategy, features, reward, search_folds, default_strategies=[MAIN_STRATEGY], **options
    )
    chosen, workers = settings.only_strategy("tune"), Workers(jobs, dask)
    earlier = market.between(market.dates[0], plan(market.dates, settings.walk)[0].train_to)
    needed = settings.walk.train_days + search_folds * settings.walk.test_days
    if len(earlier.dates) < needed:
        raise ValueError(
            f"The search needs {needed} trading days before the final folds, and has {len(earlier.dates)}. "
            "Bring more data, or lower --search-folds, --folds or --train-days."
        )
    folds = plan(earlier.dates, dataclasses.replace(settings.walk, folds=search_folds, from_day=None, to_day=None))
    earlier = earlier.between(folds[0].train_from, folds[-1].test_to)
    search = {"folds": search_folds, "space": code_identity(space)}
    folder = RunFolder(out, run_identity(settings, market) | {"search": search})
    file = folder.path / "trials.json"
    finished = read_versioned(file.read_bytes(), FORMAT_VERSION, file)["trials"] if file.exists() else []
    if len(finished) < trials and (folder.path / "final").exists():
        raise ValueError(f"{out} has already tested its winner on the final days. Searching on would tune on them.")

    def with_settings(values: dict[str, Any]) -> Settings:
        return dataclasses.replace(settings, strategies=(chosen.with_settings(dict(chosen.settings) | values),))

    console = Console(stderr=True, quiet=not progress, force_jupyter=False)
    for number in track(range(len(finished), trials), "Searching", console=console):
        trial = _next_trial(optuna, finished, settings.walk.seed + number)
        values = space(trial, chosen)
        score, error = _score(with_settings(values), earlier, folds, workers)
        distributions = {
            name: optuna.distributions.distribution_to_json(each) for name, each in trial.distributions.items()
        }
        finished.append(
            {"settings": values, "score": score, "error": error, "params": trial.params, "distributions": distributions}
        )
        write_text(file, json.dumps({"format_version": FORMAT_VERSION, "trials": finished}, indent=1))

    scored = [each for each in finished if each["score"] is not None]
    if not scored:
        raise ValueError(f"Every trial failed. The first: {finished[0]['error']}")
    best = max(scored, key=lambda each: each["score"])["settings"]
    results = carry_out(Run.of(with_settings(best), frame, market), folder.path / "final", workers, progress)
    return Tuned(best, pd.DataFrame([{**each["settings"], "score": each["score"]} for each in finished]), results)


def _next_trial(optuna: Any, finished: list[dict[str, Any]], seed: int) -> Any:
    """Built afresh from the stored trials, so that an interrupted search asks what an unbroken one would."""
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=6))
    for each in finished:
        if each["score"] is not None:
            distributions = {
                name: optuna.distributions.json_to_distribution(text) for name, text in each["distributions"].items()
            }
            study.add_trial(
                optuna.trial.create_trial(params=each["params"], distributions=distributions, value=each["score"])
            )
    return study.ask()


def _score(settings: Settings, market: Market, folds: list[Fold], workers: Workers) -> tuple[float | None, str | None]:
    """The mean daily profit, or why there is none."""
    done = list(workers.work_all(all_jobs(settings, folds), market))
    if errors := [each.error for each in done if each.error]:
        return None, errors[0]
    days = Settlement(market, folds)
    statements = [days.settle_folds([each for each in done if each.key[1] == seed]) for seed in settings.walk.all_seeds]
    return float(np.mean([each.daily["net_pnl"].mean() for each in statements if each])), None
