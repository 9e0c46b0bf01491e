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
    signals = np.empty((len(features), len(spans) + features.shape[1]), np.float32)
    signals[:, len(spans) :] = np.nan_to_num(features)
    _fill_averages(surprises, spans, signals)
    return signals


@numba.njit(cache=True, nogil=True)
def _fill_averages(surprises: np.ndarray, spans: np.ndarray, signals: np.ndarray) -> None:
    """Exponential averages, each with a variance of about 1 on a random walk."""
    sums, decays, memories = np.zeros(len(spans)), 1 - 1 / spans, MEMORY * spans
    scales, last_weights, first = np.sqrt(1 - decays**2), decays**memories, len(surprises) - len(signals)
    for t in range(len(surprises)):
        row = signals[max(t - first, 0)]
        for place in range(len(spans)):
            forgotten = surprises[np.uint64(t - memories[place])] if t >= memories[place] else 0.0
            sums[place] = decays[place] * sums[place] + (surprises[t] - last_weights[place] * forgotten)
            row[place] = sums[place] * scales[place]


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
