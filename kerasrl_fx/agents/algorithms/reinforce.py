"""REINFORCE (Williams, 1992)."""

import numpy as np

from kerasrl_fx.agents.learning import returns
from kerasrl_fx.agents.learning.policy_gradient import Estimate, PolicyGradientAgent, PolicyGradientLearner
from kerasrl_fx.agents.replay.experience import Batch, Transitions
from kerasrl_fx.storage import storable


class ReinforceLearner(PolicyGradientLearner):
    def due(self, ticks: list[Transitions], rng: np.random.RandomState) -> tuple[Batch | None, list[Transitions]]:
        last = ticks[-1]
        if not last.ended.any():
            return None, ticks
        longest = int(np.where(last.ended, 0, last.age + 1).max())
        return returns.episode_batch(ticks, self.agent.gamma), ticks[max(0, len(ticks) - longest) :]

    def estimate(self, batch: Batch) -> Estimate:
        if self.agent.critic is None:
            return batch.reward, batch.reward, batch.reward
        baseline = self.value(batch.state, training=True)
        return batch.reward - baseline, batch.reward, baseline


@storable("reinforce-agent")
class ReinforceAgent(PolicyGradientAgent):
    """REINFORCE: an action's weight is the episode's return, less `critic` if that is given as a baseline."""

    learner_class = ReinforceLearner
