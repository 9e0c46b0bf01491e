"""Where a bar falls in the day, the week and the month, and the patterns of drift that are looked for there.

A bar has one slot on each of five calendars: the time of day on three clocks, the week and the
month. The slots of all five are numbered in one row, and a pattern is a weight for each slot.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kerasrl_fx.data import clock

CLOCKS = {"Tokyo": "Asia/Tokyo", "London": "Europe/London", "New York": clock.NEW_YORK}
NEW_YORK, WEEK, MONTH = 2, 3, 4  # places among the calendars
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday")
MONTH_DAYS = (*range(-12, 0), *range(1, 13))  # trading days from the turn: -1 is a month's last, 1 its first
_WIDTHS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 18, 24, 30, 36, 48, 60, 72, 90, 120, 144, 180, 240, 360, 480, 720)
_HARMONICS, _PHASES = 12, 8


class Family(NamedTuple):
    """Patterns of one kind, a row each, with the prior odds of each being the next effect."""

    patterns: sparse.csr_array
    prior: np.ndarray


@dataclass(frozen=True)
class Calendars:
    bar_size: int

    @property
    def a_day(self) -> int:
        """Slots on each clock: one a bar, and at most one a minute."""
        return int(np.clip(clock.DAY // self.bar_size, 1, 1440))

    @property
    def parts(self) -> int:
        """Slots in each day of the week and of the month, which have fewer bars to learn from."""
        return min(self.a_day, 48)

    @property
    def edges(self) -> np.ndarray:
        """Each calendar's first slot, and at the end the number of slots."""
        return np.cumsum([0, *[self.a_day] * len(CLOCKS), len(WEEKDAYS) * self.parts, len(MONTH_DAYS) * self.parts])

    def slots(self, times: np.ndarray) -> np.ndarray:
        """(calendars, bars) slots of the bars that open at these sorted times."""
        # Clocks change on the hour, so each hour is converted once.
        hour = times // clock.HOUR
        starts = np.flatnonzero(np.diff(hour, prepend=hour[0] - 1))
        hours, counts = hour[starts] * clock.HOUR, np.diff(starts, append=len(times))
        index, minute = clock.index_of(hours), (times // clock.MINUTE - hour * 60).astype(np.int32)

        def slot_at(local: np.ndarray, a_day: int) -> np.ndarray:
            return np.asarray(
                ((local % clock.DAY // clock.MINUTE).astype(np.int32).repeat(counts) + minute) * a_day // 1440
            )

        local = [clock.nanoseconds(index.tz_convert(zone).tz_localize(None)) for zone in CLOCKS.values()]
        market = clock.bar_opens(local[NEW_YORK] + 7 * clock.HOUR, self.bar_size)
        days, which = np.unique(clock.trading_days(market), return_inverse=True)
        part = np.minimum(slot_at(market, self.parts), self.parts - 1)
        by_day = [(each * self.parts).astype(np.int32)[which].repeat(counts) + part for each in _day_numbers(days)]
        return np.stack([*(slot_at(each, self.a_day) for each in local), *by_day]) + self.edges[:-1, None].astype(
            np.int32
        )


def _day_numbers(days: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each trading day's place in `WEEKDAYS` and in `MONTH_DAYS`."""
    dates = days.astype("M8[D]")
    month = dates.astype("M8[M]")
    since, until = np.busday_count(month.astype("M8[D]"), dates), np.busday_count(dates, (month + 1).astype("M8[D]"))
    return (days + 3) % 7, np.where(since < until, since, -until) + len(MONTH_DAYS) // 2


def families(calendars: Calendars, nb_inputs: int) -> list[Family]:
    """Every calendar pattern. No time of day is likelier than another."""
    a_day, parts, edges = calendars.a_day, calendars.parts, calendars.edges
    turn = len(MONTH_DAYS) // 2
    stretches = [width for width in _WIDTHS if 2 * width <= a_day]
    hours = [width for width in (1, 2, 4, 8, 16, 24) if 2 * width <= parts]

    def within(days: Iterable[int]) -> Iterator[sparse.csr_array]:
        starts = np.array(list(days))[:, None] * parts
        return (
            _slide(np.ones(n), (starts + np.arange(0, parts - n + 1, n // 4 or 1)).ravel(), 2 * turn * parts)
            for n in hours
        )

    def whole(counts: Iterable[int], first: int, last: int, days: int) -> Iterator[sparse.csr_array]:
        return (_slide(np.ones(n * parts), np.arange(first, last - n + 2) * parts, days * parts) for n in counts)

    def around_the_clock(shapes: Iterable[np.ndarray]) -> list[sparse.csr_array]:
        return [_slide(shape, np.arange(0, a_day, len(shape) // 6 or 1), a_day) for shape in shapes]

    # A peak is a rise that is given back, as around a fixing. Inference tries both signs of every pattern.
    peaks = around_the_clock(np.repeat([1.0, -1.0], n) for n in stretches if 24 * n <= a_day)
    on_a_clock = [(0.4, around_the_clock(map(np.ones, stretches))), (0.08, peaks), (0.04, list(_waves(a_day)))]
    kinds = [(place, share, groups) for place in range(len(CLOCKS)) for share, groups in on_a_clock]
    kinds += [
        (WEEK, 0.01, list(whole([5], 0, 4, 5))),  # a steady drift
        (WEEK, 0.08, list(whole([1, 1, 2], 0, 4, 5))),
        (WEEK, 0.04, list(within(range(5)))),
        (MONTH, 0.08, list(whole(range(1, 7), turn - 5, turn + 4, 2 * turn))),
        (MONTH, 0.02, list(within([turn - 1, turn]))),
    ]
    return [_family(groups, share, edges[place], nb_inputs) for place, share, groups in kinds if groups]


def _family(groups: list[sparse.csr_array], share: float, offset: int, nb_inputs: int) -> Family:
    """`share` is the odds of them all. A group with four times the patterns gets twice the odds."""
    rows, counts = sparse.csr_array(sparse.vstack(groups)), np.array([each.shape[0] for each in groups])
    prior = np.repeat(share / np.sqrt(counts) / np.sqrt(counts).sum(), counts)
    return Family(sparse.csr_array((rows.data, rows.indices + offset, rows.indptr), (len(prior), nb_inputs)), prior)


def _slide(shape: np.ndarray, starts: np.ndarray, size: int) -> sparse.csr_array:
    """A row for `shape` at each start, on a circle of `size` slots."""
    columns = (starts[:, None] + np.arange(len(shape))).ravel() % size
    rows = np.arange(len(starts) + 1) * len(shape)
    return sparse.csr_array((np.tile(shape, len(starts)), columns, rows), (len(starts), size))


def _waves(a_day: int) -> Iterator[sparse.csr_array]:
    angles, phases = 2 * np.pi * np.arange(a_day) / a_day, np.pi * np.arange(_PHASES)[:, None] / _PHASES
    for harmonic in range(1, min(_HARMONICS, a_day // 4) + 1):
        yield sparse.csr_array(np.sin(harmonic * angles + phases))
