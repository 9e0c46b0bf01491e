"""When orders can fill, when swap is due and where episodes begin and end."""

import numpy as np

from kerasrl_fx.data import clock

# In market time, where 17:00 New York is midnight. Around rollover the spread widens and bid-only
# bars dip by several pips: with a flat spread that would be free money that nobody can collect.
OPENS = 75 * clock.MINUTE  # 18:15
CLOSES = clock.DAY - 10 * clock.MINUTE  # 16:50


def hours(opens: np.ndarray, bar_size: int, daily_break: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For bars that open at these market times: `tradable`, `takes_orders` and `clear`, as in `broker.BAR`."""
    if not daily_break:
        return np.ones(len(opens), bool), np.ones(len(opens), bool), np.ones(len(opens), bool)
    start, weekday = opens % clock.DAY, ~clock.is_weekend(opens)
    end = start + bar_size
    tradable = weekday & (start >= OPENS) & (start < CLOSES)
    return tradable, weekday & (end >= OPENS) & (end < CLOSES), tradable & (end <= CLOSES)


def swap_days(market_time: np.ndarray, triple_day: int) -> np.ndarray:
    """For each bar, the days of swap that fell due since the previous bar opened."""
    days = market_time // clock.DAY + 3  # counted from a Monday
    nights = [3 if weekday == triple_day else int(weekday < 5) for weekday in range(7)]
    before = np.cumsum([0, *nights])
    due = np.zeros(len(days), np.int16)
    changes = np.flatnonzero(np.diff(days)) + 1
    for sign, day in ((1, days[changes]), (-1, days[changes - 1])):
        due[changes] += sign * (day // 7 * 7 + before[day % 7])
    return due


def day_spans(days: np.ndarray, takes_orders: np.ndarray, can_close: np.ndarray) -> np.ndarray:
    """(first decision, last bar) of each trading day on which there is something to decide."""
    firsts, lasts = np.flatnonzero(takes_orders), np.flatnonzero(can_close)
    firsts = firsts[np.diff(days[firsts], prepend=-(10**9)) > 0]
    lasts = lasts[np.diff(days[lasts], append=10**9) > 0]
    _, in_firsts, in_lasts = np.intersect1d(days[firsts], days[lasts], return_indices=True)
    spans = np.stack([firsts[in_firsts], lasts[in_lasts]], axis=1)
    return np.asarray(spans[spans[:, 0] < spans[:, 1]])
