"""Deep deterministic policy gradients (Lillicrap et al., 2016)."""

import math
from collections.abc import Hashable
from typing import cast

import keras
import tensorflow as tf
from rl.core import Processor
from rl.memory import Memory
from rl.policy import Policy
from rl.random import RandomProcess

from kerasrl_fx import checks
from kerasrl_fx.agents import networks, optimizers
from kerasrl_fx.agents.learning import losses
from kerasrl_fx.agents.learning.continuous import ContinuousAgent, ContinuousLearner
from kerasrl_fx.agents.optimizers import Group
from kerasrl_fx.agents.replay.experience import Batch
from kerasrl_fx.agents.runtime.program import Update
from kerasrl_fx.compat.gyms.observations import Inputs
from kerasrl_fx.compat.keras_rl import ORIGINALS, seeded_weights
from kerasrl_fx.storage import Stored, storable


class DDPGLearner(ContinuousLearner):
    agent: "DDPGAgent"
    nb_optimizers = (2,)

    def networks(self) -> dict[str, keras.Model]:
        return {"_actor": self.agent.actor, **dict(zip(("_critic", "_twin_critic"), self.agent.critics, strict=False))}

    def groups(self) -> list[Group]:
        weights = networks.trainable(self.agent.actor), networks.trainable(*self.agent.critics)
        return [Group(*pair) for pair in zip(self.optimizers, weights, strict=True)]

    def warmups(self) -> tuple[int, ...]:
        return self.agent.nb_steps_warmup_critic, self.agent.nb_steps_warmup_actor

    def followers(self) -> list[tuple[keras.Model, keras.Model]]:
        agent = self.agent
        return [(agent.target_actor, agent.actor), *zip(agent.target_critics, agent.critics, strict=True)]

    def hard_update(self) -> None:
        self.agent.update_target_models_hard()

    def build(self, states: Inputs | None) -> dict[str, keras.Model]:
        self.agent.target_actor = target = networks.clone(self.agent.actor, self.agent.custom_model_objects)
        if states is not None:
            target(states)
        return {"target_actor": target, **self.build_target_critics(states)}

    def build_target_critics(self, states: Inputs | None) -> dict[str, keras.Model]:
        agent = self.agent
        agent.target_critics = [networks.clone(each, agent.custom_model_objects) for each in agent.critics]
        agent.target_critic = agent.target_critics[0]
        if states is not None:
            self.lowest_q(agent.critics + agent.target_critics, states, agent.actor(states)[:, : agent.nb_actions])
        return dict(zip(("target_critic", "target_twin_critic"), agent.target_critics, strict=False))

    def _q(self, critic: keras.Model, state: Inputs, action: tf.Tensor, training: bool = False) -> tf.Tensor:
        return networks.action_value(critic, self.agent.critic_action_input_idx, state, action, training)

    def lowest_q(self, critics: list[keras.Model], state: Inputs, action: tf.Tensor) -> tf.Tensor:
        return tf.reduce_min([self._q(each, state, action) for each in critics], axis=0)

    def as_executed(self, wanted: tf.Tensor, allowed: tf.Tensor | None) -> tf.Tensor:
        """The critic knows only allowed actions: ask it there, and pass its slope straight through."""
        executed = losses.within(losses.within(wanted, self.agent.action_bounds), allowed)
        return wanted + tf.stop_gradient(executed - wanted)

    def next_value(self, batch: Batch) -> tf.Tensor:
        agent = self.agent
        next_action = networks.call(agent.target_actor, batch.next_state)
        if batch.extra is not None:
            next_action += batch.extra
        next_action = losses.within(losses.within(next_action, agent.action_bounds), batch.next_allowed)
        return self.lowest_q(agent.target_critics, batch.next_state, next_action)

    def update(self, batch: Batch, variant: Hashable) -> Update:
        agent, (train_critic, train_actor) = self.agent, cast(tuple[bool, bool], variant)
        target = batch.reward + batch.discount * self.next_value(batch)
        with tf.GradientTape() as tape:
            values = [self._q(critic, batch.state, batch.action, training=train_critic) for critic in agent.critics]
            loss = sum(losses.mean(losses.huber(target - q, agent.delta_clip), batch.weight) for q in values)
            loss += networks.penalty(*agent.critics)
        if train_critic:
            optimizers.descend(tape, loss, self.groups()[1])
        self.follow_critic(batch, train_actor)
        return self.report(loss, target, values[0], tf.reduce_mean(values[0])), target - values[0]

    def follow_critic(self, batch: Batch, train_actor: bool) -> None:
        """Improve the actor, and move the targets."""
        agent = self.agent
        if train_actor:
            with tf.GradientTape() as tape:
                wanted = networks.call(agent.actor, batch.state, training=True)
                bounded = losses.within(wanted, agent.action_bounds)
                action = self.as_executed(wanted, batch.allowed)
                loss = -losses.mean(self._q(agent.critic, batch.state, action), losses.can_move(batch.allowed))
                loss += tf.reduce_mean(tf.square(wanted - bounded)) + networks.penalty(agent.actor)
            optimizers.descend(tape, loss, self.groups()[0])
        self.soften_targets()


