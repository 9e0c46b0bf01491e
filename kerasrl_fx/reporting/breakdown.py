"""A run's money, taken apart by day, so that a chart can add it up again over any dates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from kerasrl_fx.data import clock
from kerasrl_fx.reporting.answer import Answer

DAY_STARTS = 17  # the hour in New York
HOURS = [f"{(DAY_STARTS + hour) % 24:02}:00" for hour in range(24)]


@dataclass(frozen=True)
class Breakdown:
    """Each array's last axis is the test days. Unless it has a row for each seed, it is their mean."""

    answer: Answer
    trades: pd.DataFrame
    history: pd.DataFrame

    @cached_property
    def days(self) -> np.ndarray:
        return np.array(self.answer.days, "M8[D]")

    @cached_property
    def bar_size(self) -> int:
        return clock.bar_size(clock.nanoseconds(self.history.index))

    @cached_property
    def bar_days(self) -> np.ndarray:
        """For each row of `history`, which of `days` it belongs to."""
        return self._places(self.history["day"])

    @cached_property
    def fill_days(self) -> np.ndarray:
        """The same for `trades`."""
        return self._places(self.trades["day"])

    def _places(self, days: "pd.Series[pd.Timestamp]") -> np.ndarray:
        stamps = days.to_numpy()
        return np.searchsorted(self.days.astype(stamps.dtype), stamps)

    def rows_of(self, name: str) -> np.ndarray:
        """A strategy's rows of `trades`."""
        return np.asarray(self._rows.get(name, ()), np.intp)

    @cached_property
    def _rows(self) -> dict[str, np.ndarray]:
        return {str(name): np.asarray(rows) for name, rows in self.trades.groupby("strategy").indices.items()}

    def by_seed(self, name: str) -> np.ndarray:
        """Net profit, with NaN on the days of a failed fold."""
        return np.array(self.answer.ranked[name].daily_pnl_by_seed, float)

    def net(self, name: str) -> np.ndarray:
        return filled(self.answer.ranked[name].daily_pnl)

    def paid(self, name: str, *costs: str) -> np.ndarray:
        """The sum of these columns of the ledger."""
        rows = self.rows_of(name)
        amounts = np.sum([self.trades[each].to_numpy()[rows] for each in costs], axis=0)
        nb_seeds = len(self.answer.ranked[name].daily_pnl_by_seed)
        return np.bincount(self.fill_days[rows], amounts, len(self.days)) / nb_seeds

    def by_hour(self, name: str) -> np.ndarray | None:
        """Net profit in each of `HOURS`. Daily bars have none, and version 1 did not keep it."""
        if self.bar_size >= clock.DAY or f"pnl:{name}" not in self.history:
            return None
        profits = np.nan_to_num(self.history[f"pnl:{name}"].to_numpy())
        return np.bincount(self._hour_slots, profits, len(HOURS) * len(self.days)).reshape(len(HOURS), -1)

    @cached_property
    def hours_with_bars(self) -> np.ndarray:
        return np.flatnonzero(np.bincount(self._hour_slots // len(self.days)))

    @cached_property
    def _hour_slots(self) -> np.ndarray:
        hours = clock.market_time(clock.nanoseconds(self.history.index)) % clock.DAY // clock.HOUR
        return np.asarray(hours * len(self.days) + self.bar_days)


def filled(daily: dict[str, float | None]) -> np.ndarray:
    """With nothing on the days of a failed fold."""
    return np.nan_to_num(np.array(list(daily.values()), float))
