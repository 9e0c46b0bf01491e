"""Bootstrapped DQN with randomised priors (Osband et al., 2016 and 2018)."""

from collections.abc import Hashable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from rl.policy import GreedyQPolicy, Policy

from kerasrl_fx import checks
from kerasrl_fx.agents import networks, optimizers
from kerasrl_fx.agents.algorithms.dqn import DQNAgent, DQNLearner
from kerasrl_fx.agents.learning import losses
from kerasrl_fx.agents.replay.experience import Batch
from kerasrl_fx.agents.runtime.actor import Actor
from kerasrl_fx.agents.runtime.program import Update
from kerasrl_fx.compat.keras_rl import seeded_weights
from kerasrl_fx.compat.machine import refuse_unless_fits
from kerasrl_fx.storage import storable

# Which members learn from a transition is looked up by its id, so that it never changes.
_COINS = np.random.RandomState(0).random(100_003)
_COMPILING_A_MEMBER = 10**7  # bytes, roughly


class BootstrappedLearner(DQNLearner):
    agent: "BootstrappedDQNAgent"

    def choose(self, actor: Actor, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.asks_user:
            return super().choose(actor, outputs)
        if not actor.training:
            return super().choose(actor, outputs.mean(axis=1))
        members, starting = actor.notes.setdefault("member", np.zeros(actor.size, np.int64)), actor.age == 0
        members[starting] = actor.rng.randint(self.agent.nb_members, size=np.count_nonzero(starting))
        return super().choose(actor, outputs[np.arange(actor.size), members])

    def amend(self, batch: Batch, ids: np.ndarray, rng: np.random.RandomState) -> Batch:
        if batch.action is None:
            raise ValueError("BootstrappedDQNAgent needs a memory of the actions that were taken.")
        nb_members = self.agent.nb_members
        coins = _COINS[(ids[:, None] * nb_members + np.arange(nb_members)) % len(_COINS)]
        return batch._replace(extra=coins < self.agent.keep_probability)

    def before_updates(self, batches: Batch) -> Batch:
        return batches

    def update(self, batch: Batch, variant: Hashable) -> Update:
        agent, next_allowed = self.agent, None if batch.next_allowed is None else batch.next_allowed[:, None]
        target = batch.reward[:, None] + batch.discount[:, None] * self.next_value(batch.next_state, next_allowed)
        weight = batch.extra if batch.weight is None else batch.extra * batch.weight[:, None]
        with tf.GradientTape() as tape:
            q = networks.call(agent.model, batch.state, training=True)
            prediction = losses.pick(q, batch.action[:, None])
            loss = losses.mean(losses.huber(target - prediction, agent.delta_clip), weight)
            loss += networks.penalty(agent.model)
        optimizers.descend(tape, loss, *self.groups())
        self.soften_targets()
        errors = tf.reduce_mean(tf.abs(target - prediction), axis=1)
        return self.report(loss, target, prediction, tf.reduce_mean(tf.reduce_max(q, axis=-1))), errors


@storable("bootstrapped-dqn-agent")
class BootstrappedDQNAgent(DQNAgent):
    """An ensemble of copies of `model`, each added to a random network that never learns.

    Training follows one member an episode (Thompson sampling), and each member learns from a share
    `keep_probability` of the transitions. Tests follow the mean. Other arguments are `DQNAgent`'s.
    """

    learner_class = BootstrappedLearner

    def __init__(
        self,
        model: keras.Model,
        *,
        nb_members: int = 5,
        prior_scale: float = 3.0,
        keep_probability: float = 0.8,
        **kwargs: Any,
    ) -> None:
        super().__init__(model, **kwargs)
        if not networks.has_inputs(model):
            raise ValueError("An ensemble needs a Sequential or functional model that starts with an Input.")
        self.nb_members = checks.whole("nb_members", nb_members, low=2)
        self.prior_scale = checks.number("prior_scale", prior_scale, 0)
        self.keep_probability = checks.number("keep_probability", keep_probability, 0.01, 1)
        each = 32 * model.count_params() + _COMPILING_A_MEMBER
        refuse_unless_fits(self.nb_members * each, f"nb_members={self.nb_members:,}")
        inputs = networks.inputs_of(networks.clone(self.model, self.custom_model_objects))
        with seeded_weights(self.rng.randint(2**31 - 1)):
            members = [
                self._copy(f"member_{i}")(inputs) + prior_scale * self._copy(f"prior_{i}", False)(inputs)
                for i in range(self.nb_members)
            ]
        self.model = keras.Model(inputs, keras.ops.stack(members, axis=1))

    def _copy(self, name: str, trainable: bool = True) -> keras.Model:
        network = networks.clone(self.model, self.custom_model_objects, salt=name)
        network.name, network.trainable = name, trainable
        return network

    def default_policy(self) -> Policy:
        return GreedyQPolicy()

    def compute_member_q_values(self, state: object) -> np.ndarray:
        """(members, actions) Q-values for one window of observations."""
        return np.asarray(super().compute_batch_q_values([state])[0])

    def compute_batch_q_values(self, state_batch: object) -> np.ndarray:
        return np.asarray(super().compute_batch_q_values(state_batch).mean(axis=1))

    def q_uncertainty(self, state: object) -> np.ndarray:
        """For each action, the standard deviation of Q over the members."""
        return np.asarray(self.compute_member_q_values(state).std(axis=0, ddof=1))
