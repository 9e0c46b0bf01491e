"""The report's data, made small: whole numbers that are mostly near zero, thinned to a budget, and compressed."""

import base64
import gzip
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec import Struct

from kerasrl_fx.data import clock
from kerasrl_fx.reporting.breakdown import Breakdown

# These keep a page under 10 MB however long the run.
MOST_PRICES = 600_000
MOST_FILLS = 300_000
_DIGITS = 7  # of a price


class Fills(Struct):
    """One strategy's fills in one pair. `seconds` and `prices` are each given as the step from the one before."""

    every: int  # one fill in so many is kept
    starts: list[int]  # where each day's begin
    seconds: list[int]
    prices: list[int]
    units: list[float]
    positions: list[float]
    reasons: list[str]
    opening: list[float]  # the position at the close of each day's first bar, since an episode can end without a fill


class Tape(Struct):
    """One pair's closes, in the same form."""

    pair: str
    every: int
    scale: float  # a price times this is whole
    starts: list[int]
    seconds: list[int]
    prices: list[int]
    fills: dict[str, Fills]


class _Part(NamedTuple):
    strategy: str
    pair: str


def packed(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, 4, mtime=0)).decode()


def whole_numbers(daily: np.ndarray, decimals: int) -> list[list[int | None]]:
    """Rounds each row's running total, not its days, so that errors do not add up over any dates."""
    steps = np.diff(np.rint(np.nancumsum(daily, axis=1) * 10**decimals).astype(np.int64), prepend=0).astype(object)
    steps[np.isnan(daily)] = None
    return list(steps.tolist())


def tapes(money: Breakdown, names: Sequence[str]) -> list[Tape]:
    """Every day of every pair, with the first seed's fills from the ledger."""
    history, trades, summary = money.history, money.trades, money.answer.summary
    bars = _rows_by_pair(history, np.arange(len(history)), summary.pair)
    is_fill = (trades["units"].to_numpy() != 0) & (trades["seed"].to_numpy() == summary.settings["run"]["seed"])
    rows = {
        _Part(name, pair): some
        for name, own in zip(names, map(money.rows_of, names), strict=True)
        for pair, some in _rows_by_pair(trades, own[is_fill[own]], summary.pair).items()
    }
    strides = _strides({part: len(some) for part, some in rows.items()}, MOST_FILLS)
    every = math.ceil(len(history) / MOST_PRICES)
    found = []
    for pair, some in bars.items():
        starts = _starts(money, money.bar_days[some])
        firsts = some[starts[:-1].clip(max=len(some) - 1)]
        is_kept = np.arange(len(some)) % every == 0
        is_kept[np.append(starts, starts - 1).clip(0, len(some) - 1)] = True  # each day's first and last
        kept = some[is_kept]
        close = history["close"].to_numpy()[kept]
        scale = 10.0 ** (_DIGITS - 1 - math.floor(math.log10(close.max())))
        fills = {
            part.strategy: _fills(money, own, strides[part], scale, history[f"position:{part.strategy}"].iloc[firsts])
            for part, own in rows.items()
            if part.pair == pair and len(own)
        }
        seconds = (clock.nanoseconds(history.index[kept]) + money.bar_size) // 10**9
        starts = _starts(money, money.bar_days[kept])
        found.append(Tape(pair, every, scale, starts.tolist(), _steps(seconds), _steps(close * scale), fills))
    return found


def _fills(money: Breakdown, rows: np.ndarray, every: int, scale: float, opening: "pd.Series[float]") -> Fills:
    kept = money.trades.iloc[rows[::every]]
    return Fills(
        every=every,
        starts=_starts(money, money.fill_days[rows[::every]]).tolist(),
        seconds=_steps(clock.nanoseconds(pd.Index(kept["time"])) // 10**9),
        prices=_steps(kept["price"].to_numpy() * scale),
        units=kept["units"].tolist(),
        positions=kept["position"].tolist(),
        reasons=kept["reason"].mask(kept["reason"] == "order", "").tolist(),
        opening=opening.fillna(0).tolist(),
    )


def _rows_by_pair(table: pd.DataFrame, rows: np.ndarray, only_pair: str) -> dict[str, np.ndarray]:
    if "pair" not in table:
        return {only_pair: rows}
    codes, pairs = pd.factorize(table["pair"].take(rows))
    return {pair: rows[codes == code] for code, pair in enumerate(pairs)}


def _strides(counts: Mapping[_Part, int], budget: int) -> dict[_Part, int]:
    """Those with few fills keep them all, and the others share what is left."""
    strides = {}
    for place, part in enumerate(sorted(counts, key=counts.__getitem__)):
        strides[part] = max(1, math.ceil(counts[part] * (len(counts) - place) / max(budget, 1)))
        budget -= counts[part] // strides[part]
    return strides


def _starts(money: Breakdown, days: np.ndarray) -> np.ndarray:
    return np.searchsorted(days, np.arange(len(money.days) + 1))


def _steps(values: np.ndarray) -> list[int]:
    return list(np.diff(np.rint(values).astype(np.int64), prepend=0).tolist())
