"""What an agent sees of the market. Row t uses nothing after the close of bar t."""

from dataclasses import dataclass

import numba
import numpy as np

from kerasrl_fx.data.clock import DAY
from kerasrl_fx.storage import storable

_BANDS, _HARMONICS, _VOLATILITY_BARS = 8, 4, 1024
HISTORY = _VOLATILITY_BARS + 1  # the bars that the default features look at
_NAMES = (
    *(f"trend_{2**band}_{2 ** (band + 1)}" for band in range(_BANDS)),
    "cost",
    *(f"{wave}_{n}" for n in range(1, _HARMONICS + 1) for wave in ("sin", "cos")),
)
_ANGLES = np.outer(np.arange(1440) * 2 * np.pi / 1440, np.arange(1, _HARMONICS + 1))
_WAVES = np.stack([np.sin(_ANGLES), np.cos(_ANGLES)], axis=2).reshape(1440, -1).astype(np.float32)


def default_names(bar_size: int | None) -> list[str]:
    """The default features, less the waves that every bar of `bar_size` meets at the same height."""
    sampled = range(1, _HARMONICS + 1) if bar_size else ()
    constant = [f"sin_{n}" for n in sampled if 2 * n * (bar_size or 0) % DAY == 0]
    constant += [f"cos_{n}" for n in sampled if n * (bar_size or 0) % DAY == 0]
    return [name for name in _NAMES if name not in constant]


def default_features(close: np.ndarray, spread: np.ndarray, market_time: np.ndarray, names: list[str]) -> np.ndarray:
    """Differences of moving averages and the spread, both over recent volatility, and the time of day.

    Nothing is fitted, so nothing can leak. `market_time` is that of each bar's close.
    """
    prices, waves = np.rint(close * 1e8).astype(np.int64), _WAVES
    if len(names) < len(_NAMES):
        waves = _WAVES.compress([name in names for name in _NAMES[_BANDS + 1 :]], axis=1)
    return np.asarray(_default_features(prices, spread * 1e8, market_time, waves))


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


@storable("scaling")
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
