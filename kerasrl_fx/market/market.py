"""Bars made ready to trade: prices, sessions, features and the account's rules, as arrays."""

import copy
import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kerasrl_fx import checks
from kerasrl_fx.data import clock, pairs
from kerasrl_fx.data.features import DEFAULT_NAMES, Scaling, default_features
from kerasrl_fx.data.own_features import Features, check_no_lookahead, own_features
from kerasrl_fx.data.readers.reader import as_bars
from kerasrl_fx.data.synthetic import synthetic_bars
from kerasrl_fx.data.timeframes import OHLC
from kerasrl_fx.market import broker, sessions
from kerasrl_fx.market.rules import Rules
from kerasrl_fx.storage import storable


class Outcome(NamedTuple):
    """What a reward function gets. Each field is an array with a value for each account."""

    pips: np.ndarray  # the default reward: the change in equity, in pips per full position
    pnl: np.ndarray  # the same in the quote currency
    equity: np.ndarray
    position: np.ndarray  # units
    traded: np.ndarray  # units
    cost: np.ndarray


def _pair_and_pip(bars: pd.DataFrame, given: str | None, rules: Rules) -> tuple[str, float]:
    given = given or bars.attrs.get("pair")
    if not given:
        raise ValueError('The data does not name its pair, which sets the pip size. Pass pair="USDJPY" (--pair).')
    pair = pairs.normal_name(given)
    own = bars.attrs.get("source", {}).get("pair") or bars.attrs.get("pair") or pair
    pip = rules.pip(pair)
    if own.endswith("JPY") and pip < 0.01 and not rules.pip_size and bars["close"].iloc[0] > 20:
        raise ValueError(f"The bars are {own}. Trading them as {pair} would make every cost 100 times too low.")
    return pair, pip


