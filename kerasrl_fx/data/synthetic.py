"""Seeded USD/JPY-like minute bars, with or without a planted edge."""

import math
from dataclasses import asdict, dataclass

import numba
import numpy as np
import pandas as pd

from kerasrl_fx import checks
from kerasrl_fx.data import clock

BARS_A_DAY = 1440
PIP = 0.01
NOISE_PIPS = 1.5  # of a one-minute move: 1.4 basis points at 110
_FIRST_DAY = "2024-01-08"
# Mean absolute return of USD/JPY by New York hour, relative to the day's.
_BY_HOUR = np.array(
    [0.78, 0.86, 1.11, 1.22, 1.07, 0.94, 0.88, 0.96, 1.43, 1.46, 1.56, 1.19,
     0.94, 0.89, 0.90, 0.77, 0.62, 0.68, 0.76, 0.98, 1.22, 1.06, 0.87, 0.78]
)  # fmt: skip


@dataclass(frozen=True)
class Edge:
    """A drift that can be read from the past, with a standard deviation of `strength` times the noise's.

    For "trend" and "reversion" it follows, or opposes, an exponential average of the moves of about
    `span` bars. For "time_of_day" it is a sine wave whose period is `span` bars.
    """

    kind: str = "trend"
    strength: float = 0.2
    span: int | None = None

    def __post_init__(self) -> None:
        spans = {"trend": 20, "reversion": 20, "time_of_day": 720}
        object.__setattr__(self, "kind", checks.one_of("edge", self.kind.replace("-", "_").replace(" ", "_"), spans))
        object.__setattr__(self, "span", checks.whole("span", self.span or spans[self.kind], low=2))
        checks.number("strength", self.strength, 0.001, 0.9)
        if self.kind == "time_of_day" and BARS_A_DAY % self.bars:
            raise ValueError(f"A time_of_day span must divide a day of {BARS_A_DAY} bars, and {self.span} does not.")

    @property
    def bars(self) -> int:
        return self.span or 0

    def feedback(self) -> tuple[float, float]:
        """(decay, gain) in `next drift = decay * drift + gain * move`."""
        if self.kind == "time_of_day":
            return 0.0, 0.0
        decay, variance = 1 - 1 / self.bars, self.strength**2
        # The drift's stationary variance is gain**2 / (1 - (decay + gain)**2); solve that for the gain.
        root = math.sqrt(variance**2 * decay**2 + variance * (1 + variance) * (1 - decay**2))
        return decay, (-variance * decay + (root if self.kind == "trend" else -root)) / (1 + variance)

    def wave(self, minute: np.ndarray) -> np.ndarray:
        """The scheduled drift of the bar that starts at `minute` of the trading day, in units of the noise."""
        return (self.kind == "time_of_day") * self.strength * math.sqrt(2) * np.sin(2 * np.pi * minute / self.bars)

    def drift(self, bars: pd.DataFrame) -> np.ndarray:
        """At each bar's close, the next bar's expected move in units of the noise, from the past alone."""
        from scipy.signal import lfilter

        decay, gain = self.feedback()
        moves = (bars["close"] - bars["open"]).to_numpy() / (NOISE_PIPS * PIP)
        minute = clock.market_time(clock.nanoseconds(bars.index)) % clock.DAY // clock.MINUTE
        return np.asarray(lfilter([gain], [1, -decay], moves) + self.wave(minute + 1))


def synthetic_bars(
    days: int = 30, *, seed: int = 0, edge: Edge | str | None = None, rollover_dip_pips: float = 0.0
) -> pd.DataFrame:
    """`days` trading days of made-up one-minute bids.

    Without an edge they are a random walk with USD/JPY's daily rhythm, volatility clusters, heavy
    tails and weekend gaps. With one, the noise is normal and steady, which keeps the best policy
    exactly solvable. `rollover_dip_pips` lowers the bid around 17:00 New York, as real feeds do.
    """
    edge = Edge(edge) if isinstance(edge, str) else edge
    rng = np.random.default_rng(checks.whole("seed", seed, low=0))
    dates = clock.nanoseconds(pd.bdate_range(_FIRST_DAY, periods=checks.whole("days", days)))
    minute = np.tile(np.arange(BARS_A_DAY), days)
    if edge is None:
        noise = _volatility(days, minute, rng)
        moves = noise * rng.standard_t(6, len(minute)) / math.sqrt(1.5)
        gaps = (np.arange(len(minute)) % (5 * BARS_A_DAY) == 0) * rng.normal(0, 6.5, len(minute))
    else:
        noise, gaps = np.ones(len(minute)), np.zeros(len(minute))
        moves = _feed_back(rng.standard_normal(len(minute)) + edge.wave(minute), *edge.feedback())
    scale = NOISE_PIPS * PIP
    close = np.cumsum(moves + gaps) * scale
    close += 110 + max(0, -close.min() - 55)  # a strong trend must not reach zero
    open_ = close - moves * scale

    def dip(at: np.ndarray) -> np.ndarray:
        return np.asarray(
            rollover_dip_pips * PIP * np.interp((at + 720) % BARS_A_DAY - 720, [-10, 0, 10, 70], [0, 1, 1, 0])
        )

    open_, close = open_ - dip(minute), close - dip(minute + 1)
    wicks = rng.exponential(0.3 * scale, (2, len(minute))) * noise
    prices = {
        "open": open_,
        "high": np.maximum(open_, close) + wicks[0],
        "low": np.minimum(open_, close) - wicks[1],
        "close": close,
    }
    times = clock.to_utc(np.repeat(dates, BARS_A_DAY) + minute * clock.MINUTE, clock.METATRADER)
    bars = pd.DataFrame(prices, clock.index_of(times)).round(3)
    planted = "a random walk with no edge" if edge is None else f"with a planted {edge.kind.replace('_', ' ')} edge"
    bars.attrs = {"pair": "USDJPY", "synthetic": f"synthetic prices, {planted} (seed {seed})"}
    if edge is not None:
        bars.attrs["edge"] = asdict(edge)
    return bars


def _volatility(days: int, minute: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    def autoregression(size: int, memory: float, spread: float) -> np.ndarray:
        return np.asarray(_feed_back(rng.normal(0, spread * math.sqrt(1 - memory**2), size), 0.0, memory))

    log = np.repeat(autoregression(days, 0.6, 0.35), BARS_A_DAY) + autoregression(len(minute), 0.95, 0.35)
    return np.asarray(np.exp(log - 2 * 0.35**2) * _BY_HOUR[(minute // 60 + 17) % 24])


@numba.njit(cache=True)
def _feed_back(shocks: np.ndarray, decay: float, gain: float) -> np.ndarray:
    moves, drift = np.empty_like(shocks), 0.0
    for t, shock in enumerate(shocks):
        moves[t] = drift + shock
        drift = decay * drift + gain * moves[t]
    return moves
