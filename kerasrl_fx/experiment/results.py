"""A run's results: tables and plots in Python, and the files in its folder."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from kerasrl_fx.experiment import plots, report
from kerasrl_fx.storage import PathLike, atomic_path, read_versioned, write_text

FORMAT_VERSION = 1
_FORMULA = tuple("'=+-@\t\r")  # a spreadsheet would run a cell that starts like this


@dataclass(repr=False)
class Results:
    """`document` is the content of results.json. `history` has each test bar's close and the first seed's positions."""

    document: dict[str, Any]
    trades: pd.DataFrame
    history: pd.DataFrame

    @property
    def strategies(self) -> dict[str, dict[str, Any]]:
        return dict(self.document["strategies"])

    @property
    def table(self) -> pd.DataFrame:
        """One row for each strategy. Figures are means over seeds."""
        rows = {
            name: {key: value for key, value in entry.items() if not isinstance(value, dict | list)}
            for name, entry in self.strategies.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("strategy")

    @property
    def daily(self) -> pd.DataFrame:
        """Each strategy's profit, marked to market, on each trading day."""
        daily = pd.DataFrame({name: entry["daily_pnl"] for name, entry in self.strategies.items()}, dtype=float)
        return daily.set_axis(pd.to_datetime(daily.index)).rename_axis("day")

    @property
    def verdicts(self) -> dict[str, str]:
        return {name: entry["verdict"] for name, entry in self.strategies.items()}

    def plot(self, kind: str = "equity") -> Any:
        """A Plotly figure: "equity", "drawdown", "realised", "learning" or "limits"."""
        return plots.figure(kind, self.document)

    def __repr__(self) -> str:
        table = pd.DataFrame(report.rows(self.document)).set_index("Strategy").rename_axis(None).to_string()
        return "\n".join(
            [*report.headline(self.document), table, *(f"{name}: {text}" for name, text in self.verdicts.items())]
        )

    def _repr_html_(self) -> str:
        return report.summary_html(self.document)

    def write(self, folder: PathLike) -> None:
        folder = Path(folder)
        names = {name: "'" * name.startswith(_FORMULA) + name for name in self.strategies}
        trades = self.trades.assign(strategy=self.trades["strategy"].map(names).astype(str))
        table = pa.Table.from_pandas(
            trades.round(dict.fromkeys(trades.select_dtypes("float"), 8)), preserve_index=False
        )
        for name, kind in (("time", pa.timestamp("s", "UTC")), ("day", pa.date32())):
            table = table.set_column(table.column_names.index(name), name, table[name].cast(kind, safe=False))
        with atomic_path(folder / "trades.csv") as scratch, scratch.open("wb") as file:
            if not "".join(names).isascii():
                file.write("\ufeff".encode())  # or Excel reads it in the local code page
            pyarrow.csv.write_csv(table, file)
        with atomic_path(folder / "history.parquet") as scratch, scratch.open("wb") as file:
            self.history.to_parquet(file)
        write_text(folder / "report.html", report.page(self.document, self.history))
        write_text(folder / "results.json", json.dumps(_strict(self.document), indent=1, allow_nan=False))


def _strict(value: Any) -> Any:
    """JSON has no infinity, which some settings use."""
    if isinstance(value, dict):
        return {key: _strict(each) for key, each in value.items()}
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def load_results(folder: PathLike) -> Results:
    """The results that `run` wrote to `folder`."""
    folder = Path(folder)
    document = read_versioned((folder / "results.json").read_bytes(), FORMAT_VERSION, folder / "results.json")
    numbers = dict.fromkeys(("price", "requested_price", "closed_pnl"), ("",))
    trades = pd.read_csv(
        folder / "trades.csv",
        dtype={"strategy": str},
        parse_dates=["time", "day"],
        keep_default_na=False,
        na_values=numbers,
    )
    trades["strategy"] = trades["strategy"].str.removeprefix("'")
    with (folder / "history.parquet").open("rb") as file:
        return Results(document, trades, pd.read_parquet(file))
