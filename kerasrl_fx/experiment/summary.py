"""From every fold's decisions to a run's results: profits, baselines and the optimum."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from kerasrl_fx import __version__
from kerasrl_fx.experiment import optimum
from kerasrl_fx.experiment.jobs import Done, Outcomes
from kerasrl_fx.experiment.preparation import Run
from kerasrl_fx.experiment.results import FORMAT_VERSION, Results
from kerasrl_fx.experiment.settlement import Settlement
from kerasrl_fx.experiment.strategies import BASELINES, Strategy
from kerasrl_fx.experiment.verdicts import judge
from kerasrl_fx.market.statement import Statement


class _Book:
    """Collects each strategy's figures, ledger and positions."""

    def __init__(self, flat: Statement, seeds: range) -> None:
        self._flat, self._seeds = flat, seeds
        self.entries: dict[str, dict[str, Any]] = {}
        self.history = flat.history[["day", "close"]].copy()
        self._ledgers: list[pd.DataFrame] = []

    def enter(self, name: str, statements: Iterable[Statement | None]) -> dict[str, Any]:
        """A statement for each seed, or None where all its folds failed. A year's take 15 MB each, so none is kept."""
        no_days, dailies, metrics = self._flat.daily * np.nan, [], []
        for seed, statement in zip(self._seeds, statements, strict=False):
            dailies.append(statement.daily.reindex(no_days.index) if statement else no_days)
            if statement:
                metrics.append(statement.metrics)
                self._ledgers.append(statement.ledger.assign(strategy=name, seed=seed))
            if statement and seed == self._seeds[0]:
                self.history[f"position:{name}"] = statement.history["position"].astype(np.float32)
        net, realised = (np.array([daily[column] for daily in dailies]) for column in ("net_pnl", "realised_pnl"))
        self.entries[name] = _entry(no_days.index, net, realised, metrics or [dict.fromkeys(self._flat.metrics)])
        return self.entries[name]

    def trades(self) -> pd.DataFrame:
        trades = pd.concat([each for each in self._ledgers if len(each)] or self._ledgers[:1], ignore_index=True)
        return trades[["strategy", "seed", *self._flat.ledger.columns]]


def summarise(run: Run, done: Outcomes) -> Results:
    settings, market, seeds = run.settings, run.market, run.settings.walk.all_seeds
    settlement = Settlement(market, run.folds)
    book = _Book(settlement.baseline("flat", 0), seeds)
    for strategy in settings.strategies:
        by_seed = [[done[strategy.name, seed, fold.test_from] for fold in run.folds] for seed in seeds]
        entry = book.enter(strategy.name, map(settlement.settle_folds, by_seed))
        entry |= _training([each for row in by_seed for each in row])
    for name in BASELINES:
        book.enter(name, (settlement.baseline(name, seed) for seed in (seeds if name == "random" else seeds[:1])))
    judge(book.entries)
    if run.planted is not None:
        _compare_with_optimum(book, run.planted, settlement, settings.strategies)

    document = {
        "format_version": FORMAT_VERSION,
        "kerasrl_fx": __version__,
        "pair": market.pair,
        "currency": market.pair[3:] if len(market.pair) == 6 else "quote currency",
        "synthetic": market.synthetic,
        "settings": settings.as_dict(),
        "assumptions": run.assumptions,
        "folds": [fold._asdict() for fold in run.folds],
        "strategies": book.entries,
    }
    return Results(document, book.trades(), book.history)


def _compare_with_optimum(
    book: _Book, bars: pd.DataFrame, settlement: Settlement, strategies: Iterable[Strategy]
) -> None:
    """A strategy with a minimum hold is measured against that limit's own optimum."""
    market, holds = settlement.market, dict.fromkeys(book.entries, 1)
    for strategy in strategies:
        if "limited" in strategy.parts and strategy.learning.max_changes == 1:
            holds[strategy.name] = strategy.learning.change_window
    for hold in sorted(set(holds.values())):
        lots = optimum.best_actions(bars, market, settlement.all_episodes, hold) - market.rules.max_lots
        best = book.enter("optimum" if hold == 1 else f"optimum (hold {hold})", [settlement.settle(lots)])
        best["verdict"] = "Knows the planted edge: the best policy after costs, on average."
        for entry in (best, *(book.entries[name] for name in holds if holds[name] == hold)):
            if entry["net_pnl"] is not None and best["net_pnl"] > 0:
                entry["share_of_optimum"] = entry["net_pnl"] / best["net_pnl"]


def _entry(dates: pd.Index, net: np.ndarray, realised: np.ndarray, metrics: list[dict[str, Any]]) -> dict[str, Any]:
    """Means over seeds. A day on which any seed's fold failed has no figure."""

    def by_date(values: np.ndarray) -> dict[str, float | None]:
        return {
            f"{date:%Y-%m-%d}": None if np.isnan(value) else float(value)
            for date, value in zip(dates, values, strict=True)
        }

    entry: dict[str, Any] = {}
    for name in metrics[0]:
        known = [each[name] for each in metrics if each[name] is not None]
        entry[name] = (known[0] if len(known) == 1 else float(np.mean(known))) if known else None
    return entry | {
        "daily_pnl": by_date(net.mean(axis=0)),
        "daily_realised_pnl": by_date(realised.mean(axis=0)),
        "daily_pnl_by_seed": [list(by_date(row).values()) for row in net],
    }


def _training(folds: list[Done]) -> dict[str, Any]:
    finished = [each for each in folds if not each.error]
    blocked = [each.blocked for each in finished if each.blocked is not None]
    validated = any(each.stood_aside is not None for each in finished)
    return {
        "folds": len(folds),
        "failed_folds": [
            {"seed": each.key[1], "test_from": each.key[2], "error": each.error} for each in folds if each.error
        ],
        "stood_aside": sum(bool(each.stood_aside) for each in finished) if validated else None,
        "blocked_share": float(np.mean(blocked)) if blocked else None,
        "learning_curve": np.mean([each.curve for each in finished], axis=0).tolist() if finished else [],
    }
