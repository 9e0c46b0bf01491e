"""Epsilon-greedy that explores only among actions that look good enough."""

import numpy as np
from rl.policy import Policy

from kerasrl_fx import checks
from kerasrl_fx.policies import choice
from kerasrl_fx.storage import Stored, storable


@storable("thresholded-policy")
class EpsGreedyCustomQPolicy(Policy):
    """Greedy, but with probability `eps` uniform among the actions whose Q is strictly above `q_th`.

    If no action is, it acts greedily. With `relative=True` the threshold is the best Q minus `q_th`,
    which does not go stale as Q drifts.
    """

    def __init__(self, eps: float = 0.1, q_th: float = 0, *, relative: bool = False, seed: int | None = None):
        self.eps = checks.number("eps", eps, 0, 1)
        self.q_th = checks.number("q_th", q_th, 0 if relative else -np.inf)
        self.relative = relative
        self.seed = seed
        self.rng = choice.seeded(seed)
        self.share_above = np.nan

    def select_action(self, q_values: np.ndarray) -> int:
        q = choice.as_row(q_values)
        choice.check_values(q)
        return int(_thresholded(self, q, choice.GLOBAL_RNG)[0])

    @property
    def metrics_names(self) -> list[str]:
        return ["share_above_threshold"]

    @property
    def metrics(self) -> list[float]:
        return [self.share_above]

    def get_config(self) -> dict[str, object]:
        return {"eps": self.eps, "q_th": self.q_th, "relative": self.relative, "seed": self.seed}

    def to_stored(self) -> Stored:
        return self.get_config() | {"rng": self.rng}

    def restore(self, stored: Stored) -> None:
        self.__dict__.update(stored, share_above=np.nan)


@choice.batched(EpsGreedyCustomQPolicy)
def _thresholded(policy: EpsGreedyCustomQPolicy, q: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    rng = policy.rng or rng
    above = q > (q.max(axis=1, keepdims=True) - policy.q_th if policy.relative else policy.q_th)
    policy.share_above = float(np.count_nonzero(above) / above.size)
    exploring = (rng.random(len(q)) < policy.eps) & above.any(axis=1)
    return choice.greedy_unless(exploring, q, lambda: choice.uniform_among(above, rng))
