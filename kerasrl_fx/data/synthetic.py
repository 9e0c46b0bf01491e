"""Seeded USD/JPY-like bars: without an edge, with a strong one that has a known optimum, or with faint ones."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numba
import numpy as np
import pandas as pd

from kerasrl_fx import checks
from kerasrl_fx.data import clock, timeframes

BARS_A_DAY = 1440
PIP = 0.01
NOISE_PIPS = 1.5  # of a one-minute move: 1.4 basis points at 110
_FIRST_DAY, _FAINT_FIRST_DAY = "2024-01-08", "2010-01-04"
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
        return (0.0, 0.0) if self.kind == "time_of_day" else _feedback(self.bars, self.strength, self.kind == "trend")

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
    times = clock.to_utc(np.repeat(dates, BARS_A_DAY) + minute * clock.MINUTE, clock.METATRADER)
    bars = _with_wicks(open_, close, wicks, times)
    planted = "a random walk with no edge" if edge is None else f"with a planted {edge.kind.replace('_', ' ')} edge"
    bars.attrs = {"pair": "USDJPY", "synthetic": f"synthetic prices, {planted} (seed {seed})"}
    if edge is not None:
        bars.attrs["edge"] = asdict(edge)
    return bars


@dataclass(frozen=True)
class FaintEdge:
    """A drift of real size: a rule that knows it has a yearly Sharpe ratio of `sharpe` before costs.

    "time_of_day" rises for `minutes` from `at` on the clock of `zone`, "weekday" all through the day
    numbered `weekday` (Monday is 0), and "month_turn" on a month's last two and first two trading
    days. "trend" follows, and "reversion" opposes, an exponential average of about `span` moves.
    "feature" follows a column of that name, which forgets over about `span` bars. With a negative
    `sharpe` the drift has the other sign.
    """

    kind: str = "time_of_day"
    sharpe: float = 3.0
    at: str = "11:00"
    minutes: int = 30
    zone: str = "Europe/London"
    weekday: int = 0
    span: int = 50

    def __post_init__(self) -> None:
        checks.one_of("edge", self.kind, ("time_of_day", "weekday", "month_turn", "trend", "reversion", "feature"))
        checks.number("sharpe", self.sharpe, -100, 100)
        checks.number("weekday", self.weekday, 0, 4)
        checks.whole("minutes", self.minutes, high=BARS_A_DAY)
        checks.whole("span", self.span)

    def schedule(self, times: np.ndarray, size: int) -> np.ndarray:
        """The share of each bar during which a calendar edge is on."""
        if self.kind == "time_of_day":
            since = _since(times, self.at, self.zone) + np.array([[-clock.DAY], [0], [clock.DAY]])
            starts, ends = np.clip([since, since + size], 0, self.minutes * clock.MINUTE)
            return np.asarray((ends - starts).sum(axis=0) / size)
        days = clock.trading_days(clock.market_time(times)).astype("M8[D]")
        if self.kind == "weekday":
            return np.asarray((days.astype(np.int64) + 3) % 7 == self.weekday, float)
        earlier, later = (np.busday_offset(days, shift).astype("M8[M]") for shift in (-2, 2))
        return np.asarray(earlier != later, float)


@dataclass(frozen=True)
class Dip:
    """What a widening spread leaves in bids: a fall of `pips` over the `minutes` before `at`, and as quick a rise."""

    pips: float = 1.5
    at: str = "08:30"
    minutes: int = 5
    zone: str = clock.NEW_YORK

    def depth(self, times: np.ndarray) -> np.ndarray:
        away = np.abs(_since(times, self.at, self.zone)) / (self.minutes * clock.MINUTE)
        return np.asarray(self.pips * PIP * np.maximum(1 - away, 0))


def _since(times: np.ndarray, at: str, zone: str) -> np.ndarray:
    """The time since `at` on that clock, within half a day either way."""
    local = clock.nanoseconds(clock.index_of(times).tz_convert(zone).tz_localize(None))
    return np.asarray((local - pd.Timedelta(f"{at}:00").value + clock.DAY // 2) % clock.DAY - clock.DAY // 2)


def faint_bars(
    days: int = 1300,
    edges: Sequence[FaintEdge] = (),
    *,
    timeframe: str = "5min",
    dips: Sequence[Dip] = (),
    seed: int = 0,
) -> pd.DataFrame:
    """`days` trading days of made-up bids with heavy tails, moving volatility and any number of faint edges.

    The column `drift` holds the truth: at each close, the expected move of the next bar. It grows
    and shrinks with the day's volatility. A "feature" edge adds the column `feature`.
    """
    rng, size = np.random.default_rng(checks.whole("seed", seed, low=0)), timeframes.parse(timeframe)
    a_day, minutes = clock.DAY // size, size / clock.MINUTE
    dates = clock.nanoseconds(pd.bdate_range(_FAINT_FIRST_DAY, periods=checks.whole("days", days)))
    times = clock.to_utc((dates[:, None] + np.arange(a_day) * size).ravel(), clock.METATRADER)
    rhythm = np.repeat(np.roll(_BY_HOUR, -17) ** 2, 3600).reshape(a_day, -1).mean(axis=1) ** 0.5
    slow = _autoregression(days, 0.6, 0.25, rng) + _autoregression(days, 0.98, 0.25, rng)
    volatility = np.outer(np.exp(slow - 2 * 0.25**2), rhythm).ravel() * NOISE_PIPS * PIP * math.sqrt(minutes)
    bursts = np.exp(_autoregression(len(times), 0.95**minutes, 0.25, rng) - 0.25**2)
    shocks = bursts * rng.standard_t(6, len(times)) / math.sqrt(1.5)

    drift, columns = np.zeros(len(times)), {}
    for edge in edges:
        strength = edge.sharpe / math.sqrt(260 * a_day)
        if edge.kind in ("trend", "reversion"):
            gains = _feedback(edge.span, strength, (edge.kind == "trend") == (strength > 0))
            drift += _feed_back(shocks + drift, *gains) - shocks - drift
        elif edge.kind == "feature":
            columns["feature"] = _autoregression(len(times), 1 - 1 / edge.span, 1.0, rng)
            drift[1:] += strength * columns["feature"][:-1]
        else:
            on = edge.schedule(times, size)
            if not on.any():
                raise ValueError(f"{days} days are too few for a {edge.kind} edge.")
            drift += strength * on / np.sqrt(np.mean(on**2))

    # Moves are relative, so that no trend takes the price to zero.
    path = 110 * np.exp(np.append(0, np.cumsum((drift + shocks) * volatility / 110)))
    open_ = path[:-1] - sum(dip.depth(times) for dip in dips)
    close = path[1:] - sum(dip.depth(times + size) for dip in dips)
    bars = _with_wicks(open_, close, rng.exponential(0.3, (2, len(times))) * volatility * path[1:] / 110, times)
    bars = bars.assign(**columns, drift=np.append((drift * volatility)[1:], 0) * path[1:] / 110)
    planted = " and ".join(f"a faint {edge.kind.replace('_', ' ')} edge" for edge in edges) or "no edge"
    bars.attrs = {"pair": "USDJPY", "synthetic": f"synthetic prices, with {planted} (seed {seed})"}
    return bars


def _with_wicks(open_: np.ndarray, close: np.ndarray, wicks: np.ndarray, times: np.ndarray) -> pd.DataFrame:
    high, low = np.maximum(open_, close) + wicks[0], np.minimum(open_, close) - wicks[1]
    return pd.DataFrame({"open": open_, "high": high, "low": low, "close": close}, clock.index_of(times)).round(3)


def _feedback(span: int, strength: float, follows: bool) -> tuple[float, float]:
    decay, variance = 1 - 1 / span, strength**2
    # The drift's stationary variance is gain**2 / (1 - (decay + gain)**2); solve that for the gain.
    root = math.sqrt(variance**2 * decay**2 + variance * (1 + variance) * (1 - decay**2))
    return decay, (-variance * decay + (root if follows else -root)) / (1 + variance)


def _autoregression(size: int, memory: float, spread: float, rng: np.random.Generator) -> np.ndarray:
    return np.asarray(_feed_back(rng.normal(0, spread * math.sqrt(1 - memory**2), size), 0.0, memory))


def _volatility(days: int, minute: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    log = np.repeat(_autoregression(days, 0.6, 0.35, rng), BARS_A_DAY) + _autoregression(len(minute), 0.95, 0.35, rng)
    return np.asarray(np.exp(log - 2 * 0.35**2) * _BY_HOUR[(minute // 60 + 17) % 24])


@numba.njit(cache=True)
def _feed_back(shocks: np.ndarray, decay: float, gain: float) -> np.ndarray:
    moves, drift = np.empty_like(shocks), 0.0
    for t, shock in enumerate(shocks):
        moves[t] = drift + shock
        drift = decay * drift + gain * moves[t]
    return moves
