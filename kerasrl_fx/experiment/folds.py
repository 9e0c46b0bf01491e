"""From settings to a market, and the days that each fold trains and is tested on."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kerasrl_fx.compat.startup import release_memory
from kerasrl_fx.experiment.settings import Settings, Walk
from kerasrl_fx.market.market import Market

DEFAULT_FOLDS = 6


class Fold(NamedTuple):
    train_from: str
    train_to: str
    test_from: str
    test_to: str


def prepare(
    bars: Any, strategies: Any, features: Any, reward: Any, spare_folds: int = 0, **options: Any
) -> tuple[Settings, pd.DataFrame, Market]:
    settings = Settings.gather(bars, strategies, **options)
    walk = settings.walk
    folds = (20 if walk.folds == "all" else walk.folds or DEFAULT_FOLDS) + spare_folds
    bars = settings.data.bars(
        bars if isinstance(bars, pd.DataFrame) else None, walk.train_days + folds * walk.test_days
    )
    release_memory()  # the reader is done, and training needs the room
    return (
        settings,
        bars,
        Market(bars, settings.data.pair, features=features, reward=reward, **dataclasses.asdict(settings.account)),
    )


def plan(dates: np.ndarray, walk: Walk) -> list[Fold]:
    """Consecutive test periods that end with the data. `from_day` and `to_day` bound the test days."""
    end = int(np.searchsorted(dates, np.datetime64(walk.to_day), "right")) if walk.to_day else len(dates)
    start = max(walk.train_days, int(np.searchsorted(dates, np.datetime64(walk.from_day))) if walk.from_day else 0)
    wanted = walk.folds or ("all" if walk.from_day else DEFAULT_FOLDS)
    available = (end - start) // walk.test_days
    if end <= start or (isinstance(walk.folds, int) and available < walk.folds):
        raise ValueError(
            f"Not enough trading days: the data has {len(dates)} ({dates[0]} to {dates[-1]}). After "
            f"{walk.train_days} for training, "
            f"{max(0, end - start)} are left to test "
            f"on{' between the given dates' if walk.from_day or walk.to_day else ''}. "
            "Bring more data, or lower --train-days or --folds."
        )
    if wanted != "all":
        start = max(start, end - wanted * walk.test_days)
    return [
        Fold(
            *(
                str(dates[i])
                for i in (
                    0 if walk.expanding else first - walk.train_days,
                    first - 1,
                    first,
                    min(first + walk.test_days, end) - 1,
                )
            )
        )
        for first in range(start, end, walk.test_days)
    ]
