"""One table as checked prices: bars or ticks, still on the file's own clock."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kerasrl_fx.data import clock, pairs
from kerasrl_fx.data.readers.layouts import ROLES
from kerasrl_fx.data.readers.stamps import Stamps, read_stamps
from kerasrl_fx.data.readers.table import Table
from kerasrl_fx.data.timeframes import OHLC, Values


@dataclass
class Quotes:
    name: str
    layout: str
    rows: np.ndarray
    times: np.ndarray
    values: Values
    ticks: bool
    pair: str | None
    in_utc: bool
    hint: clock.Hint | None
    notes: dict[str, int]


def read_quotes(table: Table, pair: str | None, dayfirst: bool | None) -> Quotes:
    ticks = not set(OHLC) <= set(table.columns)
    if ticks and not {"bid", "ask"} <= set(table.columns):
        missing = ", ".join(role for role in OHLC if role not in table.columns)
        raise ValueError(
            f'{table.name} has no column for {missing}. Name yours: columns={{"its header": "close", ...}} (--columns).'
        )
    needed = ("bid", "ask") if ticks else OHLC
    prices, priceless = _prices(table, needed, ticks)
    named = _pair(table, pair)
    notes = {"rows without prices": priceless}
    with ThreadPoolExecutor(1) as helper:  # Arrow and NumPy release the GIL
        parsing = helper.submit(read_stamps, table, table.layout.dayfirst if dayfirst is None else dayfirst)
        if ticks:
            values = _from_ticks(table, prices)
        else:
            values = prices | _spread(table, prices, pair or named) | _volume(table) | _own_columns(table)
            notes["ranges widened"] = _widen(table, values)
        stamps = parsing.result()
    rows, times = table.rows, stamps.times
    if ticks and times[0] > times[-1]:  # newest first: ticks that share a stamp must keep their order
        rows, times, values = rows[::-1], times[::-1], {name: each[::-1] for name, each in values.items()}
    roles, headed = table.layout.roles, table.layout.headed
    return Quotes(
        name=table.name,
        layout=f"{'ticks' if ticks else 'bars'}: {', '.join(sorted(roles, key=roles.__getitem__))}"
        + ("" if headed else " (no header)"),
        rows=rows,
        times=times,
        values=values,
        ticks=ticks,
        pair=named,
        in_utc=stamps.in_utc,
        hint=_clock_hint(table, stamps, has_volume="volume" in values),
        notes=notes,
    )


def _clock_hint(table: Table, stamps: Stamps, has_volume: bool) -> clock.Hint | None:
    if not table.layout.headed and re.search(r"HISTDATA|DAT_(MT|ASCII|NT|MS)_", table.name.upper()):
        return clock.Hint(clock.HISTDATA, firm=True)
    if not table.layout.headed and "volume" in table.columns and not has_volume:
        return clock.Hint(clock.HISTDATA, firm=False)  # MetaTrader's own exports have volume
    # Seconds since 1970 are in UTC, except that MetaTrader counts them on its server's clock.
    if stamps.since_1970:
        return clock.Hint("UTC", firm=True)
    return clock.Hint(table.layout.clock, firm=True) if table.layout.clock else None


def _prices(table: Table, roles: tuple[str, ...], ticks: bool) -> tuple[Values, int]:
    """The price columns, once the rows that have none are out of the table, and how many those were."""
    prices = {role: table.numbers(role) for role in roles}
    priceless = 0
    if not all(np.isfinite(each.sum()) for each in prices.values()):
        given = np.array([~np.isnan(each) for each in prices.values()])
        keep = np.asarray(given.any(axis=0))
        if ticks:  # MetaTrader leaves a side blank when it has not changed
            prices = {role: pd.Series(each).ffill().to_numpy() for role, each in prices.items()}
            keep &= np.logical_or.accumulate(given, axis=1).all(axis=0)
        stamp = next((table.columns[role] for role in ("date", "time", "year") if role in table.columns), None)
        dated = True if stamp is None else stamp.is_valid().to_numpy(zero_copy_only=False)
        priceless = int(np.count_nonzero(~keep & dated))
        table.keep(keep)
        prices = {role: each[keep] for role, each in prices.items()}
    if not len(table.rows):
        raise ValueError(f"{table.name} holds no prices.")
    for role, each in prices.items():
        if not (each.min() > 0 and each.max() < np.inf):
            row = np.argmin((each > 0) & (each < np.inf))
            raise table.fail(
                row,
                f"{role} is missing."
                if np.isnan(each[row])
                else f"{role} is {each[row]:g}, but prices must be positive and finite.",
            )
    return prices, priceless


def _pair(table: Table, given: str | None) -> str | None:
    if "pair" in table.columns:
        column = table.columns["pair"].cast(pa.string())
        names = {text: pairs.normal_name(text) for text in pc.unique(column.drop_null()).to_pylist()}
        expected = given or next(iter(names.values()), None)
        for text, name in names.items():
            if name != expected:
                raise table.fail(
                    pc.index(column, text).as_py(), f"the pair is {name}, not {expected}. Read one pair at a time."
                )
        if expected:
            return expected
    found = (
        pairs.find_pairs(table.title) or pairs.find_pairs(table.name.rsplit("/", 1)[-1]) or pairs.find_pairs(table.name)
    )
    if len(found) > 1 and len(pairs.find_pairs(table.title)) > 1:
        raise ValueError(f"{table.name} mixes the pairs {', '.join(sorted(found))}. Read one pair at a time.")
    return found.pop() if len(found) == 1 else None


def _from_ticks(table: Table, prices: Values) -> Values:
    spread = prices["ask"] - prices["bid"]
    if (spread < 0).mean() > 0.5:
        raise table.fail(
            np.argmax(spread < 0), "the ask is below the bid. Give the columns' order: columns= (--columns)."
        )
    return dict.fromkeys(OHLC, prices["bid"]) | {"spread": spread} | _volume(table)


def _spread(table: Table, prices: Values, pair: str | None) -> Values:
    """In price units, or else in pips, since the pair may come from another file."""
    if "ask_open" in table.columns:
        return {"spread": table.numbers("ask_open") - prices["open"]}  # orders fill at the open
    if "spread_points" in table.columns:
        return {"spread": table.numbers("spread_points") * _point(table, prices, pair)}
    if "spread_pips" in table.columns:
        return {"spread_pips": table.numbers("spread_pips")}
    if "spread" not in table.columns:
        return {}
    spread = table.numbers("spread")
    known = spread[spread > 0]
    if table.layout.counts_points and not (known % 1).any():
        return {"spread": spread * _point(table, prices, pair)}
    if len(known) and np.median(known) > 1e-3 * prices["close"][0]:
        raise table.fail(
            np.argmax(spread > 0),
            f"a spread of {known[0]:g} is too wide to be in price units. Say what it is: "
            'columns={"spread": "spread_pips"} or "spread_points" (--columns spread=spread_pips).',
        )
    return {"spread": spread}


def _point(table: Table, prices: Values, pair: str | None) -> float:
    """The last quoted digit, allowing for prices that went through float32 and for a few strays."""
    sample = np.concatenate([each[-5000:] for each in prices.values()])
    for digits in range(7):
        if np.isclose(sample, sample.round(digits), rtol=1e-7, atol=0).mean() > 0.95:
            # A handful of round prices says little, and today's brokers quote tenths of a pip.
            few = len(np.unique(sample)) < 50 and pair is not None and pairs.is_currency_pair(pair)
            return min(10.0**-digits, pairs.pip_size(str(pair)) / 10) if few else 10.0**-digits
    raise table.fail(0, "the spread is in points, but the prices have no last digit. Convert it to price units.")


def _own_columns(table: Table) -> Values:
    return {name: table.numbers(name) for name in table.columns if name not in ROLES}


def _volume(table: Table) -> Values:
    """A column of zeros means that the volume is not known."""
    known = "volume" in table.columns and ((volume := table.numbers("volume")) > 0).any()
    return {"volume": volume} if known else {}


def _widen(table: Table, values: Values) -> int:
    """Stretch high and low over open and close, which vendors sample apart. Returns how many bars needed it."""
    high = np.maximum(np.maximum(values["open"], values["close"]), values["high"])
    low = np.minimum(np.minimum(values["open"], values["close"]), values["low"])
    widened = (high != values["high"]) | (low != values["low"])
    upside_down = values["high"] < values["low"]
    if upside_down.any() or (len(high) >= 20 and widened.mean() > 0.3):
        problem = (
            "high and low do not enclose the other prices. If the columns are in another order, pass columns= "
            "(--columns)."
        )
        raise table.fail(np.argmax(upside_down if upside_down.any() else widened), problem)
    if widened.any():
        _check_strays(table, values)
    values["high"], values["low"] = high, low
    return int(np.count_nonzero(widened))


def _check_strays(table: Table, values: Values) -> None:
    """Far outside its bar, a price is a typing error or the end of a file that was cut."""
    high, low = values["high"], values["low"]
    # Some vendors' open is the close before, so it may lie a weekend's gap away.
    for role, most in (("close", np.maximum(20 * np.mean(high - low), 1e-3 * low)), ("open", 0.2 * low)):
        stray = (values[role] > high + most) | (values[role] < low - most)
        if stray.any():
            row = stray.argmax()
            raise table.fail(
                row,
                f"{role} is {values[role][row]:g}, far outside the bar's {low[row]:g} to {high[row]:g}. "
                "Is it mistyped, or is the file cut short?",
            )
