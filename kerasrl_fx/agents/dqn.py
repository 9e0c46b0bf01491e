"""Deep Q-learning (Mnih et al., 2015), with double and dueling variants."""

import math
from typing import Any

import numpy as np
import tensorflow as tf
from rl.policy import EpsGreedyQPolicy

from kerasrl_fx import checks
from kerasrl_fx.agents import losses, networks
from kerasrl_fx.agents.experience import Batch
from kerasrl_fx.agents.off_policy import OffPolicyAgent
from kerasrl_fx.compat import observations
from kerasrl_fx.compat.keras_rl import ORIGINALS
from kerasrl_fx.storage import storable


@storable
class DQNAgent(OffPolicyAgent, ORIGINALS["DQNAgent"]):  # type: ignore[misc, valid-type]
    """keras-rl's `DQNAgent`. Its target is the best action that limits and the environment allow."""

    def __init__(
        self,
        model: Any,
        policy: Any = None,
        test_policy: Any = None,
        enable_double_dqn: bool = False,
        enable_dueling_network: bool = False,
        dueling_type: str = "avg",
        nb_actions: Any = None,
        memory: Any = None,
        gamma: float = 0.99,
        batch_size: int = 32,
        nb_steps_warmup: int = 1000,
        train_interval: int = 1,
        memory_interval: int = 1,
        target_model_update: float = 10000,
        delta_range: Any = None,
        delta_clip: float = math.inf,
        custom_model_objects: dict[str, Any] | None = None,
        processor: Any = None,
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

    def networks(self) -> dict[str, Any]:
        return {"": self.model}

    def arguments(self) -> dict[str, Any]:
        return {**super().arguments(), "model": self.given_model}

    def compute_batch_q_values(self, state_batch: Any) -> np.ndarray:
        return np.asarray(self._predict(self.process_state_batch(observations.windows(state_batch))))

    def compute_q_values(self, state: Any) -> np.ndarray:
        return self.compute_batch_q_values([state])[0]

    def _default_policy(self) -> Any:
        return EpsGreedyQPolicy()

    def _warmups(self) -> tuple[int, ...]:
        return (self.nb_steps_warmup,)

    def _followers(self) -> list[tuple[Any, Any]]:
        return [(self.target_model, self.model)]

    def _build(self, states: Any) -> list[Any]:
        self.target_model = networks.clone(self.model, self.custom_model_objects)
        if states is not None:
            self.target_model(states)
        self.optimizers[0].build(self.model.trainable_weights)
        return [self.target_model]

    def _next_value(self, state: Any, allowed: Any) -> Any:
        selector = self.model(state, training=False) if self.enable_double_dqn else None
        return losses.greedy_value(self.target_model(state, training=False), allowed, selector)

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
        target = batch.reward + batch.discount * tf.reshape(self._next_value(state, allowed), batch.reward.shape)
        return batch._replace(reward=target, discount=None, next_state=None, next_allowed=None)

    def _before_updates(self, batches: Batch) -> Batch:
        # A hard target network stands still during a call, so one large pass replaces many small ones.
        return self._with_targets(batches) if self.target_model_update >= 1 and not self.enable_double_dqn else batches

    def _update(self, batch: Batch, variant: Any) -> tuple[list[Any], Any]:
        every_action, target = batch.action is None, self._with_targets(batch).reward
        with tf.GradientTape() as tape:
            q = self.model(batch.state, training=True)
            prediction = q if every_action else losses.pick(q, batch.action)
            error = target - prediction
            loss = losses.mean(losses.huber(error, self.delta_clip), batch.allowed if every_action else batch.weight)
            loss += networks.penalty(self.model)
        networks.descend(tape, loss, (self.optimizers[0], self.model.trainable_weights))
        self._soften_targets()
        return self._report(loss, target, prediction, tf.reduce_mean(tf.reduce_max(q, axis=-1))), error
