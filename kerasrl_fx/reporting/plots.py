"""Charts as Plotly figures, and the look that they share with the report."""

from typing import TYPE_CHECKING

import numpy as np

from kerasrl_fx import checks
from kerasrl_fx.reporting.breakdown import Breakdown
from kerasrl_fx.reporting.charts import KINDS, Charts, Style, Sum, plain

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_AXIS = {"automargin": True, "title": {"font": {"size": 12}, "standoff": 8}}
LOOK: Style = {
    "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#566070"},
    "paper_bgcolor": "#fff",
    "plot_bgcolor": "#fff",
    "hovermode": "x unified",
    "hoverlabel": {"namelength": -1, "bgcolor": "#fff", "bordercolor": "#d5d9e0", "font": {"color": "#1d2430"}},
    "bargap": 0.3,
    "xaxis": _AXIS | {"showgrid": False, "zeroline": False, "spikethickness": 1, "spikecolor": "#8a93a1"},
    "yaxis": _AXIS | {"gridcolor": "#eceef2", "zerolinecolor": "#8a93a1", "zerolinewidth": 1},
}


def figure(kind: str, money: Breakdown) -> "Figure":
    """The charts of one kind, one above another."""
    from plotly.subplots import make_subplots

    charts = list(KINDS[checks.one_of("plot", kind, KINDS)](Charts(money, list(money.answer.ranked))))
    whose = "" if money.answer.is_real else ", on synthetic prices"
    rows = max(len(charts), 1)
    drawn = make_subplots(rows, subplot_titles=[plain(chart.title) + whose for chart in charts])
    in_legend: set[str] = set()
    for row, chart in enumerate(charts, 1):
        for trace in chart.traces:
            style, name = trace.style | (_points(trace.y, money.days) if trace.y else {}), trace.style["name"]
            if style.setdefault("showlegend", name not in in_legend):
                in_legend.add(name)
            # The losses of trading at random would flatten every other line.
            visible = "legendonly" if trace.strategies == ["random"] else True
            drawn.add_trace(style | {"legendgroup": name, "visible": visible}, row, 1)
        drawn.update_xaxes(chart.xaxis, row=row).update_yaxes(chart.yaxis, row=row)
    return drawn.update_layout(template={"layout": LOOK}, height=100 + 340 * rows, margin={"t": 50, "b": 40})


def _points(y: Sum, days: np.ndarray) -> Style:
    """Over all the days. `points` in report.js does the same for the reader's dates."""
    if y.how == "total":
        return {"y": y.daily.sum(axis=1)}
    daily = np.pad(y.daily, ((0, 0), (1, 0)))
    curves = np.where(np.isnan(daily), np.nan, np.nancumsum(daily, axis=1))
    if y.how == "drawdown":
        curves -= np.fmax.accumulate(curves, axis=1)
    across = curves.min if y.how == "min" else curves.max if y.how == "max" else curves.mean
    return {"x": np.append(days[0] - 1, days), "y": across(axis=0)}
