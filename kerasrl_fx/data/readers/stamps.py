"""Dates and times in any common spelling, as nanoseconds.

A year of minutes has 313 dates and 1,440 times of day, so each distinct one is parsed only once.
"""

import re
import unicodedata
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kerasrl_fx.data.clock import DAY, HOUR, MINUTE, nanoseconds
from kerasrl_fx.data.readers.table import Table

_STAMP = r"^\s*(?P<date>\d{8}|.+?)(?:[ T_,]+|\b)(?P<time>\d{1,2}:\d\d.*?|)\s*$"
_COMPACT = r"^\s*(?P<date>(?:19|20)\d\d[01]\d[0-3]\d)[ T_]?(?P<time>\d{4}|\d{6}|\d{9}|\d{6}Z|)\s*$"
# Hours east of UTC, for the abbreviations that mean only one thing in FX data.
_ZONES = {
    "Z": 0,
    "UTC": 0,
    "GMT": 0,
    "JST": 9,
    "EST": -5,
    "EDT": -4,
    "BST": 1,
    "CET": 1,
    "CEST": 2,
    "EET": 2,
    "EEST": 3,
}
_TIME = (
    r"(?i)^(?P<hour>\d{1,2}):?(?P<minute>\d\d)(?::?(?P<second>\d\d)[.,:]?(?P<fraction>\d*))?\s*(?P<half>[AP]M|)\s*"
    rf"(?P<zone>{'|'.join(_ZONES)}|)\s*(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d|))?$"
)


class Stamps(NamedTuple):
    times: np.ndarray  # on the file's own clock
    in_utc: np.ndarray | None = None  # where the stamps carry offsets
    since_1970: bool = False


def read_stamps(table: Table, dayfirst: bool | None) -> Stamps:
    columns = table.columns
    date, time = columns.get("date"), columns.get("time")
    if date is None and {"year", "month", "day"} <= set(columns):
        date = _joined(columns, ("year", "month", "day"), "-")
    if date is None or (time is not None and _holds_dates(time)):
        date, time = time, None
    if date is None:
        raise ValueError(f'{table.name} has no date column. Name it: columns={{"its header": "date"}}.')
    if {"hour", "minute"} <= set(columns) and time is None:
        time = _joined(columns, ("hour", "minute"), ":")
    if date.null_count:
        raise table.fail(pc.index(date.is_null(), True).as_py(), "there are prices but no date.")
    if pa.types.is_timestamp(date.type) and time is None:
        index = pd.DatetimeIndex(date.to_pandas())
        return Stamps(nanoseconds(index.tz_localize(None)), nanoseconds(index) if index.tz else None)

    date = _with_colons(date.cast(pa.string()))
    first = date[0].as_py().strip()
    compact = re.match(_COMPACT, first)
    if re.fullmatch(r"[\d.,]+", first) and not compact and len(re.findall(r"[.,]", first)) < 2:
        return _counted(table, date)
    date, own_time = _split(table, date, _COMPACT if compact else _STAMP)
    if time is None or (own_time is not None and len(pc.unique(own_time)) > 1):
        time = own_time  # a complete stamp wins over a column that repeats it
    midnights = _dates(table, date, dayfirst)
    return Stamps(midnights) if time is None else _with_times(table, midnights, time)


def _holds_dates(column: pa.Array) -> bool:
    return bool(re.match(r"\s*(\d{10}|\d{8}[ T]|\d+[-/.]\d+[-/.]\d)", str(column[0].as_py())))


def _with_colons(texts: pa.Array) -> pa.Array:
    """9時05分 as 9:05."""
    if "時" not in texts[0].as_py():
        return texts
    return pc.replace_substring_regex(pc.replace_substring_regex(texts, r"[時分](\d)", r":\1"), "[分秒]", "")


def _joined(columns: dict[str, pa.Array], roles: tuple[str, ...], glue: str) -> pa.Array:
    parts = [pc.utf8_lpad(pc.utf8_trim_whitespace(columns[role].cast(pa.string())), 2, "0") for role in roles]
    return pc.binary_join_element_wise(*parts, glue)


def _counted(table: Table, text: pa.Array) -> Stamps:
    """Seconds (or a finer unit) since 1970, or a spreadsheet's days since 1900."""
    values = Table(table.name, table.layout, {"date": text}, table.rows, decimal=table.decimal).numbers("date")
    middle = float(np.median(values))
    if 20_000 < middle < 80_000:
        return Stamps(np.rint((values - 25_569) * 86_400).astype(np.int64) * 10**9)
    for per_second in (1, 10**3, 10**6, 10**9):
        if values.min() / per_second > 3e7 and values.max() / per_second < 4e9:
            return Stamps(np.rint(values / per_second * 1000).astype(np.int64) * 10**6, since_1970=True)
    raise table.fail(0, f"{text[0].as_py()!r} is not a date.")


