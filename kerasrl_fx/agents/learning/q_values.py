"""What agents share whose network gives a Q-value for each action."""

from collections.abc import Callable

import keras
import numpy as np
from rl.policy import EpsGreedyQPolicy, Policy

from kerasrl_fx.agents.agent import Agent
from kerasrl_fx.agents.runtime.learner import Learner


class QAgent(Agent):
    """keras-rl's methods for Q-values. A state is a window of observations."""

    model: keras.Model

    def default_policy(self) -> Policy:
        return EpsGreedyQPolicy()

    def compute_batch_q_values(self, state_batch: object) -> np.ndarray:
        return np.asarray(self._learner.predict(self.process_state_batch(state_batch)))

    def compute_q_values(self, state: object) -> np.ndarray:
        return np.ravel(self.compute_batch_q_values([state]))


class QLearner(Learner):
    agent: QAgent

    def networks(self) -> dict[str, keras.Model]:
        return {"": self.agent.model}

    def users_method(self) -> Callable[[np.ndarray], np.ndarray] | None:
        overridden = self.agent.overrides("compute_q_values", "compute_batch_q_values")
        return self.agent.compute_q_values if overridden else None
