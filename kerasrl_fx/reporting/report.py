"""A run's results as words, as a table and as one offline HTML page."""

import base64
import gzip
import json
from functools import cache
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from kerasrl_fx.data import clock
from kerasrl_fx.data.description import counted
from kerasrl_fx.reporting import plots
from kerasrl_fx.reporting.statistics import MIN_DAYS

Document = dict[str, Any]
_BARS_SHOWN = 400_000  # the latest ones, a little over a year of minutes: it bounds the page's size
_COLUMNS = {
    "net_pnl": ("Net profit", "{:,.0f}"),
    "realised_pnl": ("Realised", "{:,.0f}"),
    "costs": ("Costs", "{:,.0f}"),
    "trades": ("Trades", "{:,.0f}"),
    "max_drawdown": ("Drawdown", "{:,.0f}"),
    "share_of_optimum": ("Of optimum", "{:.0%}"),
    "stood_aside": ("Stood aside", "{}/{folds}"),
}
_MORE_COLUMNS = {
    "sharpe": ("Sharpe", "{:.2f}"),
    "turnover": ("Turnover a day", "{:,.1f}"),
    "hit_rate": ("Hit rate", "{:.0%}"),
    "break_even_spread_pips": ("Break-even spread, pips", "{:.2f}"),
}


def headline(document: Document) -> list[str]:
    folds, seeds = document["folds"], document["settings"]["run"]["seeds"]
    facts = document["assumptions"]
    tested = f"tested from {folds[0]['test_from']} to {folds[-1]['test_to']} in {counted(len(folds), 'fold')}"
    averaged = f", mean of {seeds} seeds" if seeds > 1 else ""
    lines = [
        f"{document['pair']}, {tested}{averaged}. Money in {document['currency']}.",
        f"Spread: {facts['Spread']}. Swap: {facts['Swap']}.",
    ]
    if document["synthetic"]:
        lines.insert(0, f"These are {document['synthetic']}. They say nothing about a real market.")
    return lines


def rows(document: Document, every_column: bool = False) -> list[dict[str, str]]:
    entries = document["strategies"]
    columns = _COLUMNS | _MORE_COLUMNS if every_column else _COLUMNS
    shown = {
        key: column for key, column in columns.items() if any(entry.get(key) is not None for entry in entries.values())
    }
    if len(entries["flat"]["daily_pnl"]) < MIN_DAYS:
        shown.pop("sharpe", None)  # of a few days it is only noise
    table = []
    for name, entry in entries.items():
        row = {"Strategy": name + (" (failed folds)" if entry.get("failed_folds") else "")}
        row |= {
            title: "-" if entry.get(key) is None else form.format(entry[key], **entry)
            for key, (title, form) in shown.items()
        }
        daily = entry.get("comparisons", {}).get("staying flat", {})
        if every_column and len(entry["daily_pnl"]) >= MIN_DAYS:
            row["A day, 95% interval"] = (
                "-" if daily.get("low") is None else f"{daily['low']:,.0f} to {daily['high']:,.0f}"
            )
        table.append(row)
    return table


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(loader=jinja2.PackageLoader("kerasrl_fx.reporting"), autoescape=True, trim_blocks=True)


def summary_html(document: Document) -> str:
    verdicts = {name: entry["verdict"] for name, entry in document["strategies"].items()}
    return (
        _templates()
        .get_template("summary.html")
        .render(headline=headline(document), verdicts=verdicts, rows=rows(document, True))
    )


def page(document: Document, history: pd.DataFrame) -> str:
    from plotly.offline import get_plotlyjs

    figures = [plots.figure(kind, document) for kind in plots.KINDS]
    return (
        _templates()
        .get_template("report.html")
        .render(
            document=document,
            summary=summary_html(document),
            figures=[json.loads(figure.to_json()) for figure in figures if figure.data],
            days=_packed_days(history.iloc[-_BARS_SHOWN:]),
            plotly=get_plotlyjs(),
        )
    )


def _packed_days(history: pd.DataFrame) -> str:
    """Prices and positions as gzipped JSON of differences, which are mostly small or zero."""

    def steps(values: Any) -> list[int]:
        return list(np.diff(np.rint(values).astype(np.int64), prepend=0).tolist())

    close = history["close"].to_numpy()
    scale = 10 ** (6 - len(str(int(close.max()))))
    days, starts = np.unique(history["day"].to_numpy().astype("M8[D]"), return_index=True)
    if len(history) < 3 * len(days):  # daily bars are shown all at once
        days, starts = days[:1], starts[:1]
    packed = {
        "days": days.astype(str).tolist(),
        "starts": [*starts.tolist(), len(history)],
        "seconds": steps(clock.nanoseconds(history.index) // 10**9),
        "scale": scale,
        "close": steps(close * scale),
        "trades": [
            [str(name).removeprefix("position:"), steps(history[name].fillna(0))]
            for name in history.filter(like="position:")
        ],
    }
    return base64.b64encode(gzip.compress(json.dumps(packed, separators=(",", ":")).encode(), 4, mtime=0)).decode()
