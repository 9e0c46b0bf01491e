"""What was understood about some bars, for people."""

import numpy as np
import pandas as pd

from kerasrl_fx.data import clock
from kerasrl_fx.data.timeframes import spell


def describe(bars: pd.DataFrame) -> dict[str, str]:
    times, source = clock.nanoseconds(bars.index), bars.attrs.get("source", {})
    size, steps = clock.bar_size(times), np.diff(times)
    days = clock.trading_days(clock.bar_opens(clock.market_time(times), size))
    weekend = (np.diff((days + 3) // 7) > 0) & (steps < 4 * clock.DAY)
    gaps = steps[(steps > 1.5 * size) & ~weekend]
    notes = dict(source.get("notes", {}))
    widened = notes.pop("ranges widened", 0)
    files = source.get("files", [])
    facts = {
        "Data": bars.attrs.get("synthetic")
        or ", ".join(files[:3]) + (f" and {len(files) - 3} more" if len(files) > 3 else "")
        or "a DataFrame",
        "Layout": source.get("layout"),
        "Pair": bars.attrs.get("pair") or "unknown: pass pair= (--pair)",
        "Clock": source.get("clock"),
        "Bar size": spell(size),
        "Span": (
            f"{bars.index[0]:%Y-%m-%d %H:%M} to {bars.index[-1]:%Y-%m-%d %H:%M} {bars.index[0]:%Z}, {len(bars):,} "
            f"bars in {len(np.unique(days)):,} trading days"
        ),
        "Gaps": f"{len(gaps):,} besides weekends, the longest {spell(gaps.max())}"
        if len(gaps)
        else "none besides weekends",
        "Spread": f"the data's own, median {bars['spread'].median():g}" if "spread" in bars else "not in the data",
        "Dropped": ", ".join(f"{count:,} {what}" for what, count in notes.items()) or "nothing",
        "Mended": widened and f"{widened:,} ranges widened to hold their open and close",
    }
    return {label: text for label, text in facts.items() if text}
