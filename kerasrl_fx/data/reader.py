"""`read_bars`: any number of vendors' files as one clean run of bars in UTC."""

import os
from collections import Counter
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from kerasrl_fx.data import clock, pairs, sources, timeframes
from kerasrl_fx.data.layouts import OHLC, Columns, from_header
from kerasrl_fx.data.quotes import Quotes, read_quotes
from kerasrl_fx.data.table import frame_table, read_table
from kerasrl_fx.data.timeframes import Values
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
) -> pd.DataFrame:
    """Bid bars with a UTC index: `open, high, low, close`, and `spread` and `volume` where known.

    `paths` is a file, a folder, a list of them or a DataFrame. `tz` is the clock of stamps that carry
    none. `columns` maps headers to roles, or lists the roles in order. `timeframe`, such as "5min",
    resamples; ticks become one-minute bars by default. The spread is in price units, and NaN where
    unknown. `attrs` holds the pair and, under "source", what was understood and dropped.
    """
    pair = pairs.normal_name(pair) if pair else None
    size = timeframes.parse(timeframe) if timeframe else None
    parts, attrs = [], {}
    if isinstance(paths, pd.DataFrame):
        attrs = dict(paths.attrs)
        parts.append(read_quotes(frame_table("The DataFrame", paths, columns), pair, dayfirst))
    else:
        for name, data in sources.contents([paths] if isinstance(paths, str | os.PathLike) else paths):
            table, attrs = read_table(name, data, columns)
            parts.append(read_quotes(table, pair, dayfirst))
            parts[-1].pair = parts[-1].pair or attrs.get("pair")
    pair = pair or attrs.get("pair") or None
    found = _one_kind(parts)
    pair = pair or found
    clocks = _settle_clocks(parts, tz)
    notes = sum((Counter(part.notes) for part in parts), Counter())
    times, values = _merge(parts, notes)
    if "spread_pips" in values:
        if pair is None:
            raise ValueError("A spread in pips needs the pair. Pass pair= (--pair).")
        values["spread"] = values.pop("spread_pips") * pairs.pip_size(pair)
    if "spread" in values:
        values["spread"] = np.where(values["spread"] > 0, values["spread"].round(10), np.nan)
    if parts[0].ticks or size:
        if size and not parts[0].ticks and size % clock.bar_size(times):
            raise ValueError(
                f"timeframe={timeframe!r} is not a multiple of the bars' own size, "
                f"{pd.Timedelta(clock.bar_size(times))}."
            )
        times, values = timeframes.resample(times, values, size or clock.MINUTE)
    if "spread" in values and np.isnan(values["spread"]).all():
        del values["spread"]
    bars = pd.DataFrame(values, clock.index_of(times), copy=False)
    source = {
        "files": [part.name for part in parts],
        "layout": "; ".join(dict.fromkeys(part.layout for part in parts)),
        "clock": "; ".join(dict.fromkeys(clocks)),
        "notes": dict(notes),
    }
    bars.attrs = {"pair": pair, "source": source} | ({"synthetic": attrs["synthetic"]} if "synthetic" in attrs else {})
    return bars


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


def _one_kind(parts: list[Quotes]) -> str | None:
    """The pair that all files share. They must share their bar size too."""
    named = [part for part in parts if part.pair]
    for part in named:
        if part.pair != named[0].pair:
            raise ValueError(
                f"Mixed pairs: {named[0].name} is {named[0].pair}, but {part.name} is {part.pair}. Read one pair "
                "at a time."
            )
    sizes = {
        "ticks" if part.ticks else timeframes.spell(clock.bar_size(np.sort(part.times[:20_000]))): part.name
        for part in parts
        if part.ticks or len(part.times) > 20
    }
    if len(sizes) > 1 or len({part.ticks for part in parts}) > 1:
        raise ValueError("Mixed bar sizes: " + ", ".join(f"{name} ({size})" for size, name in sizes.items()) + ".")
    return named[0].pair if named else None


