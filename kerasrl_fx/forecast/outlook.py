"""What a forecast expects after each bar's close."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kerasrl_fx.data import clock
from kerasrl_fx.forecast import signals
from kerasrl_fx.forecast.prices import Prices

_SINGLE_BARS, _GROWTH = 8, 1.3


@dataclass(frozen=True)
class Timetable:
    """The bars that the clock promises. Which of them will be missing from the data cannot be known in time."""

    times: np.ndarray
    following: np.ndarray  # for each of the data's own bars, the place here of the next

    @classmethod
    def after(cls, prices: Prices, reach: int) -> "Timetable":
        """Up to at least `reach` bars after each bar."""
        size = prices.bar_size
        unit = clock.DAY if size >= clock.DAY else min(size, clock.MINUTE)
        starts = (prices.opens if size >= clock.DAY else prices.times)[prices.first :] // unit * unit
        parts: list[np.ndarray] = []
        following, phases = np.empty(len(starts), np.int64), starts % size
        for phase in np.unique(phases[np.flatnonzero(np.diff(phases, prepend=-1))]):  # long bars move with summer time
            rows = np.flatnonzero(phases == phase)
            times = np.arange(starts[rows[0]], starts[rows[-1]] + 2 * (reach + 2) * size + 3 * clock.DAY, size)
            if size <= clock.DAY:
                times = times[~clock.is_weekend(clock.market_opens(times, size))]
            following[rows] = sum(map(len, parts)) + np.searchsorted(times, starts[rows], side="right")
            parts.append(times)
        return cls(np.concatenate(parts), following)


@dataclass(frozen=True)
class Outlook:
    """A coming bar's move has the deviation `level * rhythm`, and a mean of that times the schedule plus the signals.

    `level` and `signals` have a row for each of the data's bars, and use nothing after its close.
    The rest have one for each bar of the timetable.
    """

    level: np.ndarray  # in price units
    signals: np.ndarray  # what each adds to the next bar's mean
    persistence: np.ndarray  # of each signal, at `signals.LAGS`
    timetable: Timetable
    opens: np.ndarray  # in market time
    slots: np.ndarray
    rhythm: np.ndarray
    schedule: np.ndarray

    @property
    def variance(self) -> np.ndarray:
        """Of the next bar's move."""
        return np.asarray((self.level * self.rhythm[self.timetable.following]) ** 2)

    def moves(self, horizons: Sequence[int]) -> np.ndarray:
        """(bars, horizons) expected moves from the next open over so many bars, in price units."""
        edges, start = np.union1d(stages(max(horizons)), horizons), self.timetable.following
        drifts, rhythms = running(self.schedule * self.rhythm), running(self.rhythm)
        shares = np.diff(signals.carried(self.persistence, edges)) / np.diff(edges)
        moves, fading = np.empty((len(start), len(horizons))), np.zeros(len(start))
        for near, far, share in zip(edges[:-1], edges[1:], shares.T, strict=True):
            if share.any():
                fading += self.signals @ share * (rhythms[start + far] - rhythms[start + near])
            for place in np.flatnonzero(np.equal(horizons, far)):
                moves[:, place] = self.level * (drifts[start + far] - drifts[start] + fading)
        return moves


def stages(reach: int) -> np.ndarray:
    """Edges from 0 to `reach` that take the next bars one by one, and later ones in ever longer stretches."""
    edges = [0]
    while edges[-1] < reach:
        edges.append(min(reach, edges[-1] + 1 if edges[-1] < _SINGLE_BARS else round(edges[-1] * _GROWTH)))
    return np.array(edges)


def running(values: np.ndarray) -> np.ndarray:
    """Sums of the first 0, 1, 2, ... values."""
    return np.append(0, np.cumsum(values))
