"""What a run of actions came to: equity, the ledger and metrics."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numba
import numpy as np
import pandas as pd

from kerasrl_fx.data import clock
from kerasrl_fx.market import broker, kernels
from kerasrl_fx.market.market import Market

TRADING_DAYS_A_YEAR = 260


@dataclass
class Statement:
    """Money is in the quote currency. Each episode starts flat, with fresh capital.

    `history` has a row for each bar, with `day`, `close`, `position`, `pnl` and `equity` at its close.
    `ledger` has one for each fill and each swap.
    """

    history: pd.DataFrame
    ledger: pd.DataFrame
    market: Market

    @property
    def equity(self) -> pd.Series:
        return self.history["equity"]

    @cached_property
    def daily(self) -> pd.DataFrame:
        """Profit marked to market, and realised, for each trading day."""
        net = self.history.groupby("day")["pnl"].sum()
        return pd.DataFrame(
            {
                "net_pnl": net,
                "realised_pnl": self.ledger.groupby("day")["realised"].sum().reindex(net.index, fill_value=0.0),
            }
        )

    @cached_property
    def metrics(self) -> dict[str, Any]:
        ledger, curve = self.ledger, np.append(0, self.history["pnl"].to_numpy().cumsum())
        units, net = float(ledger["units"].abs().sum()), float(curve[-1])
        closes, rules = ledger["closed_pnl"].dropna(), self.market.rules
        return {
            "net_pnl": net,
            "realised_pnl": float(ledger["realised"].sum()),
            "costs": float(ledger[["spread", "commission", "slippage"]].to_numpy().sum()),
            "swap": float(ledger["swap"].sum()),
            "trades": int(np.count_nonzero(ledger["units"])),
            "max_drawdown": float((np.maximum.accumulate(curve) - curve).max()),
            "sharpe": sharpe(self.daily["net_pnl"].to_numpy(), self.market.bar_size),
            "turnover": units / (rules.lot_size * rules.max_lots) / max(len(self.daily), 1),
            "hit_rate": float((closes > 0).mean()) if len(closes) else None,
            "break_even_spread_pips": (net + float(ledger["spread"].sum())) / (units / 2 * self.market.pip)
            if units
            else None,
        }

    def __repr__(self) -> str:
        figures = {name: "-" if value is None else f"{value:,.2f}" for name, value in self.metrics.items()}
        return (f"On {self.market.synthetic}:\n" if self.market.synthetic else "") + str(pd.Series(figures).to_string())


def sharpe(daily_pnl: np.ndarray, bar_size: int = clock.DAY) -> float | None:
    """Annualised, flat days included. Undefined without variance."""
    if len(daily_pnl) < 2 or np.ptp(daily_pnl) < 1e-9:
        return None
    a_year = TRADING_DAYS_A_YEAR if bar_size <= clock.DAY else 52 * clock.WEEK / bar_size
    return float(daily_pnl.mean() / daily_pnl.std(ddof=1) * math.sqrt(a_year))


def _replay(
    market: Market, actions: np.ndarray, continuous: bool, episodes: np.ndarray, until: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each bar's profit and position, and the fills."""
    terms, accounts = market.terms(continuous), np.zeros(1, broker.ACCOUNT)
    actions, episodes = np.ascontiguousarray(actions, np.float64), np.ascontiguousarray(episodes)
    pnl, position = np.zeros((2, len(market.tape)))
    count, fills = -1, np.zeros(256, broker.FILL)
    while count < 0:
        fills = np.zeros(8 * len(fills), broker.FILL)
        count = kernels.replay(terms, market.tape, accounts, episodes, until, actions, pnl, position, fills)
    return pnl, position, fills[:count]


def profits(market: Market, actions: np.ndarray, continuous: bool, episodes: np.ndarray) -> np.ndarray:
    """Only the profit of each step in the (first bar, last bar) episodes, which is much quicker."""
    pnl = _replay(market, actions, continuous, episodes, len(market.tape))[0]
    return np.concatenate([pnl[first + 1 : last + 1] for first, last in episodes])


def settle(
    market: Market, actions: np.ndarray, continuous: bool, episodes: np.ndarray, until: int | None = None
) -> Statement:
    """Play `actions[t]` at each bar t of the (first bar, last bar) episodes, or only as far as bar `until`."""
    until = len(market.tape) if until is None else int(until)
    pnl, position, fills = _replay(market, actions, continuous, episodes, until)
    terms, accounts = market.terms(continuous), np.zeros(1, broker.ACCOUNT)
    broker.open_account(terms[0], market.tape[episodes[0, 0]], accounts[0], 0, 0)
    # A daily run's first bar only opens the account, and belongs to the day before.
    skip = int(market.bar_size >= clock.DAY and until > episodes[0, 0])
    bars = np.concatenate([np.arange(first + skip, min(last, until) + 1) for first, last in episodes])
    history = {
        "day": market.days[bars].astype("M8[D]"),
        "close": market.tape["close"][bars],
        "position": position[bars],
        "pnl": pnl[bars],
        "equity": accounts["equity"][0] + pnl[bars].cumsum(),
    }
    ledger = _ledger(market, fills, np.searchsorted(episodes[:, 1], fills["bar"]))
    return Statement(
        pd.DataFrame(history, clock.index_of(market.times[bars])),
        ledger,
        market,
    )


def _ledger(market: Market, fills: np.ndarray, episode: np.ndarray) -> pd.DataFrame:
    bars, swaps = fills["bar"], fills["reason"] == broker.SWAP
    times = market.times[bars] + (fills["reason"] == broker.EPISODE_END) * market.bar_size
    if swaps.any():
        times[swaps] = clock.to_utc((market.days[bars[swaps] - 1].astype(np.int64) + 1) * clock.DAY, clock.METATRADER)
    columns = {name: fills[name] for name in broker.FILL.names or () if name not in ("bar", "reason")}
    closed = _first_in_first_out(episode, np.ascontiguousarray(fills["units"]), np.ascontiguousarray(fills["price"]))
    return pd.DataFrame(
        {
            "time": clock.index_of(times),
            "day": market.days[bars].astype("M8[D]"),
            "reason": np.array(broker.REASONS, object)[fills["reason"]],
            **columns,
            **{name: np.where(swaps, np.nan, fills[name]) for name in ("price", "requested_price")},
            "closed_pnl": closed,
            "realised": np.nan_to_num(closed) - fills["commission"] + fills["swap"],
        }
    )


@numba.njit(cache=True)
def _first_in_first_out(episode: Any, units: Any, price: Any) -> Any:
    """For each fill, the profit on the tickets that it closes, oldest first. NaN if it closes none."""
    closed, left, oldest = np.full(len(units), np.nan), units.copy(), 0
    for i in range(len(units)):
        while oldest < i and left[i] != 0:
            if left[oldest] == 0 or episode[oldest] != episode[i]:
                oldest += 1
            elif left[oldest] * left[i] > 0:
                break
            else:
                size = np.sign(left[oldest]) * min(abs(left[oldest]), abs(left[i]))
                closed[i] = (0.0 if np.isnan(closed[i]) else closed[i]) + size * (price[i] - price[oldest])
                left[oldest] -= size
                left[i] += size
    return closed