def _in_order(times: np.ndarray) -> np.ndarray | slice:
    return slice(None) if (times[1:] >= times[:-1]).all() else np.argsort(times, kind="stable")


def _settle_clocks(parts: list[Quotes], tz: str | None) -> list[str]:
    """Move every file to UTC, and say how each clock was found."""
    found = ["from the stamps" for part in parts if part.in_utc]
    # A file a day shows no weekend, but all of them together do.
    for implied in dict.fromkeys(part.implied_clock for part in parts if not part.in_utc):
        group = [part for part in parts if not part.in_utc and part.implied_clock == implied]
        local = np.concatenate([part.times for part in group])
        if tz is None and not (local[:100] % clock.DAY).any() and not (local % clock.DAY).any():
            found.append("dates only")
            continue
        zone = tz or clock.clock_from_weekends(local[_in_order(local)], implied)
        if zone is None:
            raise ValueError(
                f"{group[0].name}: the stamps have no time zone, and no weekend in the data shows which clock "
                "they are on. "
                f'Pass tz= (--tz), such as "UTC", "Asia/Tokyo" or, for most MetaTrader servers, "{clock.METATRADER}".'
            )
        found.append(
            f"{zone}, "
            + (
                "as given"
                if tz
                else "from the header or the vendor's rule"
                if zone == implied
                else "from the weekly open"
            )
        )
        for part in group:
            part.times = clock.to_utc(part.times, zone)
    return found


def _merge(parts: list[Quotes], notes: Counter[str]) -> tuple[np.ndarray, Values]:
    def joined(arrays: list[np.ndarray]) -> np.ndarray:
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)

    times = joined([part.times for part in parts])
    names = dict.fromkeys(name for part in parts for name in part.values)
    values = {
        name: joined(
            [part.values.pop(name) if name in part.values else np.full(len(part.times), np.nan) for part in parts]
        )
        for name in names
    }
    rows = np.arange(len(times))
    if not parts[0].ticks:
        filler = _filler(times, values)
        if len(filler):
            notes["rows of closed-market filler"] = len(filler)
            rows = np.delete(rows, filler)
    if not len(rows):
        raise ValueError(f"{parts[0].name} holds only filler for hours when the market was closed.")
    rows = rows[_in_order(times[rows])]
    if not parts[0].ticks:
        repeats = np.flatnonzero(np.diff(times[rows]) == 0)
        first, second = rows[repeats], rows[repeats + 1]
        differs = np.any([values[role][first] != values[role][second] for role in OHLC], axis=0)
        if differs.any():
            here, there = (_place(parts, row[differs.argmax()]) for row in (second, first))
            raise ValueError(
                f"{here}: conflicting repeat of {pd.Timestamp(times[first[differs.argmax()]])} UTC, whose prices "
                f"differ in {there}."
            )
        if len(repeats):
            notes["identical repeats"] = len(repeats)
            rows = np.delete(rows, repeats + 1)
    return times[rows], {name: values.pop(name).take(rows) for name in names}


def _place(parts: list[Quotes], index: Any) -> str:
    for part in parts:
        if index < len(part.rows):
            break
        index -= len(part.rows)
    return f"{part.name}, row {part.rows[index]}"


def _filler(times: np.ndarray, values: Values) -> np.ndarray:
    """Rows that are flat and idle while the market is closed. Flat, idle rows in open hours are real."""
    flat = values["high"] == values["low"]
    rows = np.flatnonzero(flat & ~(values["volume"] > 0) if "volume" in values else flat)
    if not len(rows):
        return rows
    market = clock.bar_opens(clock.market_time(times[rows]), clock.bar_size(np.sort(times[:20_000])))
    closed = clock.is_weekend(market)
    if "volume" in values:
        closed |= clock.index_of(market).strftime("%m-%d").isin(["12-25", "01-01"])
    return np.asarray(rows[closed])
