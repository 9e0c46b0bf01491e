"""Signals that fade: averages of past moves over many horizons, and the user's own features."""

import numba
import numpy as np

from kerasrl_fx.data import clock

MEMORY = 4  # an average forgets a move wholly after this many horizons, so that live trading needs bounded history
LAGS = np.unique(np.rint(2 ** np.arange(0, 15.1, 0.5))).astype(np.int64)


def horizons(bar_size: int) -> np.ndarray:
    """1, 2, 4, ... bars, up to 128 or to about a month, whichever is more."""
    longest = np.clip(20 * clock.DAY // bar_size, 128, 2**14)
    return np.asarray(2 ** np.arange(int(np.log2(longest)) + 1))


def table(surprises: np.ndarray, spans: np.ndarray, features: np.ndarray) -> np.ndarray:
    """The signals at each bar that has a row of standardised `features`. One that is not ready yet is zero."""
    averages = _averages(surprises, spans)[len(surprises) - len(features) :]
    return np.hstack([averages, np.nan_to_num(features)]) if features.shape[1] else np.asarray(averages)


@numba.njit(cache=True)
def _averages(surprises: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """(bars, spans) exponential averages, each with a variance of about 1 on a random walk."""
    table, sums, decays = np.empty((len(surprises), len(spans))), np.zeros(len(spans)), 1 - 1 / spans
    scales, last_weights = np.sqrt(1 - decays**2), decays ** (MEMORY * spans)
    for t, surprise in enumerate(surprises):
        for place, span in enumerate(spans):
            forgotten = surprises[t - MEMORY * span] if t >= MEMORY * span else 0.0
            sums[place] = decays[place] * sums[place] + surprise - last_weights[place] * forgotten
            table[t, place] = sums[place] * scales[place]
    return table


def persistence(signals: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Each column's autocorrelation at each of `LAGS`, and zero from where it is first too small to trust."""
    found, stride = np.zeros((len(columns), len(LAGS))), len(signals) // 20_000 * 2 + 1
    for row, column in zip(found, columns, strict=True):
        signal = np.ascontiguousarray(signals[:, column])
        for place, lag in enumerate(LAGS[len(signal) > 4 * LAGS]):
            now, later = signal[:-lag:stride], signal[lag::stride]
            correlation = now @ later / max(now @ now, 1e-12)
            if correlation < 0.03:
                break
            row[place] = min(correlation, 1)
    return found


def carried(persistences: np.ndarray, ahead: np.ndarray) -> np.ndarray:
    """(signals, len(ahead)): for how many bars' worth each signal counts over the next `ahead` bars."""
    lags, totals = np.append(0, LAGS), []
    for row in persistences:
        each = np.interp(np.arange(ahead.max(initial=0)), lags, np.append(1, row), right=0)
        totals.append(np.append(0, each.cumsum())[ahead])
    return np.reshape(totals, (len(persistences), len(ahead)))