def _split(table: Table, stamps: pa.Array, pattern: str) -> tuple[pa.Array, pa.Array | None]:
    """The date and the time of day, if there is one."""
    match = re.match(pattern, stamps[0].as_py())
    lengths = pc.min_max(pc.binary_length(stamps))
    if match and match.string.isascii() and lengths["min"] == lengths["max"] and re.match(r"\d{4}", match.string):
        if match.span("date") == (0, len(match.string)):
            return stamps, None
        raw = stamps.cast(pa.binary())
        date, time = (
            pc.binary_slice(raw, *match.span(part)).cast(pa.string()) if match[part] else None
            for part in ("date", "time")
        )
        return date, time
    parts = pc.extract_regex(stamps, pattern)
    if parts.null_count:
        row = pc.index(parts.is_null(), True).as_py()
        raise table.fail(row, f"{stamps[row].as_py()!r} is not a date.")
    return pc.struct_field(parts, "date"), pc.struct_field(parts, "time")


def _distinct(texts: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The distinct texts, and each row's place among them."""
    encoded = pc.dictionary_encode(texts)
    encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    return encoded.dictionary, encoded.indices.to_numpy()


def _dates(table: Table, dates: pa.Array, dayfirst: bool | None) -> np.ndarray:
    distinct, codes = _distinct(dates)
    texts = [unicodedata.normalize("NFKC", text).strip() for text in distinct.to_pylist()]
    if re.search("[A-Za-z]{3}", texts[0]) and len(re.findall(r"\d+", texts[0])) < 3:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            readings = [pd.to_datetime(texts, format="mixed", errors="coerce")]
    else:
        parts = [
            [text[:4], text[4:6], text[6:]] if re.fullmatch(r"\d{8}", text) else re.findall(r"\d+", text)
            for text in texts
        ]
        joined = ["-".join(each) for each in parts]
        year = "%Y" if re.search(r"\d{4}", joined[0]) else "%y"
        orders = {True: [f"%d-%m-{year}"], False: [f"%m-%d-{year}"], None: [f"%d-%m-{year}", f"%m-%d-{year}"]}[dayfirst]
        if re.match(r"\d{4}", joined[0]):
            orders = ["%Y-%m-%d"]
        elif year == "%y" and dayfirst is None:
            orders.append("%y-%m-%d")
        readings = [pd.to_datetime(joined, format=order, errors="coerce") for order in orders]

    def unread(reading: pd.DatetimeIndex) -> np.ndarray:
        return np.asarray(~((reading.year > 1900) & (reading.year < 2200)))

    valid = [reading for reading in readings if not unread(reading).any()]
    if not valid:
        code = max(unread(reading).argmax() for reading in readings)
        raise table.fail(np.argmax(codes == code), f"{texts[code]!r} is not a date.")
    in_order = [each for each in valid if each.is_monotonic_increasing or each.is_monotonic_decreasing] or valid
    for other in in_order[1:]:
        if (differs := other != in_order[0]).any():
            problem = f"day and month cannot be told apart in {texts[differs.argmax()]!r}."
            raise table.fail(
                differs.take(codes).argmax(), f"{problem} Pass dayfirst=True or False (--dayfirst, --no-dayfirst)."
            )
    return np.asarray(in_order[0].values.astype("M8[D]").astype(np.int64).take(codes) * DAY)


def _with_times(table: Table, midnights: np.ndarray, times: pa.Array) -> Stamps:
    distinct, codes = _distinct(_with_colons(times.cast(pa.string()).fill_null("")))
    texts = pc.utf8_trim_whitespace(distinct)
    if pc.all(pc.utf8_is_digit(texts)).as_py():  # a spreadsheet drops leading zeros
        longest = pc.max(pc.utf8_length(texts)).as_py()
        texts = pc.utf8_lpad(texts, 4 if longest <= 4 else 6 if longest <= 6 else 9, "0")
    parts = pc.extract_regex(pc.if_else(pc.equal(texts, ""), "00:00", texts), _TIME)

    def number(name: str) -> np.ndarray:
        digits = pc.struct_field(parts, name).fill_null("99")
        digits = (
            pc.utf8_slice_codeunits(pc.utf8_rpad(digits, 9, "0"), 0, 9)
            if name == "fraction"
            else pc.utf8_lpad(digits, 1, "0")
        )
        return np.asarray(digits.cast(pa.int64()).to_numpy())

    def among(name: str, *values: str) -> np.ndarray:
        return np.asarray(
            pc.is_in(pc.utf8_upper(pc.struct_field(parts, name)), pa.array(values)).to_numpy(zero_copy_only=False)
        )

    hour, minute, second = number("hour"), number("minute"), number("second")
    has_zone = ~(among("zone", "") & among("sign", ""))
    wrong = (hour > 24) | (minute > 59) | (second > 60)
    if wrong.any():
        raise table.fail(wrong.take(codes).argmax(), f"{distinct[wrong.argmax()].as_py()!r} is not a time of day.")
    if has_zone.any() and not has_zone.all():
        raise table.fail(has_zone.take(codes).argmin(), "this stamp has no UTC offset, while others have one.")
    hour = np.where(among("half", ""), hour, hour % 12 + 12 * among("half", "PM"))
    local = midnights + (hour * HOUR + minute * MINUTE + second * 10**9 + number("fraction")).take(codes)
    if not has_zone[0]:
        return Stamps(local)
    offset = np.where(among("sign", "-"), -1, 1) * (number("hours") * HOUR + number("minutes") * MINUTE)
    offset += sum(east * HOUR * among("zone", name) for name, east in _ZONES.items())
    return Stamps(local, local - offset.take(codes))
