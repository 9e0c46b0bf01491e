"""The latest bars of a live feed, checked as they arrive."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from kerasrl_fx.data import clock
from kerasrl_fx.data.timeframes import OHLC, spell
from kerasrl_fx.storage import storable


@storable
@dataclass(frozen=True)
class RecentBars:
    bar_size: int
    kept: int
    times: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    columns: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.times)

    @property
    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.columns, clock.index_of(self.times))

    def with_history(self, bars: pd.DataFrame) -> "RecentBars":
        times = clock.nanoseconds(bars.index)
        if len(bars) > 20 and clock.bar_size(times) != self.bar_size:
            raise ValueError(
                f"The agent was trained on bars of {spell(self.bar_size)}, and the history has another size."
            )
        latest = bars.iloc[-self.kept :].select_dtypes("number")
        columns = {str(name): latest[name].to_numpy(float) for name in latest}
        return replace(self, times=times[-self.kept :].copy(), columns=columns)

    def with_bar(self, bar: Mapping[str, Any] | pd.Series, time: Any) -> "RecentBars":
        """A copy, so that a bar which is refused, here or by the features, leaves no trace."""
        fields = {_name(key): value for key, value in bar.items()}
        own_time = fields.pop("time", getattr(bar, "name", None))
        start = self._next_start(own_time if time is None else time)
        values = {"spread": math.nan} | {name: float(each) for name, each in fields.items() if isinstance(each, Real)}
        self._check_prices(values, start)
        unknown, staying = np.full(len(self), np.nan), slice(1 - self.kept, None)
        columns = {name: np.append(self.columns.get(name, unknown)[staying], each) for name, each in values.items()}
        return replace(self, times=np.append(self.times[staying], start.value), columns=columns)

    def _check_prices(self, values: dict[str, float], start: pd.Timestamp) -> None:
        for role in OHLC:
            if not 0 < values.get(role, math.nan) < math.inf:
                raise ValueError(f"The bar at {start} needs a positive {role}, as a number.")
        close = values["close"]
        if len(self) and not 0.5 < close / self.columns["close"][-1] < 2:
            raise ValueError(
                f"The bar at {start} closes at {close:g}, after {self.columns['close'][-1]:g}. Is it another pair?"
            )
        if values["spread"] > 0.005 * close:
            raise ValueError(f"The bar at {start} has a spread of {values['spread']:g}. Give it in price units.")

    def _next_start(self, time: Any) -> pd.Timestamp:
        start = pd.Timestamp(time)
        if start is pd.NaT or start.tz is None:
            raise ValueError("The bar needs its start time, with a time zone.")
        gap = start.value - self.times[-1] if len(self) else math.inf
        if gap <= 0:
            raise ValueError(f"The bar at {start} is not later than the last one, at {self.frame.index[-1]}.")
        if gap < 0.8 * self.bar_size:  # a daily bar is an hour short when the clocks change
            raise ValueError(
                f"The bar at {start} comes too soon for an agent trained on bars of {spell(self.bar_size)}."
            )
        return start


def _name(key: Any) -> str:
    """Ours in any letter case. The user's own columns keep theirs."""
    return str(key).lower() if str(key).lower() in (*OHLC, "spread", "time") else str(key)
