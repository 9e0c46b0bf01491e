"""From every fold's decisions to a run's results: baselines, profits, statistics and verdicts."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from kerasrl_fx import __version__
from kerasrl_fx.data.clock import DAY
from kerasrl_fx.data.description import describe
from kerasrl_fx.data.synthetic import Edge
from kerasrl_fx.experiment import optimum, statistics
from kerasrl_fx.experiment.folds import Fold
from kerasrl_fx.experiment.jobs import Done
from kerasrl_fx.experiment.results import FORMAT_VERSION, Results
from kerasrl_fx.experiment.settings import Settings
from kerasrl_fx.experiment.settlement import Settlement
from kerasrl_fx.experiment.strategies import BASELINES
from kerasrl_fx.market.market import Market
from kerasrl_fx.market.rules import DEFAULT_SPREAD_PIPS
from kerasrl_fx.market.statement import Statement

EPSILON_GREEDY = "dqn"
Outcomes = dict[tuple[str, int, str], Done]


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


def summarise(settings: Settings, bars: pd.DataFrame, market: Market, folds: list[Fold], done: Outcomes) -> Results:
    settlement, seeds = Settlement(market, folds), settings.walk.all_seeds
    book = _Book(settlement.baseline("flat", 0), seeds)
    for strategy in settings.strategies:
        by_seed = [[done[strategy.name, seed, fold.test_from] for fold in folds] for seed in seeds]
        entry = book.enter(strategy.name, map(settlement.settle_folds, by_seed))
        entry |= _training([each for row in by_seed for each in row])
    for name in BASELINES:
        book.enter(name, (settlement.baseline(name, seed) for seed in (seeds if name == "random" else seeds[:1])))
    _judge(book.entries, len(book.entries["flat"]["daily_pnl"]))
    if edge := optimum.planted_edge(bars, market):
        _compare_with_optimum(book, edge, bars, settlement, settings)

    document = {
        "format_version": FORMAT_VERSION,
        "kerasrl_fx": __version__,
        "pair": market.pair,
        "currency": market.pair[3:] if len(market.pair) == 6 else "quote currency",
        "synthetic": market.synthetic,
        "settings": settings.as_dict(),
        "assumptions": describe(bars)
        | {"Pair": market.pair}
        | assumptions(market, "spread" in bars, settings.walk.test_days),
        "folds": [fold._asdict() for fold in folds],
        "strategies": book.entries,
    }
    return Results(document, book.trades(), book.history)


def _compare_with_optimum(
    book: _Book, edge: Edge, bars: pd.DataFrame, settlement: Settlement, settings: Settings
) -> None:
    """A strategy with a minimum hold is measured against that limit's own optimum."""
    market, holds = settlement.market, dict.fromkeys(book.entries, 1)
    for strategy in settings.strategies:
        if "limited" in strategy.parts and strategy.learning.max_changes == 1:
            holds[strategy.name] = strategy.learning.change_window
    for hold in sorted(set(holds.values())):
        lots = optimum.best_actions(edge, bars, market, settlement.all_episodes, hold) - market.rules.max_lots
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


def _judge(entries: dict[str, dict[str, Any]], nb_days: int) -> None:
    """A strategy with a failed fold gets no verdict, but still counts as tried."""
    pnls = {
        name: np.array(entry["daily_pnl_by_seed"])
        for name, entry in entries.items()
        if name != "flat" and not entry.get("failed_folds")
    }
    counts = statistics.resampled_days(nb_days) if nb_days >= statistics.MIN_DAYS else None
    against = {"staying flat": statistics.compare(pnls, 0.0, len(entries) - 1, counts)}
    if EPSILON_GREEDY in pnls:
        learners = {name: pnl for name, pnl in pnls.items() if name not in (*BASELINES, EPSILON_GREEDY)}
        against["epsilon-greedy dqn"] = statistics.compare(
            learners, pnls[EPSILON_GREEDY], len(entries) - len(BASELINES) - 1, counts
        )
    for name, entry in entries.items():
        own = {other: comparisons[name] for other, comparisons in against.items() if name in comparisons}
        entry["comparisons"] = {
            other: dataclasses.asdict(each.difference) | {"corrected_p_value": each.corrected_p_value}
            for other, each in own.items()
        }
        entry["has_edge"] = bool(own and own["staying flat"].sign > 0)
        if name == "flat":
            entry["verdict"] = "Does nothing, which is what the others must beat."
        elif failed := entry.get("failed_folds"):
            entry["verdict"] = (
                f"No verdict: {len(failed)} of {entry['folds']} folds failed, and the figures leave their days "
                f"out ({failed[0]['error']})"
            )
        else:
            entry["verdict"] = statistics.verdict(nb_days, entry["trades"] > 0, own)


def assumptions(market: Market, has_spread: bool, test_days: int) -> dict[str, str]:
    rules = market.rules
    spread = (
        f"{DEFAULT_SPREAD_PIPS:g} pip, assumed"
        if not has_spread
        else f"the data's own, and {DEFAULT_SPREAD_PIPS:g} pip where it has none"
    )
    swap = f"{rules.swap_long_pips:g} pips a day long, {rules.swap_short_pips:g} short"
    length = test_days if market.bar_size >= DAY or rules.episode_days == "all" else min(rules.episode_days, test_days)
    return {
        "Spread": spread if rules.spread_pips is None else f"{rules.spread_pips:g} pips, as given",
        "Other costs": f"commission {rules.commission_pips:g} and slippage {rules.slippage_pips:g} pips each way",
        "Swap": f"{swap}, on positions held overnight" if length > 1 else "none: no position is held overnight",
        "Size": (
            f"{'orders' if rules.action_mode == 'order' else 'positions'} of up to {rules.max_lots} lots of "
            f"{rules.lot_size:,}"
        ),
        "Fills": "at the next bar's open" + (", and none from 16:50 to 18:15 New York" if market.has_break else ""),
        "Episodes": f"{length} trading day{'s' * (length > 1)}, "
        + ("closed out with costs" if rules.close_at_end else "left open and marked to market"),
    }
