"""The days that each fold trains and is tested on."""

from typing import NamedTuple

import numpy as np

from kerasrl_fx.experiment.settings import Walk

DEFAULT_FOLDS = 6


class Fold(NamedTuple):
    train_from: str
    train_to: str
    test_from: str
    test_to: str


def plan(dates: np.ndarray, walk: Walk) -> list[Fold]:
    """Consecutive test periods that end with the data. `from_day` and `to_day` bound the test days."""
    end = int(np.searchsorted(dates, np.datetime64(walk.to_day), "right")) if walk.to_day else len(dates)
    start = max(walk.train_days, int(np.searchsorted(dates, np.datetime64(walk.from_day))) if walk.from_day else 0)
    wanted = walk.folds or ("all" if walk.from_day else DEFAULT_FOLDS)
    available = (end - start) // walk.test_days
    if end <= start or (isinstance(walk.folds, int) and available < walk.folds):
        bounded = " between the given dates" if walk.from_day or walk.to_day else ""
        raise ValueError(
            f"Not enough trading days: the data has {len(dates)} ({dates[0]} to {dates[-1]}). "
            f"After {walk.train_days} for training, {max(0, end - start)} are left to test on{bounded}. "
            "Bring more data, or lower --train-days or --folds."
        )
    if wanted != "all":
        start = max(start, end - wanted * walk.test_days)
    days = dates.astype(str).tolist()
    return [
        Fold(
            train_from=days[0 if walk.expanding else first - walk.train_days],
            train_to=days[first - 1],
            test_from=days[first],
            test_to=days[min(first + walk.test_days, end) - 1],
        )
        for first in range(start, end, walk.test_days)
    ]
