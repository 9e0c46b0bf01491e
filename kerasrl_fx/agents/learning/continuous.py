"""What agents share that learn continuous actions from replay."""

from collections.abc import Callable

import numpy as np
from rl.random import RandomProcess

from kerasrl_fx.agents.learning import noise
from kerasrl_fx.agents.learning.off_policy import OffPolicyAgent, OffPolicyLearner
from kerasrl_fx.agents.runtime.actor import Actor


class ContinuousAgent(OffPolicyAgent):
    """keras-rl's methods for an agent whose network gives the action, and which explores with a `random_process`."""

    _learner: "ContinuousLearner"
    continuous = True
    random_process: RandomProcess | None

    def select_action(self, state: object) -> np.ndarray:
        """The actor's answer to one window of observations, with noise while training, and before limits."""
        outputs = np.array(self._learner.predict(self.process_state_batch([state])))
        action: np.ndarray = self._learner.propose(outputs, self.training, self.rng)[0]
        return action + self.random_process.sample() if self.training and self.random_process is not None else action

    def reset_states(self) -> None:
        super().reset_states()
        if self.random_process is not None and self.overrides("select_action", "forward"):
            self.random_process.reset_states()  # otherwise each environment has noise of its own


class ContinuousLearner(OffPolicyLearner):
    agent: ContinuousAgent

    def users_method(self) -> Callable[[np.ndarray], np.ndarray] | None:
        return self.agent.select_action if self.agent.overrides("select_action") else None

    def propose(self, outputs: np.ndarray, training: bool, rng: np.random.RandomState) -> np.ndarray:
        """The actions that the network's outputs stand for."""
        return outputs

    def choose(self, actor: Actor, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self.asks_user:
            outputs = self.propose(outputs, actor.training, actor.rng)
            if actor.training and self.agent.random_process is not None:
                outputs = outputs + noise.sample(self.agent.random_process, actor)
        return outputs, actor.selector.constrain(outputs, actor.allowed, self.agent.action_bounds)
