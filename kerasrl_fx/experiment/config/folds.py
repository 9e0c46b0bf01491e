"""The days that each fold trains and is tested on. What the user leaves open is fitted to the data."""

import datetime
import math
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from kerasrl_fx.reporting.statistics import MIN_DAYS
from kerasrl_fx.reporting.summary import Fold
from kerasrl_fx.strategies.base import Count, Whole

_FEWEST_TRAINING_DAYS = 10
_SHORT_WAIT = 25  # seconds of training, which is what sets the number of folds
_MOST_FOLDS, _HALF_A_YEAR = 15, 130
MOST_SYNTHETIC_DAYS = 5200


@dataclass(frozen=True)
class Walk:
    """The `[run]` table. None is left to `fitted`."""

    train_days: Count | None = None
    test_days: Count | None = None
    folds: Count | Literal["all"] | None = None
    expanding: bool | None = None  # train on every earlier day, not only the last `train_days`
    from_day: datetime.date | None = None
    to_day: datetime.date | None = None
    seed: Whole = 0
    seeds: Annotated[int, Meta(ge=1, le=1000)] = 1
    benchmark: str | None = None
    pooled: bool = False

    @property
    def all_seeds(self) -> range:
        return range(self.seed, self.seed + self.seeds)

    def given_test_days(self, episode_days: int) -> int | None:
        """A window and a number of folds mean the last few episodes, each after its own window."""
        return self.test_days or (episode_days if self.train_days and self.folds else None)

    def fitted(self, dates: np.ndarray, seconds_a_fold: float, episode_days: int = 1) -> "Walk":
        """Train on all earlier days and test the last three quarters, in as many folds as a short wait allows."""
        start, end = self._bounds(dates)
        first = self.train_days or start or max(min(_FEWEST_TRAINING_DAYS, end // 3), end // 4, 1)
        if not self.train_days and isinstance(self.folds, int):
            room = end - self.folds * (self.test_days or episode_days)
            first = max(1, min(first, room) if self.expanding is not False or not self.test_days else room)
        span, test_days, folds = max(end - max(first, start), 1), self.given_test_days(episode_days), self.folds
        if not test_days and folds != "all":
            count = folds or _affordable(span, seconds_a_fold)
            episodes = span / count / episode_days
            test_days = episode_days * max(1, math.ceil(episodes) if start or not folds else math.floor(episodes))
            folds = folds if (folds and span // test_days >= folds) or span < count else None
        return replace(
            self,
            train_days=first,
            test_days=test_days or episode_days,
            folds=folds or "all",
            expanding=self.train_days is None if self.expanding is None else self.expanding,
        )

    def synthetic(self, seconds_a_fold: float, episode_days: int, spare_folds: int) -> tuple["Walk", int]:
        """As `fitted`, for a market that is yet to be made, with how many days that needs for a verdict."""
        count = self.folds if isinstance(self.folds, int) else None
        if self.folds is None:
            count = math.ceil(MIN_DAYS / self.test_days) if self.test_days else _affordable(MIN_DAYS, seconds_a_fold)
        test_days = self.given_test_days(episode_days)
        test_days = test_days or episode_days * math.ceil(MIN_DAYS / (count or MIN_DAYS) / episode_days)
        train_days = self.train_days or _FEWEST_TRAINING_DAYS
        days = train_days + ((count or MIN_DAYS) + spare_folds) * test_days
        if days > MOST_SYNTHETIC_DAYS:
            raise ValueError(
                f"These folds need {days:,} days, and the synthetic market has at most {MOST_SYNTHETIC_DAYS:,}. "
                "Lower --folds, --test-days or --train-days."
            )
        expanding = self.train_days is None if self.expanding is None else self.expanding
        folds = self.folds or ("all" if self.from_day or self.to_day else count)
        return replace(self, train_days=train_days, test_days=test_days, folds=folds, expanding=expanding), days

    def plan(self, dates: np.ndarray) -> list[Fold]:
        """Of a fitted walk: consecutive test periods that end with the data, or on `to_day`."""
        train_days, test_days, (start, end) = self.train_days or 1, self.test_days or 1, self._bounds(dates)
        start = max(start, train_days)
        if end <= start or (isinstance(self.folds, int) and (end - start) // test_days < self.folds):
            bounded = " between the given dates" if self.from_day or self.to_day else ""
            raise ValueError(
                f"Not enough trading days: the data has {len(dates)} ({dates[0]} to {dates[-1]}). "
                f"After {train_days} for training, {max(0, end - start)} are left to test on{bounded}. "
                "Bring more data, or lower --train-days or --folds."
            )
        if isinstance(self.folds, int):
            start = end - self.folds * test_days
        days = dates.astype(str).tolist()
        return [
            Fold(
                train_from=days[0 if self.expanding else first - train_days],
                train_to=days[first - 1],
                test_from=days[first],
                test_to=days[min(first + test_days, end) - 1],
            )
            for first in range(start, end, test_days)
        ]

    def _bounds(self, dates: np.ndarray) -> tuple[int, int]:
        start = np.searchsorted(dates, np.datetime64(self.from_day)) if self.from_day else 0
        end = np.searchsorted(dates, np.datetime64(self.to_day), "right") if self.to_day else len(dates)
        return int(start), int(end)


def _affordable(test_days: int, seconds_a_fold: float) -> int:
    """Folds: at least one in half a year, and at most one in ten days."""
    within_the_wait = min(int(_SHORT_WAIT / max(seconds_a_fold, 0.01)), test_days // 10)
    return min(max(within_the_wait, math.ceil(test_days / _HALF_A_YEAR), 2), _MOST_FOLDS, test_days)
