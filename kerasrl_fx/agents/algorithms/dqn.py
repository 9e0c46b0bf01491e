"""Deep Q-learning (Mnih et al., 2015), with double and dueling variants."""

import math
from collections.abc import Hashable

import keras
import tensorflow as tf
from rl.core import Processor
from rl.memory import Memory
from rl.policy import Policy

from kerasrl_fx import checks
from kerasrl_fx.agents import networks, optimizers
from kerasrl_fx.agents.learning import losses
from kerasrl_fx.agents.learning.off_policy import OffPolicyAgent, OffPolicyLearner
from kerasrl_fx.agents.learning.q_values import QAgent, QLearner
from kerasrl_fx.agents.replay.experience import Batch
from kerasrl_fx.agents.runtime.program import Update
from kerasrl_fx.compat.gyms.observations import Inputs
from kerasrl_fx.compat.keras_rl import ORIGINALS
from kerasrl_fx.storage import Stored, storable


class DQNLearner(OffPolicyLearner, QLearner):
    agent: "DQNAgent"

    def warmups(self) -> tuple[int, ...]:
        return (self.agent.nb_steps_warmup,)

    def followers(self) -> list[tuple[keras.Model, keras.Model]]:
        return [(self.agent.target_model, self.agent.model)]

    def build(self, states: Inputs | None) -> dict[str, keras.Model]:
        self.agent.target_model = target = networks.clone(self.agent.model, self.agent.custom_model_objects)
        if states is not None:
            target(states)
        return {"target_model": target}

    def next_value(self, state: Inputs, allowed: tf.Tensor | None) -> tf.Tensor:
        selector = networks.call(self.agent.model, state) if self.agent.enable_double_dqn else None
        return losses.greedy_value(networks.call(self.agent.target_model, state), allowed, selector)

    def _with_targets(self, batch: Batch) -> Batch:
        """The batch with its targets in place of the rewards."""
        if batch.next_state is None:
            return batch
        state, allowed = batch.next_state, batch.next_allowed
        if batch.action is None:  # a next state for every action
            state, allowed = (
                None if part is None else tf.nest.map_structure(lambda x: tf.reshape(x, [-1, *x.shape[2:]]), part)
                for part in (state, allowed)
            )
        target = batch.reward + batch.discount * tf.reshape(self.next_value(state, allowed), batch.reward.shape)
        return batch._replace(reward=target, discount=None, next_state=None, next_allowed=None)

    def before_updates(self, batches: Batch) -> Batch:
        # A hard target network stands still during a call, so one large pass replaces many small ones.
        still = self.agent.target_model_update >= 1 and not self.agent.enable_double_dqn
        return self._with_targets(batches) if still else batches

    def update(self, batch: Batch, variant: Hashable) -> Update:
        agent, every_action, target = self.agent, batch.action is None, self._with_targets(batch).reward
        with tf.GradientTape() as tape:
            q = networks.call(agent.model, batch.state, training=True)
            prediction = q if every_action else losses.pick(q, batch.action)
            error = target - prediction
            loss = losses.mean(losses.huber(error, agent.delta_clip), batch.allowed if every_action else batch.weight)
            loss += networks.penalty(agent.model)
        optimizers.descend(tape, loss, *self.groups())
        self.soften_targets()
        return self.report(loss, target, prediction, tf.reduce_mean(tf.reduce_max(q, axis=-1))), error


@storable("dqn-agent")
class DQNAgent(OffPolicyAgent, QAgent, ORIGINALS["DQNAgent"]):  # type: ignore[misc, valid-type]
    """keras-rl's `DQNAgent`. Its target is the best action that limits and the environment allow."""

    learner_class = DQNLearner
    target_model: keras.Model

    def __init__(
        self,
        model: keras.Model,
        policy: Policy | None = None,
        test_policy: Policy | None = None,
        enable_double_dqn: bool = False,
        enable_dueling_network: bool = False,
        dueling_type: str = "avg",
        nb_actions: int | None = None,
        memory: Memory | None = None,
        gamma: float = 0.99,
        batch_size: int = 32,
        nb_steps_warmup: int = 1000,
        train_interval: int = 1,
        memory_interval: int = 1,
        target_model_update: float = 10000,
        delta_range: tuple[float, float] | None = None,
        delta_clip: float = math.inf,
        custom_model_objects: dict[str, object] | None = None,
        processor: Processor | None = None,
        seed: int | None = None,
    ) -> None:
        networks.check_output(model, checks.whole("nb_actions", nb_actions), "model")
        self.given_model = model
        self.model = networks.with_dueling_head(model, dueling_type) if enable_dueling_network else model
        self.enable_double_dqn = enable_double_dqn
        self.enable_dueling_network = enable_dueling_network
        self.dueling_type = dueling_type
        self.nb_steps_warmup = checks.whole("nb_steps_warmup", nb_steps_warmup, low=0)
        super().__init__(
            nb_actions=nb_actions, gamma=gamma, policy=policy, test_policy=test_policy, processor=processor, seed=seed,
            memory=memory, batch_size=batch_size, train_interval=train_interval, memory_interval=memory_interval,
            target_model_update=target_model_update, delta_range=delta_range, delta_clip=delta_clip,
            custom_model_objects=custom_model_objects,
        )  # fmt: skip

    def arguments(self) -> Stored:
        return super().arguments() | {"model": self.given_model}
