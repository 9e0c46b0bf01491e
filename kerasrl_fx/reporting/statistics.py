"""Is a daily profit beyond chance, and how large an edge could these days have shown?"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

MIN_DAYS = 20
LEVEL = 0.05
POWER = 0.8


class Profits(NamedTuple):
    daily: np.ndarray  # (seeds, days)
    risk: float  # the sum over bars of (position x the bar's move) squared


@dataclass(frozen=True)
class Estimate:
    """A mean daily profit, tested together with others. The interval holds zero exactly if `sign` is 0."""

    mean: float
    low: float | None = None
    high: float | None = None
    p_value: float = 1.0
    corrected_p_value: float = 1.0
    detectable: float | None = None  # the least true mean, in daily deviations, that four runs in five would show
    deviation: float = 0.0  # of a day's profit

    @property
    def sign(self) -> int:
        return int(np.sign(self.mean)) if self.corrected_p_value <= LEVEL else 0


def standard_error(profits: Profits) -> float:
    """Of the mean daily profit: the largest of three, since each is too small for some shape of profits.

    The plain one ignores runs of good and bad days. The bootstrap's is too sure of itself on short samples. Both
    miss a rare large loss that has not happened yet, but the risk that was held does not.
    """
    days = profits.daily.mean(axis=0)
    between_seeds = profits.daily.mean(axis=1).var() / len(profits.daily)
    variances = days.var(ddof=1) / len(days), bootstrap_variance(days) + between_seeds, profits.risk / len(days) ** 2
    return math.sqrt(max(variances))


def bootstrap_variance(days: np.ndarray) -> float:
    """Of the mean, under the stationary bootstrap, in closed form (Politis and Romano, 1994, lemma 1)."""
    size, lags = len(days), np.arange(1, len(days))
    covariances = np.fft.irfft(np.abs(np.fft.rfft(days - days.mean())) ** 2, size) / size
    weights = (1 - lags / size) * (1 - 1 / max(1, round(size ** (1 / 3)))) ** lags
    return float(covariances[0] + 2 * weights @ covariances[1:]) / size


def holm(p_values: Mapping[str, float], nb_tried: int) -> dict[str, float]:
    """Corrected so that, of all `nb_tried` comparisons together, chance alone passes one at most as often."""
    corrected, highest = {}, 0.0
    for rank, name in enumerate(sorted(p_values, key=p_values.__getitem__)):
        highest = corrected[name] = max(highest, min(1.0, (nb_tried - rank) * p_values[name]))
    return corrected


def estimate(profits: Mapping[str, Profits], nb_tried: int) -> dict[str, Estimate]:
    """Two-sided tests against zero, read against Student's t. All of the profits are over the same days."""
    means = {name: float(each.daily.mean()) for name, each in profits.items()}
    nb_days = max((each.daily.shape[1] for each in profits.values()), default=0)
    if nb_days < MIN_DAYS:
        return {name: Estimate(mean) for name, mean in means.items()}
    errors = {name: standard_error(each) for name, each in profits.items()}
    p_values = {
        name: float(2 * special.stdtr(nb_days - 1, -abs(means[name]) / error)) if error else 1.0
        for name, error in errors.items()
    }
    corrected = holm(p_values, nb_tried)
    # At the level where Holm's steps stopped, the intervals that exclude zero are those of the tests that passed.
    level = LEVEL / max(1, nb_tried - sum(each <= LEVEL for each in corrected.values()))
    critical, for_power = special.stdtrit(nb_days - 1, [1 - level / 2, POWER]).tolist()

    def one(name: str) -> Estimate:
        mean, error = means[name], errors[name]
        if not error:
            return Estimate(mean, detectable=(critical + for_power) / math.sqrt(nb_days))
        deviation = math.sqrt(profits[name].daily.var(axis=1, ddof=1).mean())
        deviation = deviation if deviation > 1e-6 * error else error * math.sqrt(nb_days)
        low, high, detectable = mean - critical * error, mean + critical * error, (critical + for_power) * error
        return Estimate(mean, low, high, p_values[name], corrected[name], detectable / deviation, deviation)

    return {name: one(name) for name in profits}
