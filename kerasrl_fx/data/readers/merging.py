"""Several files' quotes as one series: one pair, one bar size, in UTC, in order and without repeats."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from kerasrl_fx.data import clock
from kerasrl_fx.data.readers.quotes import Quotes
from kerasrl_fx.data.timeframes import OHLC, Values, spell

_STRETCH = 200  # so many bars in a row, none of them adjacent, are not gaps but longer bars


def shared_pair(parts: list[Quotes]) -> str | None:
    """The pair that all files share. They must share their bar size too."""
    named = [part for part in parts if part.pair]
    for part in named:
        if part.pair != named[0].pair:
            raise ValueError(
                f"Mixed pairs: {named[0].name} is {named[0].pair}, but {part.name} is {part.pair}. Read one pair "
                "at a time."
            )
    sizes = {
        "ticks" if part.ticks else spell(clock.bar_size(np.sort(part.times[:20_000]))): part.name
        for part in parts
        if part.ticks or len(part.times) > 20
    }
    if len(sizes) > 1 or len({part.ticks for part in parts}) > 1:
        raise ValueError("Mixed bar sizes: " + ", ".join(f"{name} ({size})" for size, name in sizes.items()) + ".")
    return named[0].pair if named else None


def _in_order(times: np.ndarray) -> np.ndarray | slice:
    return slice(None) if (times[1:] >= times[:-1]).all() else np.argsort(times, kind="stable")


def move_to_utc(parts: list[Quotes], tz: str | None) -> list[str]:
    """Returns how each clock was found."""
    found = ["from the stamps" for part in parts if part.in_utc]
    # A file a day shows no weekend, but all of them together do.
    for hint in dict.fromkeys(part.hint for part in parts if not part.in_utc):
        group = [part for part in parts if not part.in_utc and part.hint == hint]
        local = _joined([part.times for part in group])
        if tz is None and not (local[:100] % clock.DAY).any() and not (local % clock.DAY).any():
            found.append("dates only")
            continue
        zone = tz or clock.find_clock(local[_in_order(local)], hint)
        if zone is None:
            raise ValueError(
                f"{group[0].name}: the stamps have no time zone, and no weekends in the data show which clock they "
                f'are on. Pass tz= (--tz), such as "UTC", "Asia/Tokyo" or, for most MetaTrader servers, '
                f'"{clock.METATRADER}".'
            )
        how = "from the header or the vendor's rule" if hint and zone == hint.clock else "from the weekly open"
        found.append(f"{zone}, {'as given' if tz else how}")
        for part in group:
            part.times = clock.to_utc(part.times, zone)
    return found


def _joined(arrays: list[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def merge(parts: list[Quotes], notes: Counter[str]) -> tuple[np.ndarray, Values]:
    """Takes the columns out of `parts`, and counts what it drops in `notes`."""
    times = _joined([part.times for part in parts])
    names = dict.fromkeys(name for part in parts for name in part.values)
    values = {name: _joined([_taken(part, name) for part in parts]) for name in names}
    rows = np.arange(len(times))[_in_order(times)]
    if not parts[0].ticks:
        rows = _real_bars(parts, times, values, rows, notes)
    return times[rows], {name: values.pop(name).take(rows) for name in names}


def _taken(part: Quotes, name: str) -> np.ndarray:
    return part.values.pop(name) if name in part.values else np.full(len(part.times), np.nan)


def _real_bars(
    parts: list[Quotes], times: np.ndarray, values: Values, rows: np.ndarray, notes: Counter[str]
) -> np.ndarray:
    """`rows` without filler and identical repeats."""
    filler = _filler(times, values)
    if len(filler) == len(rows):
        raise ValueError(f"{parts[0].name} holds only filler for hours when the market was closed.")
    if len(filler):
        notes["rows of closed-market filler"] = len(filler)
        rows = rows[~np.isin(rows, filler)]
    steps = np.diff(times[rows])
    repeats = np.flatnonzero(steps == 0)
    first, second = rows[repeats], rows[repeats + 1]
    differs = np.any([values[role][first] != values[role][second] for role in OHLC], axis=0)
    if differs.any():
        earlier, later = first[differs.argmax()], second[differs.argmax()]
        raise ValueError(
            f"{_place(parts, later)}: conflicting repeat of {pd.Timestamp(times[later])} UTC, whose prices differ in "
            f"{_place(parts, earlier)}."
        )
    if len(repeats):
        notes["identical repeats"] = len(repeats)
        rows, steps = np.delete(rows, repeats + 1), np.delete(steps, repeats)
    _check_one_size(parts, rows, steps)
    return rows


def _check_one_size(parts: list[Quotes], rows: np.ndarray, steps: np.ndarray) -> None:
    sizes = steps[: len(steps) // _STRETCH * _STRETCH].reshape(-1, _STRETCH).min(axis=1)
    if len(sizes) < 3:
        return
    shortest, longest = np.sort(sizes)[[1, -1]]  # the very shortest may be one stray stamp
    if longest >= 5 * shortest:
        place = _place(parts, rows[sizes.argmax() * _STRETCH])
        raise ValueError(f"{place}: mixed bar sizes, {spell(longest)} here and {spell(shortest)} elsewhere.")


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
