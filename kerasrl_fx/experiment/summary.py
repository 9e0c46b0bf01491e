"""From every fold's decisions to a run's results: baselines, profits, statistics and verdicts."""

import dataclasses
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from kerasrl_fx import __version__
from kerasrl_fx.data.clock import DAY
from kerasrl_fx.data.description import describe
from kerasrl_fx.experiment import optimum, statistics
from kerasrl_fx.experiment.folds import Fold
from kerasrl_fx.experiment.jobs import Done, fold_seed
from kerasrl_fx.experiment.results import FORMAT_VERSION, Results
from kerasrl_fx.experiment.settings import Settings
from kerasrl_fx.experiment.strategies import BASELINES
from kerasrl_fx.market.market import Market
from kerasrl_fx.market.rules import DEFAULT_SPREAD_PIPS
from kerasrl_fx.market.statement import Statement, settle

EPSILON_GREEDY = "dqn"
Outcomes = dict[tuple[str, int, str], Done]


class TestDays:
    """Where each fold's test bars lie in the whole market."""

    def __init__(self, market: Market, folds: list[Fold]) -> None:
        self.market, self.folds = market, folds
        self.starts, self.episodes = {}, {}
        for fold in folds:
            test = market.between(fold.test_from, fold.test_to)
            self.starts[fold.test_from] = start = int(np.searchsorted(market.times, test.times[0]))
            self.episodes[fold.test_from] = test.episodes + start
        self.all_episodes = np.concatenate(list(self.episodes.values()))

    def settle(self, lots: np.ndarray, episodes: np.ndarray | None = None) -> Statement:
        episodes = self.all_episodes if episodes is None else episodes
        return settle(self.market, lots + self.market.rules.max_lots, False, episodes[:, [0, 1, 1]])

    def settle_folds(self, folds: list[Done]) -> Statement | None:
        """The statement of the folds that did not fail, if there are any."""
        lots, days = np.zeros(len(self.market.tape)), sorted(each.key[2] for each in folds if not each.error)
        for done in folds:
            # Nothing is decided at a fold's last bar, which on daily bars is the next fold's first.
            start, decisions = self.starts[done.key[2]], done.lots[:-1]
            lots[start : start + len(decisions)] = decisions
        return self.settle(lots, np.concatenate([self.episodes[day] for day in days])) if days else None

    def baseline(self, name: str, seed: int) -> Statement:
        rules, lots = self.market.rules, np.zeros(len(self.market.tape))
        if name == "buy-and-hold":
            first_fills = np.flatnonzero(self.market.tape["tradable"][1:])
            buys = (
                first_fills[np.searchsorted(first_fills, self.all_episodes[:, 0])]
                if rules.action_mode == "order"
                else slice(None)
            )
            lots[buys] = rules.max_lots
        for fold in self.folds if name == "random" else ():
            span = slice(self.starts[fold.test_from], self.episodes[fold.test_from][-1, 1])
            lots[span] = np.random.default_rng(fold_seed(seed, fold)).integers(
                -rules.max_lots, rules.max_lots + 1, len(lots[span])
            )
        return self.settle(lots)


def summarise(settings: Settings, bars: pd.DataFrame, market: Market, folds: list[Fold], done: Outcomes) -> Results:
    days, seeds = TestDays(market, folds), settings.walk.all_seeds
    flat = days.baseline("flat", 0)
    dates = flat.daily.index
    entries: dict[str, dict[str, Any]] = {}
    ledgers, history = [], flat.history[["day", "close"]].copy()

    def enter(name: str, statements: Any) -> None:
        """Statements are used one by one: a year's take 15 MB each."""
        rows: dict[str, list[Any]] = defaultdict(list)
        for seed, statement in zip(seeds, statements, strict=False):
            daily = (flat.daily * np.nan if statement is None else statement.daily).reindex(dates)
            rows["net"].append(daily["net_pnl"].to_numpy())
            rows["realised"].append(daily["realised_pnl"].to_numpy())
            if statement is not None:
                rows["metrics"].append(statement.metrics)
                ledgers.append(statement.ledger.assign(strategy=name, seed=seed))
                if seed == seeds[0]:
                    history[f"position:{name}"] = statement.history["position"].astype(np.float32)
        entries[name] = _entry(
            dates,
            np.array(rows["net"]),
            np.array(rows["realised"]),
            rows["metrics"] or [dict.fromkeys(flat.metrics)],
        )

    for strategy in settings.strategies:
        by_seed = [[done[strategy.name, seed, fold.test_from] for fold in folds] for seed in seeds]
        enter(strategy.name, map(days.settle_folds, by_seed))
        entries[strategy.name] |= _training([each for row in by_seed for each in row])
    for name in BASELINES:
        enter(name, (days.baseline(name, seed) for seed in (seeds if name == "random" else seeds[:1])))
    _judge(entries, len(dates))

    if edge := optimum.planted_edge(bars, market):
        holds = {
            each.name: each.learning.change_window
            for each in settings.strategies
            if "limited" in each.parts and each.learning.max_changes == 1
        }
        for hold in sorted({1, *holds.values()}):
            name = "optimum" if hold == 1 else f"optimum (hold {hold})"
            enter(
                name,
                [
                    days.settle(
                        optimum.best_actions(edge, bars, market, days.all_episodes, hold) - market.rules.max_lots
                    )
                ],
            )
            entries[name]["verdict"] = "Knows the planted edge: the best policy after costs, on average."
            for other, entry in entries.items():
                if (
                    (holds.get(other, 1) == hold or other == name)
                    and entry["net_pnl"] is not None
                    and entries[name]["net_pnl"] > 0
                ):
                    entry["share_of_optimum"] = entry["net_pnl"] / entries[name]["net_pnl"]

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
        "strategies": entries,
    }
    trades = pd.concat([each for each in ledgers if len(each)] or ledgers[:1], ignore_index=True)
    return Results(document, trades[["strategy", "seed", *flat.ledger.columns]], history)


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
