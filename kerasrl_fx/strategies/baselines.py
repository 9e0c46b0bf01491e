"""What every run is compared with: staying flat, buying and holding, and trading at random."""

from dataclasses import dataclass

import numpy as np

from kerasrl_fx.market.market import Market
from kerasrl_fx.strategies.base import Entry, Live, Play, State, Training


class Yardstick:
    """A player that serves for comparison only."""

    training, history = Training(), 0

    def live(self, state: State) -> Live:
        raise ValueError("The baselines and the optimum are for comparison, and do not trade live.")


class Flat(Yardstick):
    def play(self, market: Market, state: State | None = None) -> Play:
        return Play(np.zeros(len(market.tape)))


class BuyAndHold(Yardstick):
    def play(self, market: Market, state: State | None = None) -> Play:
        lots = np.full(len(market.tape), market.rules.max_lots)
        if market.rules.action_mode == "order":  # one order an episode, at the first bar where it can fill
            fillable = np.flatnonzero(market.tape["tradable"][1:])
            lots *= np.isin(np.arange(len(lots)), fillable[np.searchsorted(fillable, market.episodes[:, 0])])
        return Play(lots)


@dataclass(frozen=True)
class Random(Yardstick):
    seed: int

    def play(self, market: Market, state: State | None = None) -> Play:
        most = market.rules.max_lots
        return Play(np.random.default_rng(self.seed).integers(-most, most + 1, len(market.tape)), state)


BASELINES = {
    "flat": Entry(lambda *_: Flat(), refits=False),
    "buy-and-hold": Entry(lambda *_: BuyAndHold(), refits=False),
    "random": Entry(lambda recipe, market, seed: Random(seed)),
}
