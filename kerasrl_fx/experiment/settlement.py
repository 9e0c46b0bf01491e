"""Turns the decisions of folds and baselines into statements over the test days."""

from collections.abc import Iterable

import numpy as np

from kerasrl_fx.data import clock
from kerasrl_fx.experiment.folds import Fold
from kerasrl_fx.experiment.jobs import Done, fold_seed
from kerasrl_fx.market.market import Market
from kerasrl_fx.market.statement import Statement, settle


class Settlement:
    """Where each fold's test bars lie in the whole market."""

    def __init__(self, market: Market, folds: list[Fold]) -> None:
        self.market, self.folds = market, folds
        self.starts, self.episodes = {}, {}
        for fold in folds:
            test = market.between(fold.test_from, fold.test_to)
            self.starts[fold.test_from] = start = int(np.searchsorted(market.times, test.times[0]))
            self.episodes[fold.test_from] = test.episodes + start
        self.all_episodes = self._episodes_of(self.episodes)

    def _episodes_of(self, days: Iterable[str]) -> np.ndarray:
        """On daily bars, positions pass from fold to fold. Closing between them would dodge swap, and reopening
        at the next open would collect the rollover dip."""
        episodes = np.concatenate([self.episodes[day] for day in days])
        if self.market.bar_size < clock.DAY:
            return episodes
        apart = episodes[1:, 0] != episodes[:-1, 1]
        return np.stack([episodes[np.append(True, apart), 0], episodes[np.append(apart, True), 1]], axis=1)

    def settle(self, lots: np.ndarray, episodes: np.ndarray | None = None) -> Statement:
        episodes = self.all_episodes if episodes is None else episodes
        return settle(self.market, lots + self.market.rules.max_lots, False, episodes)

    def settle_folds(self, folds: list[Done]) -> Statement | None:
        """The statement of the folds that did not fail, if there are any."""
        lots, days = np.zeros(len(self.market.tape)), sorted(each.key[2] for each in folds if not each.error)
        for done in folds:
            # Nothing is decided at a fold's last bar, which on daily bars is the next fold's first.
            start, decisions = self.starts[done.key[2]], done.lots[:-1]
            lots[start : start + len(decisions)] = decisions
        return self.settle(lots, self._episodes_of(days)) if days else None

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
