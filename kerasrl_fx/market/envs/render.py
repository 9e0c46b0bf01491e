"""An episode so far, as a picture or a line of text."""

import numpy as np
import pandas as pd

_WIDTH, _PANEL, _MARGIN = 720, 140, 80
_PANELS = {"close": ("price", "#333333"), "position": ("position", "#d9730d"), "equity": ("equity", "#1f6fb5")}


def line(history: pd.DataFrame, title: str) -> str:
    now = history.iloc[-1]
    return (
        f"{title} {history.index[-1]:%Y-%m-%d %H:%M} price {now['close']:g} position {now['position']:+,.0f} "
        f"equity {now['equity']:,.2f}"
    )


def picture(history: pd.DataFrame, title: str) -> np.ndarray:
    from PIL import Image, ImageDraw

    image = Image.new("RGB", (_WIDTH, 3 * _PANEL + 30), "white")
    draw = ImageDraw.Draw(image)
    draw.text((_MARGIN, 8), line(history, title), fill="black")
    x = np.linspace(_MARGIN, _WIDTH - 10, len(history))
    for panel, (column, (label, colour)) in enumerate(_PANELS.items()):
        top, bottom = 30 + panel * _PANEL, 20 + (panel + 1) * _PANEL
        values = history[column].to_numpy()
        y = bottom - 4 - (values - values.min()) / (np.ptp(values) or 1) * (bottom - top - 8)
        draw.rectangle((_MARGIN, top, _WIDTH - 10, bottom), outline="#cccccc")
        draw.line(np.stack([x, y], axis=1).ravel().tolist(), fill=colour)
        for height, text in (
            (top, f"{values.max():,.7g}"),
            ((top + bottom) // 2 - 6, label),
            (bottom - 12, f"{values.min():,.7g}"),
        ):
            draw.text((6, height), text, fill=colour)
    return np.array(image)
