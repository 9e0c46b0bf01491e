"""Bayesian regression on a few effects among very many patterns.

The drift is a sum of effects. Each is one pattern of unknown size, and the posterior says which it
may be, so an effect whose clock or length is unclear is averaged over the candidates. This is the
"sum of single effects" of Wang, Sarkar, Carbonetto and Stephens (2020), fitted as they do, one
effect at a time. It reads only sums over the bars, which add up over days and over pairs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kerasrl_fx.forecast.calendars import Family

# The prior on an effect's yearly Sharpe ratio: a mixture of normals with these deviations and shares.
SHARPES, SHARES = np.array([1.0, 3.0, 12.0, 60.0]), np.array([0.35, 0.5, 0.1, 0.05])
_ALIKE = 0.5  # what each effect adds to the odds of another in its family
_FAINTEST = 2.0  # a pattern with a smaller z-score adds to the uncertainty, but not to the forecast
_KEPT = 0.4  # an effect with a smaller chance is left out
_MOST_EFFECTS = 24


@dataclass(frozen=True)
class Sums:
    """With X the inputs of each bar and y its move in standard deviations."""

    gram: sparse.csr_array  # X'X
    scores: np.ndarray  # X'y
    squares: np.ndarray  # the sum of (Xy)**2, which is larger than X'X's diagonal where moves are wilder than expected
    years: float

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            self.gram + other.gram, self.scores + other.scores, self.squares + other.squares, self.years + other.years
        )


class Effect(NamedTuple):
    which: np.ndarray  # the chance of each pattern
    squares: np.ndarray  # for each pattern, its chance times its expected squared size
    weights: np.ndarray  # the expected weight of each input

    @property
    def chance(self) -> float:
        """That it exists."""
        return float(self.which.sum())


class Posterior(NamedTuple):
    means: np.ndarray
    deviations: np.ndarray


class Regression:
    """The patterns and their priors, ready for any `Sums`."""

    def __init__(self, families: Sequence[Family]) -> None:
        self.patterns = sparse.csr_array(sparse.vstack([family.patterns for family in families]))
        self.squared = self.patterns.power(2)
        self.prior = np.concatenate([family.prior for family in families])
        self.family = np.repeat(np.arange(len(families)), [len(family.prior) for family in families])
        self.within = self.prior / np.bincount(self.family, self.prior)[self.family]

    def fit(self, sums: Sums, boldness: float = 1.0) -> Posterior:
        """Add effects while a further one is likely enough, and refit them in turn. `boldness` scales the odds."""
        # No pattern joins two inputs that are on in the same bar, so the diagonal is enough.
        mass = np.maximum(self.squared @ sums.gram.diagonal(), 1e-9)
        noise = np.sqrt(np.maximum(self.squared @ sums.squares, mass))

        def next_to(others: list[Effect]) -> Effect:
            left = sums.scores - sums.gram @ sum((each.weights for each in others), np.zeros(len(sums.scores)))
            found = np.bincount(self.family, sum((each.which for each in others), np.zeros(len(mass))))
            odds = boldness * self.prior + _ALIKE * found[self.family] * self.within
            return self._effect(self.patterns @ left / noise, noise / mass, odds * (mass > 1), sums.years)

        effects: list[Effect] = []
        while (further := next_to(effects)).chance > _KEPT and len(effects) < _MOST_EFFECTS:
            effects.append(further)
            if len(effects) in (2, 3, 5, 8, 12, 18):
                effects = _refitted(effects, next_to)
        for _ in range(2 * (len(effects) > 1)):
            effects = _refitted(effects, next_to)
        effects = [each for each in effects if each.chance > _KEPT]
        # The effect that was turned down is left out of the forecast, but not out of its uncertainty.
        variances = sum(self.squared.T @ each.squares - each.weights**2 for each in (*effects, further))
        means = sum((each.weights for each in effects), np.zeros(len(sums.scores)))
        return Posterior(means, np.sqrt(np.maximum(variances, 0)))

    def _effect(self, z: np.ndarray, errors: np.ndarray, odds: np.ndarray, years: float) -> Effect:
        """One effect's posterior, from each pattern's z-score, standard error and prior odds."""
        kept = 1 - 1 / (1 + SHARPES**2 * years)  # the share of an estimate that survives shrinking
        logs = np.outer(kept / 2, z**2)
        top = logs[-1].max()
        joint = np.exp(np.maximum(logs - top, -60)) * (SHARES * np.sqrt(1 - kept))[:, None] * odds
        joint /= joint.sum() + np.exp(-min(top, 600))
        shrunk, is_clear = kept @ joint, np.abs(z) > _FAINTEST
        squares = (kept**2 @ joint * z**2 + shrunk) * errors**2
        return Effect(joint.sum(axis=0) * is_clear, squares, self.patterns.T @ (shrunk * z * errors * is_clear))


def _refitted(effects: list[Effect], next_to: Callable[[list[Effect]], Effect]) -> list[Effect]:
    for _ in range(len(effects)):
        effects = [*effects[1:], next_to(effects[1:])]
    return effects
