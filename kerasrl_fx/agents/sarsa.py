"""SARSA: each transition is learned once, from the action that really came next."""

import math
from typing import Any

import numpy as np
import tensorflow as tf
from rl.policy import EpsGreedyQPolicy

from kerasrl_fx import checks
from kerasrl_fx.agents import losses, networks
from kerasrl_fx.agents.base import Agent
from kerasrl_fx.agents.dqn import DQNAgent
from kerasrl_fx.agents.experience import Batch, Transitions, join
from kerasrl_fx.agents.program import Result, Work
from kerasrl_fx.compat.keras_rl import ORIGINALS
from kerasrl_fx.storage import storable

_NONE = -1  # after a time limit no action follows, and the best allowed one stands in


@storable
class SARSAAgent(Agent, ORIGINALS["SARSAAgent"]):  # type: ignore[misc, valid-type]
    """keras-rl's `SARSAAgent`."""

    def __init__(
        self,
        model: Any,
        nb_actions: int,
        policy: Any = None,
        test_policy: Any = None,
        gamma: float = 0.99,
        nb_steps_warmup: int = 10,
        train_interval: int = 1,
        delta_clip: float = math.inf,
        processor: Any = None,
        seed: int | None = None,
    ) -> None:
        networks.check_output(model, nb_actions, "model")
        self.model = model
        self.nb_steps_warmup = checks.whole("nb_steps_warmup", nb_steps_warmup, low=0)
        self.train_interval = checks.whole("train_interval", train_interval)
        self.delta_clip = checks.positive("delta_clip", delta_clip)
        super().__init__(nb_actions, gamma, policy, test_policy, processor, seed)

    compute_batch_q_values = DQNAgent.compute_batch_q_values
    compute_q_values = DQNAgent.compute_q_values

    def networks(self) -> dict[str, Any]:
        return {"": self.model}

    def _default_policy(self) -> Any:
        return EpsGreedyQPolicy()

    def _build(self, states: Any) -> list[Any]:
        self.optimizers[0].build(self.model.trainable_weights)
        return []

    def _remember(self, transitions: Transitions, live: int) -> None:
        self.progress.rollout = [*self.progress.rollout[-1:], transitions]

    def _learn(self, states: Any) -> Result | None:
        progress = self.progress
        if progress.learned == progress.seen or not progress.rollout:
            return None
        before, now = progress.rollout[0], progress.rollout[-1]
        # A step is ready once the action after it has been taken, or its episode is over.
        followed = (now.age > 0) & (len(progress.rollout) == 2)
        ready = join([before.only(followed), now.only(now.ended)])
        next_action = np.concatenate([now.action[followed], np.full(np.count_nonzero(now.ended), _NONE)])
        steps = progress.learned + np.arange(len(next_action))
        due = (steps > self.nb_steps_warmup) & (steps % self.train_interval == 0)
        progress.learned = progress.seen
        if not due.any():
            return None
        ready = ready.only(due)
        discount = self.gamma * ~ready.terminated
        batch = Batch(ready.state, ready.action, ready.reward, discount, ready.next_state)
        batch = batch._replace(next_allowed=ready.next_allowed, extra=next_action[due])
        return self._run(states, Work(batch, len(discount), 2 * len(now.age)))

    def _update(self, batch: Batch, variant: Any) -> tuple[list[Any], Any]:
        next_q = self.model(batch.next_state, training=False)
        next_value = tf.where(
            batch.extra == _NONE, losses.greedy_value(next_q, batch.next_allowed), losses.pick(next_q, batch.extra)
        )
        target = batch.reward + batch.discount * next_value
        with tf.GradientTape() as tape:
            q = self.model(batch.state, training=True)
            prediction = losses.pick(q, batch.action)
            loss = tf.reduce_mean(losses.huber(target - prediction, self.delta_clip)) + networks.penalty(self.model)
        networks.descend(tape, loss, (self.optimizers[0], self.model.trainable_weights))
        return self._report(loss, target, prediction, tf.reduce_mean(tf.reduce_max(q, axis=-1))), None
