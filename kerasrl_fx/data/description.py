"""What was understood about some bars, for people."""

import numpy as np
import pandas as pd

from kerasrl_fx.data import clock
from kerasrl_fx.data.timeframes import spell


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def describe(bars: pd.DataFrame) -> dict[str, str]:
    times, source = clock.nanoseconds(bars.index), bars.attrs.get("source", {})
    size = clock.bar_size(times)
    days = clock.trading_days(clock.bar_opens(clock.market_time(times), size))
    span = f"{bars.index[0]:%Y-%m-%d %H:%M} to {bars.index[-1]:%Y-%m-%d %H:%M} {bars.index[0]:%Z}"
    dropped = dict(source.get("notes", {}))
    widened = dropped.pop("ranges widened", 0)
    facts = {
        "Data": bars.attrs.get("synthetic") or _some(source.get("files", ["a DataFrame"])),
        "Layout": source.get("layout"),
        "Pair": bars.attrs.get("pair") or "unknown: pass pair= (--pair)",
        "Clock": source.get("clock"),
        "Bar size": spell(size),
        "Span": f"{span}, {counted(len(bars), 'bar')} in {counted(len(np.unique(days)), 'trading day')}",
        "Gaps": _gaps(times, days, size),
        "Spread": f"the data's own, median {bars['spread'].median():g}" if "spread" in bars else "not in the data",
        "Dropped": ", ".join(f"{count:,} {what}" for what, count in dropped.items()) or "nothing",
        "Mended": widened and f"{widened:,} ranges widened to hold their open and close",
    }
    return {label: text for label, text in facts.items() if text}


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _gaps(times: np.ndarray, days: np.ndarray, size: int) -> str:
    steps, weeks = np.diff(times), (days + 3) // 7  # 1970 began on a Thursday
    weekend = (np.diff(weeks) > 0) & (steps < 4 * clock.DAY)
    gaps = steps[(steps > 1.5 * size) & ~weekend]
    return f"{len(gaps):,} besides weekends, the longest {spell(gaps.max())}" if len(gaps) else "none besides weekends"
