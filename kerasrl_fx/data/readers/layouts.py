"""What columns mean: a table of names, and the layouts that come without a header."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kerasrl_fx.data import pairs
from kerasrl_fx.data.timeframes import OHLC

Columns = Mapping[str, str] | Sequence[str] | None
TEXT_ROLES = ("date", "time", "year", "month", "day", "hour", "minute", "pair")

# Names are compared in lower case, without spaces or punctuation. Earlier names win.
_NAMES = {
    "date": "datetime timestamp gmttime utctime localtime date dtyyyymmdd observationdate 日時 日付 年月日 날짜 일자",
    "time": "time opentime 時刻 時間 시간",
    "year": "year 年",
    "month": "month 月",
    "day": "day 日",
    "hour": "hour 時",
    "minute": "minute 分",
    "pair": "pair symbol ticker instrument 通貨ペア 銘柄",
    "open": "bidopen openbid bido 始値bid 始値売 open o 始値 시가",
    "high": "bidhigh highbid bidh 高値bid 高値売 high h 高値 고가",
    "low": "bidlow lowbid bidl 安値bid 安値売 low l 安値 저가",
    "close": "bidclose closebid bidc 終値bid 終値売 close c 終値 종가 price last pxlast lastprice 현재가",
    "ask_open": "askopen openask asko 始値ask 始値買",
    "bid": "bid bidprice 売値",
    "ask": "ask askprice 買値",
    "spread": "spread スプレッド",
    "spread_pips": "spreadpips",
    "spread_points": "spreadpoints",
    "lowest_spread": "",  # MetaTrader 5's, in points
    "volume": "tickvol tickvolume tickqty volume vol 出来高 거래량",
}
ROLES = tuple(_NAMES)
_HEADER_ZONES = {"utc": "UTC", "gmt": "UTC", "jst": "Asia/Tokyo", "日本時間": "Asia/Tokyo"}  # as in "Time (JST)"
# What follows the pair and the stamp in a file without a header, by the number of columns.
_HEADERLESS = {
    1: ("close",),
    2: ("bid", "ask"),
    3: ("bid", "ask", "volume"),
    4: OHLC,
    5: (*OHLC, "volume"),
    6: (*OHLC, "volume", ""),
    7: (*OHLC, "volume", "", "lowest_spread"),
    8: (*OHLC, "ask_open"),
    9: (*OHLC, "ask_open", "", "", "", "volume"),
    10: (*OHLC, "", "ask_open"),  # LEAN: each side's prices, then its size
}


@dataclass
class Layout:
    """Where each column is, and what that says of the vendor."""

    roles: dict[str, int] = field(default_factory=dict)  # role, or a name given in `columns=` -> position
    others: dict[str, int] = field(default_factory=dict)  # columns to keep if they hold numbers
    pair: str | None = None  # whose column was chosen, where there is one for each
    headed: bool = True
    clock: str | None = None  # what the header or the vendor implies
    dayfirst: bool | None = None
    like_ninjatrader: bool = False
    counts_points: bool = False  # MetaTrader 5's header, whose spread is the bar's lowest, in points


def plain(name: object) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", str(name)).lower())


def _without_zone(name: str) -> str:
    return re.sub(rf"(?<=.)({'|'.join(_HEADER_ZONES)})$", "", name)


def known_names(cells: Sequence[object], columns: Columns) -> int:
    known = {name for names in _NAMES.values() for name in names.split()}
    given = set(map(plain, columns or ()))
    return sum(name in given or _without_zone(name) in known for name in map(plain, cells) if name)


def from_header(header: Sequence[object], columns: Columns) -> Layout:
    names = [plain(cell) for cell in header]
    given = _given_roles(header, names, columns) if isinstance(columns, Mapping) else {}
    free = {
        _without_zone(name): place for place, name in reversed(list(enumerate(names))) if place not in given.values()
    }
    roles = {}
    for role, spellings in _NAMES.items():
        places = [free[name] for name in spellings.split() if name in free]
        if places:
            roles[role] = places[0]
    if {"date", "timestamp"} <= set(free) and "time" not in roles and roles["date"] == free["timestamp"]:
        roles |= {"date": free["date"], "time": free["timestamp"]}  # it may hold only the time of day
    layout = Layout(roles | given)
    layout.counts_points = "spread" in roles and (
        "<" in str(header[roles["spread"]]) or not {"tickvol", "tickvolume"}.isdisjoint(names)
    )
    for stamp in (names[layout.roles[role]] for role in ("date", "time") if role in layout.roles):
        # Not "GMT+2", which loses its sign here.
        layout.clock = next(
            (zone for word, zone in _HEADER_ZONES.items() if re.search(rf"{word}(?!\d)", stamp)), layout.clock
        )
    if {"gmttime", "localtime"} & set(names):  # Dukascopy
        layout.dayfirst = True
    if "始値bid" in names:  # GMO Click
        layout.clock = layout.clock or "Asia/Tokyo"
    return layout


def _given_roles(header: Sequence[object], names: list[str], columns: Mapping[str, str]) -> dict[str, int]:
    roles = {}
    for name, role in columns.items():
        if plain(name) not in names:
            name, role = role, name  # written the other way round
        if plain(name) not in names:
            raise ValueError(f"columns= names {role!r}, but the header is {list(header)}.")
        roles[role] = names.index(plain(name))
    return roles


def add_numbers(layout: Layout, header: Sequence[object], numeric: Sequence[int], pair: str | None) -> None:
    """Keep the other columns of numbers. If no header names a price, one of them is the price."""
    names = [str(cell) for cell in header]
    free = [place for place in numeric if place not in layout.roles.values() and names[place]]
    if not {*OHLC, "bid", "ask"} & set(layout.roles):
        quoted = [name for name in names if pairs.is_currency(name.upper()) or pairs.find_pairs(name)]
        if len(quoted) > 1:
            layout.roles["close"], layout.pair = names.index(_column_of(pair, quoted)), pair
        elif len(free) == 1:
            layout.roles["close"] = free[0]
    for place in free:
        if place not in layout.roles.values() and names[place] not in (*ROLES, *layout.roles):
            layout.others.setdefault(names[place], place)


def _column_of(pair: str | None, names: list[str]) -> str:
    """In a table with a column for each pair, or for each currency against the one that has none."""
    currencies = [name.upper() for name in names]
    base = next((each for each in ("USD", "EUR") if each not in currencies), (pair or "")[:3])
    columns = {
        base + name.upper() if pairs.is_currency(name.upper()) else pairs.normal_name(name): name for name in names
    }
    if pair is None or pair not in columns or pair[:3] in currencies:
        raise ValueError(
            f"it has a column for each of {', '.join(columns)}. Choose one with pair= (--pair), or name its column: "
            f'columns={{"{names[0]}": "close"}}.'
        )
    return columns[pair]


def from_list(columns: Sequence[str], width: int) -> Layout:
    if len(columns) > width:
        raise ValueError(f"columns= lists {len(columns)} columns, but there are only {width}.")
    return Layout({role: place for place, role in enumerate(columns) if role})


def from_row(cells: Sequence[str]) -> Layout:
    """The layout of a file without a header, from its first row."""
    cells = list(cells)
    while cells and not cells[-1]:
        cells.pop()
    lead = (
        ["pair", "date"]
        if re.match(r"[A-Za-z]{3}\W?[A-Za-z]{3}", cells[0]) and not re.search(r"\d{4}", cells[0])
        else ["date"]
    )
    if len(cells) > len(lead) + 1 and re.fullmatch(r"\d{1,2}:\d\d.*|\d{6}", cells[len(lead)]):
        lead.append("time")
    rest = _HEADERLESS.get(len(cells) - len(lead))
    if rest is None:
        raise ValueError(
            f'{len(cells)} columns without a header fit no known layout. Name them: columns=["date", "open", ...].'
        )
    layout = from_list([*lead, *rest], len(cells))
    layout.headed = False
    if (lead[0] == "pair" and rest == ("bid", "ask")) or rest == _HEADERLESS[10]:  # TrueFX and LEAN
        layout.clock = "UTC"
    return layout
