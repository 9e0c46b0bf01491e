"""Q actor-critic."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasrl_fx.agents import networks
from kerasrl_fx.agents.algorithms.a2c import A2CAgent, A2CLearner
from kerasrl_fx.agents.learning import losses
from kerasrl_fx.agents.learning.policy_gradient import Estimate
from kerasrl_fx.agents.replay.experience import Batch, Transitions
from kerasrl_fx.storage import storable


class QACLearner(A2CLearner):
    agent: "QACAgent"

    def due(self, ticks: list[Transitions], rng: np.random.RandomState) -> tuple[Batch | None, list[Transitions]]:
        batch, ticks = super().due(ticks, rng)
        if batch is not None and self.agent.continuous:
            batch = batch._replace(extra=rng.standard_normal(batch.action.shape))
        return batch, ticks

    def estimate(self, batch: Batch) -> Estimate:
        critic, index, spread = self.agent.critic, self.agent.critic_action_input, self.agent.spread
        following = self.act(batch.next_state)
        if spread is None or index is None:
            chances = tf.nn.softmax(losses.masked(following, batch.next_allowed))
            next_value = tf.reduce_sum(chances * networks.call(critic, batch.next_state), axis=-1)
            q = losses.pick(networks.call(critic, batch.state, training=True), batch.action)
        else:
            next_action = following + tf.exp(spread.log_std) * batch.extra
            next_value = networks.action_value(critic, index, batch.next_state, next_action)
            q = networks.action_value(critic, index, batch.state, batch.action, training=True)
        return q, batch.reward + batch.discount * next_value, q


@storable("qac-agent")
class QACAgent(A2CAgent):
    """Q actor-critic: an action's weight is the critic's Q of it.

    The critic has an output for each discrete action, or takes a continuous one as `critic_action_input`.
    """

    learner_class = QACLearner

    def __init__(
        self,
        nb_actions: int,
        actor: keras.Model,
        critic: keras.Model,
        critic_action_input: keras.KerasTensor | int | None = None,
        *,
        n_steps: int = 1,
        **kwargs: Any,
    ) -> None:
        continuous = kwargs.pop("continuous", critic_action_input is not None)
        self.critic_action_input = networks.action_input_index(critic, critic_action_input) if continuous else None
        super().__init__(nb_actions, actor, critic, n_steps=n_steps, continuous=continuous, **kwargs)

    def _critic_outputs(self, nb_actions: int) -> int:
        return nb_actions if self.critic_action_input is None else 1
