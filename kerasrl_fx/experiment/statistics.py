"""Is a daily profit beyond chance? Intervals over days and seeds, and paired comparisons."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

MIN_DAYS = 20
LEVEL = 0.05
_RESAMPLES = 2000


@dataclass(frozen=True)
class Estimate:
    """A mean daily profit, its 95% interval and the two-sided chance of one as far from zero."""

    mean: float
    low: float | None = None
    high: float | None = None
    p_value: float = 1.0


def resampled_days(nb_days: int, resamples: int = _RESAMPLES) -> np.ndarray:
    """(resamples, days) counts from the stationary bootstrap, which keeps runs of days together."""
    from arch.bootstrap import StationaryBootstrap

    bootstrap = StationaryBootstrap(max(1, round(nb_days ** (1 / 3))), np.arange(nb_days), seed=0)
    return np.array([np.bincount(data[0], minlength=nb_days) for data, _ in bootstrap.bootstrap(resamples)])


def estimate(pnl: np.ndarray, day_counts: np.ndarray | None) -> Estimate:
    """`pnl` is (seeds, days). Seeds share one price path, so both are resampled.

    Bootstraps are too sure of themselves on short samples, and the t-test ignores serial dependence.
    The standard error is therefore the larger of the two, and is read against Student's t.
    """
    (nb_seeds, nb_days), mean = pnl.shape, float(pnl.mean())
    if day_counts is None or np.ptp(pnl) == 0:
        return Estimate(mean)
    seed_counts = np.random.default_rng(0).multinomial(nb_seeds, np.full(nb_seeds, 1 / nb_seeds), len(day_counts))
    resampled = ((seed_counts @ pnl) * day_counts).sum(axis=1) / pnl.size
    error = max(resampled.std(), pnl.mean(axis=0).std(ddof=1) / math.sqrt(nb_days))
    margin = float(special.stdtrit(nb_days - 1, 1 - LEVEL / 2) * error)
    return Estimate(mean, mean - margin, mean + margin, float(2 * special.stdtr(nb_days - 1, -abs(mean) / error)))


def holm(p_values: dict[str, float], nb_tried: int) -> dict[str, float]:
    """Corrected so that, of all `nb_tried` comparisons together, chance alone passes one at most as often."""
    corrected, highest = {}, 0.0
    for rank, name in enumerate(sorted(p_values, key=p_values.__getitem__)):
        highest = corrected[name] = max(highest, min(1.0, (nb_tried - rank) * p_values[name]))
    return corrected


@dataclass(frozen=True)
class Comparison:
    """A paired comparison of daily profits."""

    difference: Estimate
    corrected_p_value: float

    @property
    def sign(self) -> int:
        return int(np.sign(self.difference.mean)) if self.corrected_p_value <= LEVEL else 0


def compare(
    pnls: dict[str, np.ndarray], benchmark: np.ndarray | float, nb_tried: int, day_counts: np.ndarray | None
) -> dict[str, Comparison]:
    estimates = {name: estimate(pnl - benchmark, day_counts) for name, pnl in pnls.items()}
    corrected = holm({name: each.p_value for name, each in estimates.items()}, nb_tried)
    return {name: Comparison(each, corrected[name]) for name, each in estimates.items()}
