"""`Trader`: a trained agent on live bars, one at a time. It places no orders."""

import copy
import os
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from kerasrl_fx.data import clock, features
from kerasrl_fx.data.own_features import OWN_HISTORY, own_features
from kerasrl_fx.data.readers.reader import as_bars
from kerasrl_fx.data.recent import RecentBars
from kerasrl_fx.data.timeframes import OHLC
from kerasrl_fx.experiment.loading import load
from kerasrl_fx.experiment.setup import Setup
from kerasrl_fx.market.paper import PaperAccount
from kerasrl_fx.storage import PathLike


class Trader:
    """Feed it each bar as it closes, and it answers with the position to hold from the next open.

    `agent` comes from `train`, or is the path that it or `Trader.save` wrote. `history` holds earlier
    bars, at least 1,025 for the default features, and only warms those up. The trader keeps a paper
    account with the backtest's broker, so it assumes that you followed it, stops included.
    """

    def __init__(self, agent: Any, history: Any = None, *, custom_objects: dict[str, Any] | None = None) -> None:
        agent = load(agent, custom_objects) if isinstance(agent, str | os.PathLike) else agent
        if "setup" not in getattr(agent, "attachments", {}):
            raise ValueError("A Trader needs an agent from kerasrl_fx.train, which carries its features and rules.")
        setup: Setup = agent.attachments["setup"]
        if not setup.short_memory:
            raise ValueError(f"A Trader keeps {OWN_HISTORY:,} bars, and this agent's features depend on older ones.")
        agent.training = False
        self.agent, self.setup = copy.copy(agent), setup  # the copy shares the networks, but has its own episode
        self._pip = setup.rules.pip(setup.pair)
        kept = features.HISTORY if setup.features is None else OWN_HISTORY

        saved = copy.deepcopy(agent.attachments.get("trader", {}))
        self.bars: RecentBars = saved.get("bars", RecentBars(setup.bar_size, kept))
        self.account = saved.get("account", PaperAccount(setup.rules, self._pip, setup.bar_size, agent.continuous))
        self.agent.episode_state = saved.get("episode")
        if history is not None:
            if len(self.bars):
                raise ValueError("A saved Trader has its history already. Give it the bars that it missed with step().")
            history = as_bars(history)
            if history.attrs.get("pair") not in (None, setup.pair):
                raise ValueError(f"The agent was trained on {setup.pair}, but the history is {history.attrs['pair']}.")
            self.bars = self.bars.with_history(history)
        if setup.features is None and len(self.bars) < kept:
            warnings.warn(
                f"The features are not yet as in training: give at least {kept:,} bars as history=.", stacklevel=2
            )

    def step(self, bar: Mapping[str, Any] | pd.Series, time: Any = None) -> float:
        """The target position in units. `bar` has `open, high, low, close`, and may have `spread`.

        Its start is `time`, `bar["time"]` or, for a row of a DataFrame, its label.
        """
        bars = self.bars.with_bar(bar, time)
        opens = int(clock.bar_opens(clock.market_time_at(bars.times[-1]), bars.bar_size))
        spread = float(self.setup.rules.spreads(self._pip, bars.columns["spread"][-1]))
        row = self._features(bars, spread, opens + bars.bar_size)
        self.bars = bars
        turn = self.account.meet(opens, [bars.columns[role][-1] for role in OHLC], spread, row)
        if turn is None:
            return 0.0
        if turn.begins_episode:
            self.agent.reset_states()
        return float(self.account.order(float(np.ravel(self.agent.forward(turn.observation, turn.info))[0])))

    def _features(self, bars: RecentBars, spread: float, closes_at: int) -> np.ndarray:
        if self.setup.features is None:
            # Only the last row is read, and it depends on its own spread and time alone.
            spreads, times = np.full(len(bars), spread), np.full(len(bars), closes_at)
            return np.asarray(features.default_features(bars.columns["close"], spreads, times)[-1])
        row = own_features(bars.frame, self.setup.features).to_numpy(np.float32)[-1]
        return np.asarray(self.setup.scaling(row) if self.setup.scaling else row)

    def save(self, path: PathLike) -> None:
        """Write the agent with its recent bars, paper account and limits. `Trader(path)` carries on from there."""
        state = {"bars": self.bars, "account": self.account, "episode": self.agent.episode_state}
        self.agent.attachments = self.agent.attachments | {"trader": state}
        self.agent.save(path)
