"""One table as checked prices: bars or ticks, still on the file's own clock."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kerasrl_fx.data import clock, pairs
from kerasrl_fx.data.layouts import OHLC, ROLES
from kerasrl_fx.data.stamps import read_stamps
from kerasrl_fx.data.table import Table


@dataclass
class Quotes:
    name: str
    layout: str
    rows: np.ndarray
    times: np.ndarray
    values: dict[str, np.ndarray]
    ticks: bool
    pair: str | None
    in_utc: bool
    implied_clock: str | None
    notes: dict[str, int] = field(default_factory=dict)


def read_quotes(table: Table, pair: str | None, dayfirst: bool | None) -> Quotes:
    ticks = not set(OHLC) <= set(table.columns)
    if ticks and not {"bid", "ask"} <= set(table.columns):
        missing = ", ".join(role for role in OHLC if role not in table.columns)
        raise ValueError(
            f'{table.name} has no column for {missing}. Name yours: columns={{"its header": "close", ...}} (--columns).'
        )
    needed = ("bid", "ask") if ticks else OHLC
    prices, priceless = _prices(table, needed, ticks)
    pair = _pair(table, pair)
    notes = {"rows without prices": priceless}
    with ThreadPoolExecutor(1) as helper:  # Arrow and NumPy release the GIL
        parsing = helper.submit(read_stamps, table, table.layout.dayfirst if dayfirst is None else dayfirst)
        if ticks:
            values = dict.fromkeys(OHLC, prices["bid"]) | {"spread": prices["ask"] - prices["bid"]} | _volume(table)
        else:
            values = prices | _optional(table, prices)
            notes["ranges widened"] = _widen(table, values)
        stamps = parsing.result()
    implied = table.layout.clock
    no_volume = "volume" in table.columns and "volume" not in values
    if not table.layout.headed and (no_volume or re.search(r"HISTDATA|DAT_(MT|ASCII|NT|MS)_", table.name.upper())):
        implied = clock.HISTDATA
    layout = (
        f"{'ticks' if ticks else 'bars'}: {', '.join(sorted(table.layout.roles, key=table.layout.roles.__getitem__))}"
    )
    layout += "" if table.layout.headed else " (no header)"
    return Quotes(table.name, layout, table.rows, stamps.times, values, ticks, pair, stamps.in_utc, implied, notes)


def _prices(table: Table, roles: tuple[str, ...], ticks: bool) -> tuple[dict[str, np.ndarray], int]:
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


def _optional(table: Table, prices: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Spread in price units, volume and the user's own columns."""
    values = {}
    if "ask_open" in table.columns:
        values["spread"] = table.numbers("ask_open") - prices["open"]  # orders fill at the open
    elif "spread_points" in table.columns:
        # A point is the last quoted digit.
        sample = np.concatenate([each[:5000] for each in prices.values()])
        digits = next(n for n in range(9) if n == 8 or np.allclose(sample, sample.round(n), rtol=0, atol=1e-9))
        values["spread"] = table.numbers("spread_points") * 10.0**-digits
    elif "spread_pips" in table.columns:
        values["spread_pips"] = table.numbers("spread_pips")
    elif "spread" in table.columns:
        spread = values["spread"] = table.numbers("spread")
        if (spread > 0).any() and np.median(spread[spread > 0]) > 1e-3 * prices["close"][0]:
            raise table.fail(
                np.argmax(spread > 0),
                f"a spread of {spread[spread > 0][0]:g} is too wide to be in price units. Say what it is: "
                'columns={"spread": "spread_pips"} or "spread_points" (--columns spread=spread_pips).',
            )
    return values | _volume(table) | {name: table.numbers(name) for name in table.columns if name not in ROLES}


def _volume(table: Table) -> dict[str, np.ndarray]:
    """A column of zeros means that the volume is not known."""
    known = "volume" in table.columns and ((volume := table.numbers("volume")) > 0).any()
    return {"volume": volume} if known else {}


def _widen(table: Table, values: dict[str, np.ndarray]) -> int:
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
    values["high"], values["low"] = high, low
    return int(np.count_nonzero(widened))
