"""Refuses candles at whose prices nobody could have traded: smoothed, interpolated or built from bricks."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from kerasrl_fx.data import clock
from kerasrl_fx.data.timeframes import OHLC

_STRETCH, _STRETCHES = 1000, 64  # what is sampled from a long series
_FEWEST = 300  # fewer bars may be a trend, or made by hand


def refuse_untradable(bars: pd.DataFrame) -> None:
    """Raise a ValueError that names the kind of candle, unless the bars are declared simulated."""
    if bars.attrs.get("synthetic") or len(bars) < 30:
        return
    length = min(len(bars), _STRETCH)
    starts = np.linspace(0, len(bars) - length, min(-(-len(bars) // length), _STRETCHES)).astype(int)
    rows = starts[:, None] + np.arange(length)
    open_, high, low, close = (bars[role].to_numpy(float)[rows] for role in OHLC)
    # In short bars, the bounce of real quotes looks a little like an open that lags.
    bounce = 0.2 * np.sqrt(clock.MINUTE / clock.bar_size(clock.nanoseconds(bars.index[:length])))
    for found, kind in _symptoms(open_, high, low, close, bounce):
        if found.any():
            raise ValueError(
                f"The bars from {bars.index[starts[found.argmax()]]:%Y-%m-%d} on look like {kind}. Nobody can trade "
                "at such prices, so any profit on them would be false. Use ordinary candles or, if you made the "
                "prices up, say so with simulated=True (--simulated)."
            )


def _symptoms(
    open_: np.ndarray, high: np.ndarray, low: np.ndarray, close: np.ndarray, bounce: float
) -> Iterator[tuple[np.ndarray, str]]:
    """Which stretches, one to a row, show each kind of candle."""
    body, gap, change = close - open_, open_[:, 1:] - close[:, :-1], np.diff(close)
    off_middle = np.abs(gap + body[:, :-1] / 2).sum(axis=1)
    is_level = np.ptp(body, axis=1) < 1e-9 * close[:, 0]
    yield (
        (off_middle < 0.2 * np.abs(body).sum(axis=1)) & ~is_level,
        "Heikin-Ashi candles: each opens in the middle of the one before",
    )
    if close.shape[1] < _FEWEST:
        return
    yield _all_alike(np.abs(body)), "Renko bricks: every body has the same size"
    at_an_end = ((close == high) | (close == low)).mean(axis=1) > 0.9
    yield _all_alike(high - low) & at_an_end, "range bars: every bar has the same height"
    # A strong trend also makes one move follow another, but leaves wicks that are as random as ever. Such prices
    # could be traded, and it is for the verdict to doubt them.
    wicks = high + low - open_ - close
    are_bare = (high - low - np.abs(body) < 1e-9 * close).mean(axis=1) > 0.5
    may_be_smoothed = (
        are_bare
        | _follows(wicks[:, :-1], wicks[:, 1:], 0.05)
        | (np.abs(gap).sum(axis=1) > 0.2 * np.abs(body).sum(axis=1))
    )
    repeats = _follows(change[:, :-1], change[:, 1:], 0.2) & may_be_smoothed | _follows(
        change[:, :-1], change[:, 1:], 0.65
    )
    yield repeats, "smoothed or interpolated prices: each move repeats the last"
    # From the open at which an order fills to the next: what a decision at each close would earn.
    earned = np.diff(open_)[:, 1:]
    lagging = "Heikin-Ashi or other averaged candles: each open lags behind the close before it"
    yield _follows(body[:, :-1], -gap, 0.1 + bounce), lagging
    yield _follows(body[:, :-1], gap, 0.25), "averaged candles: each open carries on the move before it"
    gives_away = _follows(body[:, :-2], earned, 0.08) & may_be_smoothed
    yield gives_away, "averaged candles: each bar gives away the next one's move"
    foretell = _follows(wicks[:, :-2], earned, 0.1 + bounce)
    yield foretell, "averaged or shifted candles: highs and lows give away the next move"


def _all_alike(sizes: np.ndarray) -> np.ndarray:
    usual = np.median(sizes, axis=1, keepdims=True)
    return np.asarray((np.abs(sizes - usual) < 0.02 * usual).mean(axis=1) > 0.9)


def _follows(earlier: np.ndarray, later: np.ndarray, limit: float) -> np.ndarray:
    """Whether their correlation is above `limit` beyond all doubt, in each stretch or else in all together."""
    products = _softened(earlier) * _softened(later)
    each = products.mean(axis=1) > limit + 6 / np.sqrt(products.shape[1])
    return np.asarray(each | (products.mean() > limit + 6 / np.sqrt(products.size)))


def _softened(moves: np.ndarray) -> np.ndarray:
    """Standardised, with the tails pulled in so that one crash decides nothing."""
    moves = np.tanh(moves / (2 * np.abs(moves).mean(axis=1, keepdims=True) + 1e-12))
    return np.asarray((moves - moves.mean(axis=1, keepdims=True)) / (moves.std(axis=1, keepdims=True) + 1e-3))
