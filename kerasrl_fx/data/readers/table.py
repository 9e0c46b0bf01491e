"""One file or DataFrame as columns by role."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from charset_normalizer import from_bytes

from kerasrl_fx.data.readers import layouts
from kerasrl_fx.data.readers.layouts import TEXT_ROLES, Columns, Layout
from kerasrl_fx.data.timeframes import OHLC

ENCODINGS = ["utf_8", "utf_16", "cp932", "cp1252"]  # unrestricted, short Shift-JIS headers read as Korean
_BLANKS = ["", "null", "NULL", "Null", "nan", "NaN", "NA", "N/A", "n/a", "#N/A", "None", "-", ".", "ND"]
_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")


class NoPrices(ValueError):
    """A table is empty but for its header. Among others, it is counted and left out."""


@dataclass
class Table:
    """Columns by role, still as the file gave them."""

    name: str
    layout: Layout
    columns: dict[str, pa.Array | pa.ChunkedArray]
    rows: np.ndarray  # each row's number, as an editor shows it
    title: str = ""  # whatever stands above the data
    decimal: str = "."
    pair: str | None = None  # this and `synthetic` are from the `attrs` of a DataFrame or a Parquet file
    synthetic: str | None = None

    def fail(self, index: int | np.integer, problem: str) -> ValueError:
        return ValueError(f"{self.name}, row {self.rows[index]}: {problem}")

    def keep(self, which: np.ndarray) -> None:
        self.columns = {role: column.filter(pa.array(which)) for role, column in self.columns.items()}
        self.rows = self.rows[which]

    def numbers(self, role: str) -> np.ndarray:
        column = self.columns[role]
        if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
            return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
        text = column.to_pandas().str.normalize("NFKC").str.strip()
        text = text.where(~text.isin(_BLANKS))
        grouping = "." if self.decimal == "," else ","
        cleaned = text.str.replace(rf"[\s'{grouping}](?=\d{{3}}(\d{{3}})*(\D|$))", "", regex=True).str.replace(
            self.decimal, "."
        )
        valid = cleaned.str.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", na=False).to_numpy(bool)
        wrong = text.notna().to_numpy() & ~valid
        if wrong.any() and role != "volume":
            raise self.fail(wrong.argmax(), f"{role} is {text.iloc[wrong.argmax()]!r}, which is not a number.")
        return np.asarray(cleaned.where(valid).astype(np.float64))


def read_table(name: str, data: bytes, columns: Columns, pair: str | None) -> Table:
    try:
        if data.startswith(b"PAR1"):
            return frame_table(name, pd.read_parquet(io.BytesIO(data)), columns, pair)
        # The first lines are enough to tell the encoding. An even length keeps UTF-16 whole.
        head = data[: data.find(b"\n", 30_000) // 2 * 2] if b"\n" in data[30_000:40_000] else data
        guess = from_bytes(head, cp_isolation=ENCODINGS, threshold=1.0).best()
        if guess is None:
            raise ValueError("it is not a text, zip or Parquet file.")
        in_utf_8 = data if guess.encoding in ("ascii", "utf_8") else data.decode(guess.encoding).encode()
        return _text_table(name, in_utf_8, columns, pair)
    except NoPrices:
        raise
    except (ValueError, csv.Error, OSError) as error:
        raise ValueError(str(error) if str(error).startswith(name) else f"{name}: {error}") from error


def frame_table(name: str, frame: pd.DataFrame, columns: Columns, pair: str | None) -> Table:
    header = [each[0] if isinstance(each, tuple) else each for each in frame.columns]  # yfinance has two levels
    layout = (
        layouts.from_header(header, columns)
        if columns is None or isinstance(columns, Mapping)
        else layouts.from_list(columns, len(header))
    )
    numeric = [place for place, kind in enumerate(frame.dtypes) if pd.api.types.is_numeric_dtype(kind)]
    layouts.add_numbers(layout, header, numeric, pair)
    series = {role: frame.iloc[:, place] for role, place in (layout.roles | layout.others).items()}
    if isinstance(frame.index, pd.DatetimeIndex) or not (
        {"date", "time", "year"} & set(series) or isinstance(frame.index, pd.RangeIndex)
    ):
        series = {role: each for role, each in series.items() if role == "pair" or role not in TEXT_ROLES}
        series["date"] = frame.index.to_series()
    arrays = {
        role: pa.array(each.astype("string") if each.dtype in (object, "category") else each)
        for role, each in series.items()
    }
    rows, title = np.arange(1, len(frame) + 1), ",".join(map(str, frame.columns))
    return Table(
        name, layout, arrays, rows, title, pair=frame.attrs.get("pair"), synthetic=frame.attrs.get("synthetic")
    )


def _split(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _is_number_or_blank(cell: str) -> bool:
    return cell in _BLANKS or bool(_NUMBER.fullmatch(unicodedata.normalize("NFKC", cell)))


def _is_data(cells: list[str], prices: int) -> bool:
    """At least so many numbers, and digits enough for a date."""
    numbers, digits = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells), len(re.findall(r"\d", "".join(cells)))
    return len(cells) > prices and numbers >= prices and digits >= 4 + 2 * prices


def _opening(line: str) -> str:
    """Whether a line begins with a word or a number. Rows of prices all begin alike, unlike titles and footers."""
    return "word" if re.match(r"\W*[^\W\d]", line) else "number"


def _find_separator(lines: list[str]) -> tuple[str, list[list[str]], list[int]]:
    """The first separator under which most lines with decimals are data, the cells, and which lines those are."""
    with_decimals = sum(bool(re.search(r"\d[.,]\d", line)) for line in lines[len(lines) // 2 :])
    # One price to a row is tried last, since a decimal comma or a space in a date can pass for its separator.
    lone = "\t;|," if "." in "".join(lines) else "\t;|"
    for separator, prices in [
        *((each, 2) for each in "\t;|,"),
        *((each, 1) for each in lone),
        (" ", 2),
        (" ", 1),
        (",", 1),
    ]:
        grid = [_split(line, separator) for line in lines]
        samples = [place for place, cells in enumerate(grid) if _is_data(cells, prices)]
        if samples and 2 * len(samples) > with_decimals - 2:
            usual = Counter(_opening(lines[place]) for place in samples).most_common(1)[0][0]
            return separator, grid, [place for place in samples if _opening(lines[place]) == usual]
    raise ValueError("no row has both a date and a price.")


def _find_layout(above: list[list[str]], first: list[str], columns: Columns) -> tuple[Layout, list[str]]:
    """From the rows above the data and its first row: the layout, and the header if there is one."""
    full = [row for row in above if len(row) == len(first) and all(row[:-1])]  # each row may end in a separator
    header = max([*reversed(full), *above], key=lambda cells: layouts.known_names(cells, columns), default=[])
    if columns is not None and not isinstance(columns, Mapping):
        return layouts.from_list(columns, len(first)), header
    # A full row of unknown names is a header too: the order of its columns must not be guessed.
    if layouts.known_names(header, columns) < 2 and not full:
        return layouts.from_row(first), []
    layout = layouts.from_header(header, columns)
    if not {"date", "time", "year"} & set(layout.roles) and not re.fullmatch(r"\d{0,7}([.,]\d*)?", first[0]):
        layout.roles = {role: place for role, place in layout.roles.items() if place} | {"date": 0}
    return layout, header


def _text_table(name: str, data: bytes, columns: Columns, pair: str | None) -> Table:
    lines = re.split(r"\r\n|\r|\n", data[:30_000].decode("utf-8-sig", "ignore"))[:100]
    if len(data) < 30_000 and not re.search(rb"\d[.,]\d|\d\d[;|\t]\d", data):
        raise NoPrices(f"{name}: no rows of prices were found.")
    separator, grid, samples = _find_separator(lines)
    start, width = samples[0], len(grid[samples[0]])
    layout, header = _find_layout(grid[:start], grid[start], columns)
    if max(layout.roles.values(), default=0) >= width:
        raise ValueError(f"the header has {len(header)} columns, but row {start + 1} has {width}.")
    while header and start > 1 and re.match(r'"?\d{2,4}\D', lines[start - 1]):
        start -= 1  # dated rows without prices come first, and are to be counted
    if header and (columns is None or isinstance(columns, Mapping)):
        cells = zip(header, *(grid[row] for row in samples if len(grid[row]) == width), strict=False)
        numeric = [place for place, (_, *each) in enumerate(cells) if all(map(_is_number_or_blank, each))]
        layouts.add_numbers(layout, header, numeric, pair)
    layout.like_ninjatrader = not header and bool(re.fullmatch(r"\d{8} \d{6}(;[\d.,]+){5}", lines[start].strip()))

    places = [layout.roles[role] for role in (*OHLC, "bid", "ask") if role in layout.roles]
    prices = [grid[row][place] for row in samples for place in places if place < len(grid[row])]
    decimal = "," if any(cell.rfind(",") > cell.rfind(".") for cell in prices) else "."
    table = Table(name, layout, {}, np.zeros(0, int), "\n".join(lines[:start]), decimal)
    _parse(table, data, separator, start, grid[samples[0]], header)
    return table


def _parse(table: Table, data: bytes, separator: str, start: int, first: list[str], header: list[str]) -> None:
    roles, width = table.layout.roles | table.layout.others, len(first)
    skipped: list[int] = []
    ragged: list[int] = []

    def skip(row: pyarrow.csv.InvalidRow) -> str:
        # Blank lines, notes and footers hold no prices. A row with prices is never dropped silently.
        priced = re.search(r"\d[.,:]\d", row.text) and separator in row.text
        (ragged if priced and _opening(row.text) == _opening(" ".join(first)) else skipped).append(row.number)
        return "skip"

    def read(strict: bool) -> pa.Table:
        types = {
            str(place): pa.float64() if strict and role not in TEXT_ROLES else pa.string()
            for role, place in roles.items()
        }
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                skip_rows=start, column_names=[str(place) for place in range(width)], use_threads=strict
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator, ignore_empty_lines=False, invalid_row_handler=None if strict else skip
            ),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=_BLANKS,
                strings_can_be_null=True,
                decimal_point=table.decimal,
            ),
        )

    try:
        parsed, strict = read(strict=True), True
    except pa.ArrowInvalid:
        parsed, strict = read(strict=False), False
    if ragged:
        raise ValueError(
            f"{table.name}, row {ragged[0]}: it does not have {width} columns like the rows before. Is the file "
            "cut short?"
        )
    table.columns = {role: parsed[str(place)] for role, place in roles.items()}
    table.rows = np.delete(
        np.arange(start + 1, start + 1 + len(parsed) + len(skipped)), np.array(skipped, int) - start - 1
    )
    if not strict and header and table.layout.roles:
        # Files that were joined end to end repeat their header.
        role, place = max(table.layout.roles.items(), key=lambda item: item[1])
        table.keep(~pc.equal(table.columns[role], header[min(place, len(header) - 1)]).fill_null(False).to_numpy())
