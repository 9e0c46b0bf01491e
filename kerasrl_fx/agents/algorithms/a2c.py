"""Advantage actor-critic (Mnih et al., 2016), with all environments in step."""

from typing import Any

import keras
import numpy as np

from kerasrl_fx import checks
from kerasrl_fx.agents import networks
from kerasrl_fx.agents.learning import returns
from kerasrl_fx.agents.learning.policy_gradient import Estimate, PolicyGradientAgent, PolicyGradientLearner
from kerasrl_fx.agents.replay.experience import Batch, Transitions
from kerasrl_fx.storage import storable


class A2CLearner(PolicyGradientLearner):
    agent: "A2CAgent"

    def due(self, ticks: list[Transitions], rng: np.random.RandomState) -> tuple[Batch | None, list[Transitions]]:
        return (None, ticks) if len(ticks) < self.agent.n_steps else (returns.n_step_batch(ticks, self.agent.gamma), [])

    def estimate(self, batch: Batch) -> Estimate:
        target = batch.reward + batch.discount * self.value(batch.next_state)
        value = self.value(batch.state, training=True)
        return target - value, target, value


@storable("a2c-agent")
class A2CAgent(PolicyGradientAgent):
    """Advantage actor-critic: an action's weight is the `n_steps` return less the critic's value of the state."""

    learner_class: type[PolicyGradientLearner] = A2CLearner

    def __init__(
        self, nb_actions: int, actor: keras.Model, critic: keras.Model, *, n_steps: int = 5, **kwargs: Any
    ) -> None:
        self.n_steps = checks.whole("n_steps", n_steps)
        networks.check_output(critic, self._critic_outputs(nb_actions), "critic")
        super().__init__(nb_actions, actor, critic, **kwargs)

    def _critic_outputs(self, nb_actions: int) -> int:
        return 1