@storable
class Market:
    """Shared, and never changed, by any number of environments. The arguments are `FXEnv`'s."""

    def __init__(
        self,
        bars: Any = None,
        pair: str | None = None,
        *,
        features: Features = None,
        window: int = 1,
        scaling: Scaling | None = None,
        reward: Callable[[Outcome], Any] | None = None,
        **rules: Any,
    ) -> None:
        reading = {name: rules.pop(name, None) for name in ("tz", "timeframe", "columns", "dayfirst")}
        self.rules = Rules.of(**rules)
        self.window = checks.whole("window", window)
        bars = as_bars(synthetic_bars() if bars is None else bars, pair, **reading)
        self.pair, self.pip = _pair_and_pip(bars, pair, self.rules)
        self.synthetic: str | None = bars.attrs.get("synthetic")
        self.features, self.scaling, self.reward = features, scaling, reward
        self.reward_scale = 1.0

        self.times = clock.nanoseconds(bars.index)
        self.bar_size = clock.bar_size(self.times)
        opens = clock.bar_opens(clock.market_time(self.times), self.bar_size)
        self.days = clock.trading_days(opens).astype(np.int32)
        self.tape = self._tape(bars, opens)

        if features is None:
            self.feature_names = list(DEFAULT_NAMES)
            self.table, first = default_features(self.tape["close"], self.tape["spread"], opens + self.bar_size), 0
        else:
            self.table, first = self._own_table(bars)
        self.first_ready = first + self.window - 1
        self.spans = self._spans()

    @classmethod
    def of(cls, bars: Any, **options: Any) -> "Market":
        """`bars` itself if it is a market already."""
        if not isinstance(bars, Market):
            return cls(bars, **options)
        if any(value is not None for value in options.values()):
            raise ValueError("A Market already has its pair, features and rules: give them when you build it.")
        return bars

    def _tape(self, bars: pd.DataFrame, opens: np.ndarray) -> np.ndarray:
        tape = np.zeros(len(bars), broker.BAR)
        for role in OHLC:
            tape[role] = bars[role].to_numpy()
        tape["spread"] = self.rules.spreads(self.pip, bars["spread"].to_numpy() if "spread" in bars else 0.0)
        tape["swap_days"] = sessions.swap_days(opens)
        tape["tradable"], tape["takes_orders"], tape["clear"] = sessions.hours(opens, self.bar_size, self.has_break)
        return tape

    def _spans(self) -> np.ndarray:
        """(first decision, last bar) of each trading day. Daily bars make one span."""
        size, length = len(self.tape), self.rules.episode_days
        if self.first_ready >= size - 1:
            raise ValueError(
                f"The window and the features need {self.first_ready + 2} bars, but the data has only {size}."
            )
        if self.bar_size >= clock.DAY:
            return np.array([[self.first_ready, size - 1]])
        can_decide = self.tape["takes_orders"].copy()
        can_decide[: self.first_ready] = False
        spans = sessions.day_spans(self.days, can_decide, self.tape["clear"])
        if not len(spans):
            raise ValueError(
                "No trading day has two bars in open hours. Orders do not fill from 16:50 to 18:15 New York or "
                "at weekends."
            )
        if length != "all" and length > len(spans):
            raise ValueError(f"episode_days={length} is longer than the data, which has {len(spans)} trading days.")
        return spans

    def _own_table(self, bars: pd.DataFrame) -> tuple[np.ndarray, int]:
        table = own_features(bars, self.features)
        self.feature_names = [str(name) for name in table.columns]
        finite = np.isfinite(table.to_numpy())
        ready = finite.all(axis=1)
        if not ready.any():
            raise ValueError(
                f"Feature {self.feature_names[finite.sum(axis=0).argmin()]!r} is never ready: is its window "
                f"longer than the data ({len(bars)} bars)?"
            )
        if callable(self.features):
            check_no_lookahead(bars, self.features, table)
        first = int(ready.argmax())
        if not ready[first:].all():
            row = first + int(ready[first:].argmin())
            raise ValueError(
                f"Feature {self.feature_names[finite[row].argmin()]!r} is NaN or infinite at {bars.index[row]}. "
                "Fill it from earlier bars."
            )
        values = table.to_numpy(np.float32)
        return np.ascontiguousarray(self.scaling(values) if self.scaling else values), first

    @property
    def has_break(self) -> bool:
        return self.rules.has_break(self.bar_size)

    @property
    def observation_size(self) -> int:
        return int(self.table.shape[1]) * self.window + self.rules.account_features

    @property
    def nb_actions(self) -> int:
        return 2 * self.rules.max_lots + 1

    @property
    def episodes(self) -> np.ndarray:
        """(first decision, last bar) of each episode. They do not overlap."""
        length = len(self.spans) if self.rules.episode_days == "all" else self.rules.episode_days
        starts = np.arange(0, len(self.spans), length)
        return np.stack(
            [self.spans[starts, 0], self.spans[np.minimum(starts + length, len(self.spans)) - 1, 1]], axis=1
        )

    @property
    def dates(self) -> np.ndarray:
        """The trading days on which an agent can earn or lose."""
        days = (
            self.days[self.spans[0, 0] + 1 : self.spans[0, 1] + 1]
            if self.bar_size >= clock.DAY
            else self.days[self.spans[:, 1]]
        )
        return np.unique(days).astype("M8[D]")

    def terms(self, continuous: bool) -> np.ndarray:
        return self.rules.terms(self.pip, continuous, self.reward_scale)

    def rewards(self, accounts: np.ndarray) -> np.ndarray:
        pips = accounts["pnl"] / (self.pip * self.rules.lot_size * self.rules.max_lots)
        if self.reward is not None:
            pips = self.reward(Outcome(pips, *(accounts[name].copy() for name in Outcome._fields[1:])))
        return np.broadcast_to(pips, accounts.shape) * np.float64(self.reward_scale)

    def between(self, first: Any, last: Any) -> "Market":
        """The trading days from `first` to `last`, as copies that hold nothing later."""
        first, last = (np.datetime64(day, "D").astype(np.int64) for day in (first, last))
        if self.bar_size >= clock.DAY:
            start, end = np.searchsorted(self.days, [first, last + 1]) - 1
            spans = np.array([[max(start, self.spans[0, 0]), min(end, self.spans[0, 1])]])
        else:
            days = self.days[self.spans[:, 1]]
            spans = self.spans[(days >= first) & (days <= last)]
        if not len(spans) or spans[0, 0] >= spans[-1, 1]:
            raise ValueError(f"There are no trading days from {first.astype('M8[D]')} to {last.astype('M8[D]')}.")
        start = spans[0, 0] - self.window + 1
        part = copy.copy(self)
        for name in ("times", "days", "tape", "table"):
            setattr(part, name, np.array(getattr(self, name)[start : spans[-1, 1] + 1]))
        part.spans, part.first_ready = np.array(spans - start), self.window - 1
        return part

    def scaled(self, scaling: Scaling | None) -> "Market":
        part = copy.copy(self)
        if scaling is not None:
            part.scaling, part.table = scaling, scaling(self.table)
        return part

    def fingerprint(self) -> str:
        """Differs whenever the prices, the sessions or the features do."""
        digest = hashlib.sha256(self.pair.encode())
        for array in (self.times, self.spans, self.table, *(self.tape[name] for name in (*OHLC, "spread"))):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]
