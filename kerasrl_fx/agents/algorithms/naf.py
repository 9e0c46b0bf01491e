"""Q-learning of continuous actions with normalized advantage functions (Gu et al., 2016)."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops
from rl.core import Processor
from rl.memory import Memory
from rl.policy import Policy
from rl.random import RandomProcess

from kerasrl_fx import checks
from kerasrl_fx.agents import networks, optimizers
from kerasrl_fx.agents.learning import losses
from kerasrl_fx.agents.learning.continuous import ContinuousAgent, ContinuousLearner
from kerasrl_fx.agents.replay.experience import Batch
from kerasrl_fx.agents.runtime.program import Update
from kerasrl_fx.compat.gyms.observations import Inputs
from kerasrl_fx.compat.keras_rl import ORIGINALS
from kerasrl_fx.storage import Stored, storable


class NAFLayer(keras.Layer):
    """The advantage -(a - mu)' P (a - mu) / 2, from the inputs [L, mu, a].

    In mode "full", P is the square of a lower triangle that L gives row by row, with logarithms on its diagonal.
    In mode "diag", L is the diagonal of P itself.
    """

    def __init__(self, nb_actions: int, mode: str = "full", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.nb_actions = checks.whole("nb_actions", nb_actions)
        self.mode = checks.one_of("covariance mode", mode, ("full", "diag"))
        self.nb_entries = math.comb(self.nb_actions + 1, 2) if mode == "full" else self.nb_actions
        self.input_spec = [keras.InputSpec(shape=(None, size)) for size in (self.nb_entries, *[self.nb_actions] * 2)]

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        entries, mu, action = inputs
        if self.mode == "diag":
            return -0.5 * ops.sum(entries * ops.square(action - mu), axis=1, keepdims=True)
        rows, columns = np.tril_indices(self.nb_actions)
        diagonal = rows == columns
        entries = ops.where(diagonal, ops.exp(ops.where(diagonal, entries, 0.0)), entries)
        in_column = ops.one_hot(columns, self.nb_actions, dtype=self.compute_dtype)
        product = ops.matmul(entries * ops.take(action - mu, rows, axis=1), in_column)
        return -0.5 * ops.sum(ops.square(product), axis=1, keepdims=True)

    def get_config(self) -> Stored:
        return {**super().get_config(), "nb_actions": self.nb_actions, "mode": self.mode}


class NAFLearner(ContinuousLearner):
    agent: "NAFAgent"

    def networks(self) -> dict[str, keras.Model]:
        return {"": self.agent.combined_model}

    @property
    def acting_network(self) -> keras.Model:
        return self.agent.mu_model

    def warmups(self) -> tuple[int, ...]:
        return (self.agent.nb_steps_warmup,)

    def followers(self) -> list[tuple[keras.Model, keras.Model]]:
        return [(self.agent.target_V_model, self.agent.V_model)]

    def build(self, states: Inputs | None) -> dict[str, keras.Model]:
        self.agent.target_V_model = networks.clone(self.agent.V_model, self.agent.custom_model_objects)
        return {"target_V_model": self.agent.target_V_model}

    def next_value(self, batch: Batch) -> tf.Tensor:
        """V is the worth of mu, so where mu may not be done, the advantage of what would be done counts too."""
        agent, state = self.agent, batch.next_state
        action = losses.within(losses.within(self.predict(state), agent.action_bounds), batch.next_allowed)
        value = tf.reshape(networks.call(agent.target_V_model, state), [-1])
        return value + networks.action_value(agent.advantage_model, 0, state, action)

    def update(self, batch: Batch, variant: Hashable) -> Update:
        agent, target = self.agent, batch.reward + batch.discount * self.next_value(batch)
        with tf.GradientTape() as tape:
            q = networks.action_value(agent.combined_model, 0, batch.state, batch.action, training=True)
            loss = losses.mean(losses.huber(target - q, agent.delta_clip), batch.weight)
            loss += networks.penalty(agent.combined_model)
        optimizers.descend(tape, loss, *self.groups())
        self.soften_targets()
        return self.report(loss, target, q, tf.reduce_mean(q)), target - q


@storable("naf-agent")
class NAFAgent(ContinuousAgent, ORIGINALS["NAFAgent"]):  # type: ignore[misc, valid-type]
    """keras-rl's `NAFAgent`: Q is `V_model` plus a `NAFLayer` of `L_model` and `mu_model`, and so peaks at mu.

    `L_model` takes [action, state] as in keras-rl, or the state alone as in the paper. `policy` may be a limit.
    """

    learner_class = NAFLearner
    target_V_model: keras.Model

    def __init__(
        self,
        V_model: keras.Model,
        L_model: keras.Model,
        mu_model: keras.Model,
        random_process: RandomProcess | None = None,
        covariance_mode: str = "full",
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
        policy: Policy | None = None,
        test_policy: Policy | None = None,
        seed: int | None = None,
    ) -> None:
        self.V_model, self.L_model, self.mu_model = V_model, L_model, mu_model
        self.random_process, self.covariance_mode = random_process, covariance_mode
        self.nb_steps_warmup = checks.whole("nb_steps_warmup", nb_steps_warmup, low=0)
        self._combine(NAFLayer(checks.whole("nb_actions", nb_actions), covariance_mode, name="advantage"))
        super().__init__(
            nb_actions=nb_actions, gamma=gamma, policy=policy, test_policy=test_policy, processor=processor, seed=seed,
            memory=memory, batch_size=batch_size, train_interval=train_interval, memory_interval=memory_interval,
            target_model_update=target_model_update, delta_range=delta_range, delta_clip=delta_clip,
            custom_model_objects=custom_model_objects,
        )  # fmt: skip

    def _combine(self, layer: NAFLayer) -> None:
        """In keras-rl's layout, so that its weight files load."""
        parts = {"V_model": self.V_model, "L_model": self.L_model, "mu_model": self.mu_model}
        for (role, model), size in zip(parts.items(), (1, layer.nb_entries, layer.nb_actions), strict=True):
            if not networks.has_inputs(model):
                raise ValueError(f"The {role} must be a Sequential or functional model that starts with an Input.")
            networks.check_output(model, size, role)
        action = keras.Input((layer.nb_actions,), name="naf_action")
        state = [keras.Input(each.shape[1:], name=each.name) for each in self.V_model.inputs]

        def answer(model: keras.Model) -> keras.KerasTensor:
            inputs = state if len(model.inputs) == len(state) else [action, *state]
            return model(keras.tree.pack_sequence_as(networks.inputs_of(model), inputs))

        value, entries, mu = map(answer, parts.values())
        if layer.mode == "diag":  # a negative entry would make mu the worst action
            entries = keras.layers.Lambda(ops.abs, name="magnitude")(entries)
        advantage = layer([entries, mu, action])
        self.advantage_model = keras.Model([action, *state], advantage)
        self.combined_model = keras.Model([action, *state], keras.layers.Add(name="q")([advantage, value]))
