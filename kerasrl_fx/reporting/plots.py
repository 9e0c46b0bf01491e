"""Plotly figures of a run's results, for notebooks and the report."""

import html
from collections.abc import Iterator
from typing import Any

import numpy as np

from kerasrl_fx import checks

_COLOURS = ("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#17becf", "#e377c2", "#8c564b", "#bcbd22")
_YARDSTICKS = {"flat": "#000000", "buy-and-hold": "#777777", "random": "#bbbbbb", "optimum": "#c9a100"}
Document = dict[str, Any]
Trace = dict[str, Any]


def _strategies(document: Document) -> Iterator[tuple[Trace, Document]]:
    """Each strategy's entry, with the style that it has in every figure."""
    for number, (name, entry) in enumerate(document["strategies"].items()):
        colour = _YARDSTICKS.get(name, _COLOURS[number % len(_COLOURS)])
        style = {
            "name": html.escape(name),  # Plotly reads tags in names
            "legendgroup": str(number),
            "mode": "lines",
            "line": {"color": colour, "width": 2, "dash": "solid" if "folds" in entry else "dot"},
            # Its losses would flatten every other line.
            "visible": "legendonly" if name == "random" else True,
        }
        yield style, entry


def _curves(entry: Document) -> tuple[list[str], np.ndarray]:
    """Dates and (seeds, dates) cumulative profit, from zero."""
    dates = list(entry["daily_pnl"])
    return ["start", *dates], _cumulative(entry["daily_pnl_by_seed"])


def _cumulative(daily: Any) -> np.ndarray:
    values = np.pad(np.array(daily, float, ndmin=2), ((0, 0), (1, 0)))
    return np.where(np.isnan(values), np.nan, np.nancumsum(values, axis=1)).round(2)


def _equity(document: Document) -> Iterator[Trace]:
    for style, entry in _strategies(document):
        dates, curves = _curves(entry)
        if len(curves) > 1:
            edge = style | {"x": dates, "line": {"width": 0}, "showlegend": False, "hoverinfo": "skip"}
            red, green, blue = bytes.fromhex(style["line"]["color"][1:])
            yield edge | {"y": curves.min(axis=0)}
            yield edge | {"y": curves.max(axis=0), "fill": "tonexty", "fillcolor": f"rgba({red},{green},{blue},0.18)"}
        yield style | {"x": dates, "y": curves.mean(axis=0)}


def _drawdown(document: Document) -> Iterator[Trace]:
    for style, entry in _strategies(document):
        dates, curves = _curves(entry)
        yield style | {"x": dates, "y": (curves - np.fmax.accumulate(curves, axis=1)).mean(axis=0)}


def _bars(document: Document, key: str, name: str, colour: str) -> Trace:
    pairs = [
        (style["name"], entry[key])
        for style, entry in _strategies(document)
        if entry.get(key) is not None and style["visible"] is True
    ]
    return {
        "type": "bar",
        "orientation": "h",
        "name": name,
        "y": [each[0] for each in pairs],
        "x": [each[1] for each in pairs],
        "marker": {"color": colour},
    }


def _realised(document: Document) -> Iterator[Trace]:
    yield _bars(document, "net_pnl", "marked to market", _COLOURS[0])
    yield _bars(document, "realised_pnl", "realised", _COLOURS[1])


def _learning(document: Document) -> Iterator[Trace]:
    for style, entry in _strategies(document):
        if curve := entry.get("learning_curve"):
            yield style | {"x": np.arange(1, len(curve) + 1) / len(curve), "y": curve}


def _limits(document: Document) -> Iterator[Trace]:
    bars = _bars(document, "blocked_share", "blocked", _COLOURS[4])
    if bars["x"]:
        yield bars


_DAYS = {"type": "category", "nticks": 7}  # trading days, with no room for weekends
# Each figure's traces, title, and x and y axes.
KINDS: dict[str, tuple[Any, str, Trace, Trace]] = {
    "equity": (_equity, "Profit marked to market, with the range over seeds", _DAYS, {"title": "{}"}),
    "drawdown": (_drawdown, "Drawdown at each day's end", _DAYS, {"title": "{}"}),
    "realised": (
        _realised,
        "Realised against marked to market",
        {"title": "{}"},
        {"autorange": "reversed", "type": "category"},
    ),
    "learning": (
        _learning,
        "Reward while training, exploration included",
        {"title": "share of training", "tickformat": ".0%"},
        {"title": "pips a bar"},
    ),
    "limits": (
        _limits,
        "Test decisions at which a limit bound",
        {"tickformat": ".0%", "range": [0, 1]},
        {"autorange": "reversed", "type": "category"},
    ),
}


def figure(kind: str, document: Document) -> Any:
    from plotly.graph_objects import Figure

    traces, title, *axes = KINDS[checks.one_of("plot", kind, KINDS)]
    xaxis, yaxis = (
        axis | {"title": html.escape(axis.get("title", "").format(document["currency"])), "automargin": True}
        for axis in axes
    )
    layout = {
        "title": title + (", on synthetic prices" if document["synthetic"] else ""),
        "xaxis": xaxis,
        "yaxis": yaxis,
        "template": "plotly_white",
        "height": 260 if kind == "limits" else 440,
        "margin": {"t": 60, "b": 40},
    }
    return Figure(list(traces(document)), layout)
