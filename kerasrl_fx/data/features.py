"""What an agent sees of the market. Row t uses nothing after the close of bar t."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
import pandas as pd

from kerasrl_fx.data.clock import DAY
from kerasrl_fx.storage import storable

Features = Sequence[str] | Callable[[pd.DataFrame], Any] | None

_BANDS, _HARMONICS, _VOLATILITY_BARS = 8, 4, 1024
HISTORY = _VOLATILITY_BARS + 1  # the bars that the default features look at
OWN_HISTORY = 5000  # the bars that a user's function gets in live trading
DEFAULT_NAMES = (
    *(f"trend_{2**band}_{2 ** (band + 1)}" for band in range(_BANDS)),
    "cost",
    *(f"{wave}_{n}" for n in range(1, _HARMONICS + 1) for wave in ("sin", "cos")),
)
_ANGLES = np.outer(np.arange(1440) * 2 * np.pi / 1440, np.arange(1, _HARMONICS + 1))
_WAVES = np.stack([np.sin(_ANGLES), np.cos(_ANGLES)], axis=2).reshape(1440, -1).astype(np.float32)


def default_features(close: np.ndarray, spread: np.ndarray, market_time: np.ndarray) -> np.ndarray:
    """Differences of moving averages and the spread, both over recent volatility, and the time of day.

    Nothing is fitted, so nothing can leak. `market_time` is that of each bar's close.
    """
    return np.asarray(_default_features(np.rint(close * 1e8).astype(np.int64), spread * 1e8, market_time, _WAVES))


@numba.njit(cache=True, error_model="numpy")
def _default_features(price: np.ndarray, spread: np.ndarray, market_time: np.ndarray, waves: np.ndarray) -> np.ndarray:
    # Running sums of integers are exact, so a row does not depend on where the history starts.
    table = np.empty((len(price), _BANDS + 1 + waves.shape[1]), np.float32)
    sums = price[0] * 2 ** np.arange(_BANDS + 1)
    sizes = 2.0 ** np.arange(_BANDS)
    # Over the standard deviation that each difference has on a random walk.
    scales = 1 / (2 * sizes * np.sqrt(sizes / 6 + 1 / (12 * sizes)))
    travelled = 0
    for t in range(len(price)):
        travelled += abs(price[t] - price[max(t - 1, 0)])
        if t > _VOLATILITY_BARS:
            travelled -= abs(price[t - _VOLATILITY_BARS] - price[t - _VOLATILITY_BARS - 1])
        per_move = min(t, _VOLATILITY_BARS) / (1.25 * travelled) if travelled else 0.0
        for band in range(_BANDS + 1):
            sums[band] += price[t] - price[max(t - (1 << band), 0)]
        for band in range(_BANDS):
            table[t, band] = min(max((2 * sums[band] - sums[band + 1]) * scales[band] * per_move, -5.0), 5.0)
        table[t, _BANDS] = min(spread[t] * per_move, 5.0)
        minute = market_time[t] % DAY // (DAY // 1440)
        for wave in range(waves.shape[1]):
            table[t, _BANDS + 1 + wave] = waves[minute, wave]
    return table


def own_features(bars: pd.DataFrame, features: Any) -> pd.DataFrame:
    """The user's columns, or what their function makes of the bars."""
    if not callable(features):
        names = [features] if isinstance(features, str) else list(features)
        missing = [name for name in names if name not in bars.columns]
        if missing:
            raise ValueError(f"The bars have no column {missing[0]!r}. They have: {', '.join(map(str, bars.columns))}.")
        return bars[names].astype(np.float64)
    table = pd.DataFrame(features(bars.copy()))
    if isinstance(table.index, pd.DatetimeIndex):
        table = table.reindex(bars.index)
    if len(table) != len(bars):
        raise ValueError(
            f"The feature function {_name(features)} returned {len(table)} rows for {len(bars)} bars. It must "
            "return one for each."
        )
    return table.astype(np.float64)


def check_no_lookahead(bars: pd.DataFrame, function: Any, table: pd.DataFrame) -> None:
    """Recompute on shortened bars: a row that changes when later bars go has looked at them."""
    ready = int(table.notna().all(axis=1).to_numpy().argmax())
    near = min(len(bars) - 1, ready + 5000)
    values = np.nan_to_num(table.to_numpy()[ready:])
    changes = (values != values[0]).argmax(axis=0)
    # Cheap cuts near the start: the first rows, uneven places, and where each column is extreme or first
    # moves, which finds a signal that is seldom on. Then two that reach far.
    rows = [*(2 ** np.arange(8) - 1), *((near - ready) * (np.arange(1, 25) * 0.618034 % 1)).astype(int)]
    rows += [*values[:5000].argmax(axis=0), *values[:5000].argmin(axis=0), *changes]
    cuts = {ready + 1 + int(row) for row in rows} | {len(bars) // 2 + 1, len(bars) - 1}
    for cut in sorted(each for each in cuts if ready < each < len(bars)):
        try:
            short, full = own_features(bars.iloc[:cut], function), table.iloc[:cut]
        except Exception:
            if cut > 2000:
                raise
            continue  # too few bars for this function
        if short.shape != full.shape:
            raise ValueError(f"The feature function {_name(function)} looks ahead: its columns depend on later bars.")
        tolerance = 1e-7 * np.nanmax(np.abs(full.to_numpy()), axis=0, initial=0, where=np.isfinite(full.to_numpy()))
        same = np.isclose(short, full, rtol=0, atol=tolerance, equal_nan=True)
        if not same.all():
            names = ", ".join(repr(name) for name in table.columns[~same.all(axis=0)])
            raise ValueError(
                f"The feature function {_name(function)} looks ahead: column {names} at "
                f"{bars.index[same.all(axis=1).argmin()]} "
                "changes when later bars are removed. Check for shift(-n), centred windows and statistics of the "
                "whole series."
            )


def has_short_memory(bars: pd.DataFrame, features: Features) -> bool:
    """Whether the last row comes out the same from only the last `OWN_HISTORY` bars."""
    if not callable(features) or len(bars) <= OWN_HISTORY:
        return True
    whole, recent = (own_features(each, features).to_numpy() for each in (bars, bars.iloc[-OWN_HISTORY:]))
    return bool(np.allclose(whole[-1], recent[-1], rtol=0, atol=1e-5 * np.nanstd(whole, axis=0)))


def _name(function: Any) -> str:
    return repr(getattr(function, "__name__", function))


@storable
@dataclass(frozen=True)
class Scaling:
    """Standardises the user's own features. Fit it on training days only."""

    mean: np.ndarray
    std: np.ndarray

    @classmethod
    def fit(cls, table: np.ndarray) -> "Scaling":
        std = np.nanstd(table, axis=0, dtype=np.float64)
        return cls(np.asarray(np.nanmean(table, axis=0, dtype=np.float64)), np.where(std > 0, std, 1.0))

    def __call__(self, table: np.ndarray) -> np.ndarray:
        return np.asarray(((table - self.mean) / self.std).clip(-10, 10), np.float32)
