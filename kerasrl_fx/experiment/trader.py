"""`Trader`: a trained agent on live bars, one at a time. It places no orders."""

import copy
import dataclasses
import math
import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from kerasrl_fx.data import clock, features, pairs
from kerasrl_fx.data.layouts import OHLC
from kerasrl_fx.data.reader import as_bars
from kerasrl_fx.data.timeframes import spell
from kerasrl_fx.experiment.backtest import Setup
from kerasrl_fx.experiment.training import load
from kerasrl_fx.market import broker, kernels, sessions
from kerasrl_fx.market.desk import allowed_actions
from kerasrl_fx.market.market import spreads
from kerasrl_fx.storage import PathLike, storable


@storable
@dataclass
class TraderState:
    times: np.ndarray
    columns: dict[str, np.ndarray]  # the latest bars
    tape: np.ndarray  # the bar before, and this one
    account: np.ndarray
    market_time: int = 0
    action: float = 0.0
    days_left: float = 0  # in the episode, today included
    ended_on: int = -1  # the trading day on which the last episode ended
    episode: Any = None  # the agent's window and limits, while saved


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
        agent.training = False
        self.agent = copy.copy(agent)  # shares the networks, but has an episode of its own
        self.setup: Setup = agent.attachments["setup"]
        if not self.setup.short_memory:
            raise ValueError(
                f"A Trader keeps {features.OWN_HISTORY:,} bars, and this agent's features depend on older ones."
            )
        rules = self.setup.rules
        self._pip = rules.pip_size or pairs.pip_size(self.setup.pair)
        self._terms = rules.terms(self._pip, self.agent.continuous)
        self._kept = features.HISTORY if self.setup.features is None else features.OWN_HISTORY
        fresh = TraderState(np.zeros(0, np.int64), {}, np.zeros(2, broker.BAR), np.zeros(1, broker.ACCOUNT))
        fresh.account["over"] = True
        self.state: TraderState = copy.deepcopy(self.agent.attachments.get("trader", fresh))
        self.agent.episode_state = self.state.episode
        if history is not None:
            self._warm_up(as_bars(history))
        if self.setup.features is None and len(self.state.times) < self._kept:
            warnings.warn(
                f"The features are not yet as in training: give at least {self._kept:,} bars as history=.", stacklevel=2
            )

    def _warm_up(self, bars: pd.DataFrame) -> None:
        if len(self.state.times):
            raise ValueError("A saved Trader has its history already. Give it the bars that it missed with step().")
        if len(bars) > 20 and clock.bar_size(clock.nanoseconds(bars.index)) != self.setup.bar_size:
            raise ValueError(
                f"The agent was trained on bars of {spell(self.setup.bar_size)}, and the history has another size."
            )
        bars = bars.iloc[-self._kept :].select_dtypes("number")
        self.state.times = clock.nanoseconds(bars.index)
        self.state.columns = {"spread": np.full(len(bars), np.nan)} | {
            str(name): bars[name].to_numpy(float) for name in bars
        }

    def step(self, bar: Mapping[str, Any] | pd.Series, time: Any = None) -> float:
        """The target position in units. `bar` has `open, high, low, close`, and may have `spread`.

        Its start is `time`, `bar["time"]` or, for a row of a DataFrame, its label.
        """
        state, rules, size = self.state, self.setup.rules, self.setup.bar_size
        start, values = self._checked(bar, time)
        opens = clock.bar_opens(start.tz_convert(clock.NEW_YORK).tz_localize(None).value + 7 * clock.HOUR, size)
        spread = float(spreads(rules, self._pip, values["spread"]))
        times = np.append(state.times[1 - self._kept :], start.value)
        columns = {
            name: np.append(state.columns.get(name, np.full(len(state.times), np.nan))[1 - self._kept :], value)
            for name, value in values.items()
        }
        row = self._features(times, columns, spread, opens + size)
        state.times, state.columns = times, columns

        has_break = rules.daily_break and size < clock.DAY
        (tradable, _), (takes_orders, _), (clear, trades_on) = sessions.hours(
            np.array([opens, opens + size]), size, has_break
        )
        both = np.array([state.market_time or opens, opens])
        day_before, day = clock.trading_days(both).tolist()
        state.market_time, state.tape[0] = opens, state.tape[1]
        state.tape[1] = (
            *(values[role] for role in OHLC),
            spread,
            sessions.swap_days(both)[1],
            tradable,
            takes_orders,
            clear,
        )

        account = state.account[0]
        past_the_close = day != day_before or (not clear and opens % clock.DAY >= sessions.OPENS)
        if not account["over"] and state.days_left == 1 and past_the_close:
            account["over"], state.ended_on = True, day_before  # the day's last bar never came
        state.days_left -= day != day_before
        observation = np.empty(len(row) + 1 + rules.has_stops, np.float32)
        arrays = self._terms, state.tape, np.concatenate([row, row]), state.account
        info = {}
        if not account["over"]:
            closing = state.days_left == 1 and (
                clear and not trades_on if has_break else (opens + size) % clock.DAY == 0
            )
            account["bar"], account["last_bar"] = 0, 1 if closing else 2
            *_, info["executed_action"], forced, _, _ = kernels.step_one(*arrays, state.action, observation)
            if account["over"]:
                state.ended_on = day
                return 0.0
        elif takes_orders and trades_on and day != state.ended_on and np.isfinite(row).all():
            state.days_left = math.inf if size >= clock.DAY or rules.episode_days == "all" else rules.episode_days
            forced = kernels.start(*arrays, 0, 1, 2, observation)
            self.agent.reset_states()
        else:
            return 0.0
        return self._decide(observation, info, forced)

    def _decide(self, observation: np.ndarray, info: dict[str, Any], forced: float) -> float:
        state, rules, continuous = self.state, self.setup.rules, self.agent.continuous
        info["action_range" if continuous else "action_mask"] = allowed_actions(
            np.array([forced]), rules.max_lots, continuous
        )[0]
        state.action = float(np.ravel(self.agent.forward(observation, info))[0])
        units = kernels.lots_of(self._terms[0], state.action) * rules.lot_size
        return float(units + (state.account["position"][0] if rules.action_mode == "order" else 0.0))

    def _checked(self, bar: Any, time: Any) -> tuple[pd.Timestamp, dict[str, float]]:
        fields = {
            str(name).lower() if str(name).lower() in (*OHLC, "spread", "time") else str(name): value
            for name, value in bar.items()
        }
        given = fields.pop("time", getattr(bar, "name", None))
        start = pd.Timestamp(given if time is None else time)
        if start is pd.NaT or start.tz is None:
            raise ValueError("The bar needs its start time, with a time zone.")
        if len(self.state.times) and start.value <= self.state.times[-1]:
            raise ValueError(
                f"The bar at {start} is not later than the last one, at {clock.index_of(self.state.times)[-1]}."
            )
        if len(self.state.times) and start.value - self.state.times[-1] < 0.8 * self.setup.bar_size:
            raise ValueError(
                f"The bar at {start} comes too soon for an agent trained on bars of {spell(self.setup.bar_size)}."
            )
        values = {"spread": math.nan} | {
            name: float(value) for name, value in fields.items() if isinstance(value, Real)
        }
        for role in OHLC:
            if not 0 < values.get(role, math.nan) < math.inf:
                raise ValueError(f"The bar at {start} needs a positive {role}, not {fields.get(role)!r}.")
        return start.as_unit("ns"), values

    def _features(self, times: np.ndarray, columns: dict[str, np.ndarray], spread: float, closes_at: int) -> np.ndarray:
        setup = self.setup
        if setup.features is None:
            return np.asarray(
                features.default_features(
                    columns["close"], np.full(len(times), spread), np.full(len(times), closes_at)
                )[-1]
            )
        table = features.own_features(pd.DataFrame(columns, clock.index_of(times)), setup.features)
        row = table.to_numpy()[-1].astype(np.float32)
        return setup.scaling(row) if setup.scaling else row

    def save(self, path: PathLike) -> None:
        """Write the agent with its recent bars, paper account and limits. `Trader(path)` carries on from there."""
        self.agent.attachments = self.agent.attachments | {
            "trader": dataclasses.replace(self.state, episode=self.agent.episode_state)
        }
        self.agent.save(path)