@storable("ddpg-agent")
class DDPGAgent(ContinuousAgent, ORIGINALS["DDPGAgent"]):  # type: ignore[misc, valid-type]
    """keras-rl's `DDPGAgent`, which here also takes a limit as `policy=`.

    Actions, noise included, stay within the environment's bounds. The critic learns from executed
    actions, and the target action is limited as the real one would be.
    """

    learner_class = DDPGLearner
    target_actor: keras.Model
    target_critic: keras.Model
    target_critics: list[keras.Model]

    def __init__(
        self,
        nb_actions: int,
        actor: keras.Model,
        critic: keras.Model,
        critic_action_input: keras.KerasTensor | int,
        memory: Memory,
        gamma: float = 0.99,
        batch_size: int = 32,
        nb_steps_warmup_critic: int = 1000,
        nb_steps_warmup_actor: int = 1000,
        train_interval: int = 1,
        memory_interval: int = 1,
        delta_range: tuple[float, float] | None = None,
        delta_clip: float = math.inf,
        random_process: RandomProcess | None = None,
        custom_model_objects: dict[str, object] | None = None,
        target_model_update: float = 0.001,
        processor: Processor | None = None,
        policy: Policy | None = None,
        test_policy: Policy | None = None,
        seed: int | None = None,
    ) -> None:
        networks.check_output(actor, self.outputs_per_action * checks.whole("nb_actions", nb_actions), "actor")
        networks.check_output(critic, 1, "critic")
        self.actor, self.critic, self.critics = actor, critic, [critic]
        self.critic_action_input = critic_action_input
        self.critic_action_input_idx = networks.action_input_index(critic, critic_action_input)
        self.nb_steps_warmup_critic = checks.whole("nb_steps_warmup_critic", nb_steps_warmup_critic, low=0)
        self.nb_steps_warmup_actor = checks.whole("nb_steps_warmup_actor", nb_steps_warmup_actor, low=0)
        self.random_process = random_process
        super().__init__(
            nb_actions=nb_actions, gamma=gamma, policy=policy, test_policy=test_policy, processor=processor, seed=seed,
            memory=memory, batch_size=batch_size, train_interval=train_interval, memory_interval=memory_interval,
            target_model_update=target_model_update, delta_range=delta_range, delta_clip=delta_clip,
            custom_model_objects=custom_model_objects,
        )  # fmt: skip

    def add_twin_critic(self) -> None:
        with seeded_weights(self.rng.randint(2**31 - 1)):
            self.critics.append(networks.clone(self.critic, self.custom_model_objects, salt="twin"))

    def arguments(self) -> Stored:
        return super().arguments() | {"critic_action_input": self.critic_action_input_idx}

    def update_target_models_hard(self) -> None:
        self.update_target_model_hard()
