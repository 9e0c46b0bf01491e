"""`read_bars`: any number of vendors' files as one clean run of bars in UTC."""

import os
from collections import Counter
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from kerasrl_fx.data import clock, pairs, timeframes
from kerasrl_fx.data.foresight import SIMULATED
from kerasrl_fx.data.readers import merging, sources
from kerasrl_fx.data.readers.layouts import Columns, from_header
from kerasrl_fx.data.readers.quotes import Quotes, read_quotes
from kerasrl_fx.data.readers.table import frame_table, read_table
from kerasrl_fx.data.timeframes import OHLC, Values
from kerasrl_fx.storage import PathLike

Source: TypeAlias = PathLike | Iterable[PathLike] | pd.DataFrame


def read_bars(
    paths: Source,
    tz: str | None = None,
    *,
    pair: str | None = None,
    timeframe: str | None = None,
    columns: Columns = None,
    dayfirst: bool | None = None,
    simulated: bool = False,
) -> pd.DataFrame:
    """Bid bars with a UTC index: `open, high, low, close`, and `spread` and `volume` where known.

    `paths` is a file, a folder, a list of them or a DataFrame. `tz` is the clock of stamps that carry
    none. `columns` maps headers to roles, or lists the roles in order. `timeframe`, such as "5min",
    resamples; ticks become one-minute bars by default. The spread is in price units, and NaN where
    unknown. `attrs` holds the pair and, under "source", what was understood and dropped.
    """
    pair = pairs.normal_name(pair) if pair else None
    size = timeframes.parse(timeframe) if timeframe else None
    parts, attrs = _read_each(paths, pair, columns, dayfirst)
    named = merging.shared_pair(parts) or attrs.get("pair")
    pair = pair or attrs.get("pair") or named
    clocks = merging.move_to_utc(parts, tz)
    notes = sum((Counter(part.notes) for part in parts), Counter())
    times, values = merging.merge(parts, notes)
    _settle_spread(values, pair)
    if size and not parts[0].ticks and size % clock.bar_size(times):
        own = timeframes.spell(clock.bar_size(times))
        raise ValueError(f"timeframe={timeframe!r} is not a multiple of the bars' own size, {own}.")
    if parts[0].ticks or size:
        times, values = timeframes.resample(times, values, size or clock.MINUTE)
    bars = pd.DataFrame(values, clock.index_of(times), copy=False)
    source = {
        "files": [part.name for part in parts],
        "pair": named,  # what the files themselves say
        "layout": "; ".join(dict.fromkeys(part.layout for part in parts)),
        "clock": "; ".join(dict.fromkeys(clocks)),
        "notes": dict(notes),
    }
    bars.attrs = {"pair": pair, "source": source} | ({"synthetic": attrs["synthetic"]} if "synthetic" in attrs else {})
    if simulated:
        bars.attrs["synthetic"] = SIMULATED
    return bars


def _read_each(
    paths: Source, pair: str | None, columns: Columns, dayfirst: bool | None
) -> tuple[list[Quotes], dict[Any, Any]]:
    """Each table's quotes, and the `attrs` of a DataFrame or a Parquet file."""
    if isinstance(paths, pd.DataFrame):
        table = frame_table("The DataFrame", paths, columns)
        return [read_quotes(table, pair or paths.attrs.get("pair"), dayfirst)], dict(paths.attrs)
    parts: list[Quotes] = []
    attrs: dict[Any, Any] = {}
    for name, data in sources.contents([paths] if isinstance(paths, str | os.PathLike) else paths):
        table, attrs = read_table(name, data, columns)
        parts.append(read_quotes(table, pair or attrs.get("pair"), dayfirst))
        parts[-1].pair = parts[-1].pair or attrs.get("pair")
    return parts, attrs


def _settle_spread(values: Values, pair: str | None) -> None:
    """Leave it in price units, NaN where unknown, and out if it is nowhere known."""
    if "spread_pips" in values:
        if pair is None:
            raise ValueError("A spread in pips needs the pair. Pass pair= (--pair).")
        values["spread"] = values.pop("spread_pips") * pairs.pip_size(pair)
    if "spread" in values:
        known = values["spread"] > 0
        values["spread"] = np.where(known, values["spread"].round(10), np.nan)
        if not known.any():
            del values["spread"]


def as_bars(bars: Source, pair: str | None = None, **options: Any) -> pd.DataFrame:
    """`bars` itself if it is already in `read_bars`' form and no `options` of that function are given."""
    if isinstance(bars, pd.DataFrame) and all(value is None for value in options.values()) and _is_clean(bars):
        return bars
    return read_bars(bars, pair=pair, **options)


def _is_clean(bars: pd.DataFrame) -> bool:
    if bars.empty or getattr(bars.index, "tz", None) is None or not set(OHLC) <= set(bars.columns):
        return False
    roles = from_header(list(bars.columns), None).roles
    prices = [role for role in roles if role in (*OHLC, "ask_open", "pair") or role.startswith("spread")]
    if any(role not in (*OHLC, "spread") or bars.columns[roles[role]] != role for role in prices):
        return False
    if any(bars.dtypes.iloc[roles[role]] != np.float64 for role in prices):
        return False
    open_, high, low, close = (bars[role].to_numpy() for role in OHLC)
    sound = (low > 0) & (low <= open_) & (low <= close) & (high >= open_) & (high >= close) & (high < np.inf)
    in_price_units = "spread" not in roles or (bars["spread"].to_numpy() > 1e-3 * close).mean() <= 0.5
    return bool(sound.all() and in_price_units and (np.diff(clock.nanoseconds(bars.index)) > 0).all())
