"""Bootstrapped DQN with randomised priors (Osband et al., 2016 and 2018)."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from rl.policy import GreedyQPolicy

from kerasrl_fx import checks
from kerasrl_fx.agents import losses, networks
from kerasrl_fx.agents.dqn import DQNAgent
from kerasrl_fx.agents.experience import Batch
from kerasrl_fx.agents.player import Player
from kerasrl_fx.compat.keras_rl import seeded_weights
from kerasrl_fx.storage import storable

# Which members learn from a transition is looked up by its id, so that it never changes.
_COINS = np.random.RandomState(0).random(100_003)


@storable
class BootstrappedDQNAgent(DQNAgent):
    """An ensemble of copies of `model`, each added to a random network that never learns.

    Training follows one member an episode (Thompson sampling), and each member learns from a share
    `keep_probability` of the transitions. Tests follow the mean. Other arguments are `DQNAgent`'s.
    """

    def __init__(
        self, model: Any, *, nb_members: int = 5, prior_scale: float = 3.0, keep_probability: float = 0.8, **kwargs: Any
    ) -> None:
        super().__init__(model, **kwargs)
        if not hasattr(model, "inputs"):
            raise ValueError("An ensemble needs a Sequential or functional model that starts with an Input.")
        self.nb_members = checks.whole("nb_members", nb_members, low=2)
        self.prior_scale = checks.number("prior_scale", prior_scale, 0)
        self.keep_probability = checks.number("keep_probability", keep_probability, 0.01, 1)
        inputs = networks.inputs_of(networks.clone(self.model, self.custom_model_objects))
        with seeded_weights(self.rng.randint(2**31 - 1)):
            members = [
                self._copy(f"member_{i}")(inputs) + prior_scale * self._copy(f"prior_{i}", False)(inputs)
                for i in range(nb_members)
            ]
        self.model = keras.Model(inputs, keras.ops.stack(members, axis=1))

    def _copy(self, name: str, trainable: bool = True) -> Any:
        network = networks.clone(self.model, self.custom_model_objects)
        network.name, network.trainable = name, trainable
        return network

    def compute_member_q_values(self, state: Any) -> np.ndarray:
        """(members, actions) Q-values for one window of observations."""
        return super().compute_batch_q_values([state])[0]

    def compute_batch_q_values(self, state_batch: Any) -> np.ndarray:
        return super().compute_batch_q_values(state_batch).mean(axis=1)

    def q_uncertainty(self, state: Any) -> np.ndarray:
        """For each action, the standard deviation of Q over the members."""
        return self.compute_member_q_values(state).std(axis=0, ddof=1)

    def _default_policy(self) -> Any:
        return GreedyQPolicy()

    def _choose(self, player: Player, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self.training:
            return super()._choose(player, outputs.mean(axis=1))
        members, starting = player.notes.setdefault("member", np.zeros(player.size, np.int64)), player.starting
        members[starting] = self.rng.randint(self.nb_members, size=np.count_nonzero(starting))
        return super()._choose(player, outputs[np.arange(player.size), members])

    def _prepare(self, batch: Batch, ids: np.ndarray) -> Batch:
        if batch.action is None:
            raise ValueError("BootstrappedDQNAgent needs a memory of the actions that were taken.")
        coins = _COINS[(ids[:, None] * self.nb_members + np.arange(self.nb_members)) % len(_COINS)]
        return batch._replace(extra=coins < self.keep_probability)

    def _before_updates(self, batches: Batch) -> Batch:
        return batches

    def _update(self, batch: Batch, variant: Any) -> tuple[list[Any], Any]:
        next_allowed = None if batch.next_allowed is None else batch.next_allowed[:, None]
        target = batch.reward[:, None] + batch.discount[:, None] * self._next_value(batch.next_state, next_allowed)
        weight = batch.extra if batch.weight is None else batch.extra * batch.weight[:, None]
        with tf.GradientTape() as tape:
            q = self.model(batch.state, training=True)
            prediction = losses.pick(q, batch.action[:, None])
            loss = losses.mean(losses.huber(target - prediction, self.delta_clip), weight)
            loss += networks.penalty(self.model)
        networks.descend(tape, loss, (self.optimizers[0], self.model.trainable_weights))
        self._soften_targets()
        errors = tf.reduce_mean(tf.abs(target - prediction), axis=1)
        return self._report(loss, target, prediction, tf.reduce_mean(tf.reduce_max(q, axis=-1))), errors
