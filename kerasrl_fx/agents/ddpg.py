"""Deterministic policy gradients: DDPG (Lillicrap et al., 2016) and TD3 (Fujimoto et al., 2018)."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from kerasrl_fx import checks
from kerasrl_fx.agents import losses, networks, noise
from kerasrl_fx.agents.experience import Batch
from kerasrl_fx.agents.off_policy import OffPolicyAgent
from kerasrl_fx.agents.player import Player
from kerasrl_fx.compat import observations
from kerasrl_fx.compat.keras_rl import ORIGINALS, seeded_weights
from kerasrl_fx.storage import storable


@storable
class DDPGAgent(OffPolicyAgent, ORIGINALS["DDPGAgent"]):  # type: ignore[misc, valid-type]
    """keras-rl's `DDPGAgent`, which here also takes a limit as `policy=`.

    Actions, noise included, stay within the environment's bounds. The critic learns from executed
    actions, and the target action is limited as the real one would be.
    """

    continuous = True
    _per_state = "select_action"
    policy_delay = 1
    target_noise = 0.0
    target_noise_clip = 0.0

    def __init__(
        self,
        nb_actions: int,
        actor: Any,
        critic: Any,
        critic_action_input: Any,
        memory: Any,
        gamma: float = 0.99,
        batch_size: int = 32,
        nb_steps_warmup_critic: int = 1000,
        nb_steps_warmup_actor: int = 1000,
        train_interval: int = 1,
        memory_interval: int = 1,
        delta_range: Any = None,
        delta_clip: float = math.inf,
        random_process: Any = None,
        custom_model_objects: dict[str, Any] | None = None,
        target_model_update: float = 0.001,
        processor: Any = None,
        policy: Any = None,
        test_policy: Any = None,
        seed: int | None = None,
    ) -> None:
        networks.check_output(actor, nb_actions, "actor")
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

    def networks(self) -> dict[str, Any]:
        return {"_actor": self.actor, **dict(zip(("_critic", "_twin_critic"), self.critics, strict=False))}

    def arguments(self) -> dict[str, Any]:
        return {**super().arguments(), "critic_action_input": self.critic_action_input_idx}

    def select_action(self, state: Any) -> np.ndarray:
        """The actor's answer to one window of observations, with noise while training, and before limits."""
        action = np.asarray(self._predict(self.process_state_batch(observations.windows([state]))))[0]
        return action + self.random_process.sample() if self.training and self.random_process is not None else action

    def _warmups(self) -> tuple[int, ...]:
        return self.nb_steps_warmup_critic, self.nb_steps_warmup_actor

    def _followers(self) -> list[tuple[Any, Any]]:
        return [(self.target_actor, self.actor), *zip(self.target_critics, self.critics, strict=True)]

    def _build(self, states: Any) -> list[Any]:
        targets = [networks.clone(each, self.custom_model_objects) for each in self.networks().values()]
        self.target_actor, *self.target_critics = targets
        self.target_critic = self.target_critics[0]
        if states is not None:
            for critic in (*self.critics, *self.target_critics):
                self._q(critic, states, self.target_actor(states))
        self.optimizers[0].build(networks.trainable(self.actor))
        self.optimizers[1].build(networks.trainable(*self.critics))
        return targets

    def _optimizers_from(self, optimizer: Any) -> list[Any]:
        return networks.optimizer_pair(optimizer)

    def _choose(self, player: Player, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.training and self.random_process is not None:
            state = player.notes.setdefault("noise", np.zeros(outputs.shape, np.float32))
            if not player.age.all():
                noise.restart(self.random_process, state, player.starting, self.rng)
            if not self._asks_subclass:
                outputs = outputs + noise.sample(self.random_process, state, self.rng)
        return outputs, player.decider.constrain(outputs, player.allowed, self.action_bounds)

    def _prepare(self, batch: Batch, ids: np.ndarray) -> Batch:
        if not self.target_noise:
            return batch
        smoothing = self.rng.normal(0, self.target_noise, batch.action.shape)
        return batch._replace(extra=smoothing.clip(-self.target_noise_clip, self.target_noise_clip))

    def _q(self, critic: Any, state: Any, action: Any, training: bool = False) -> Any:
        return networks.action_value(critic, self.critic_action_input_idx, state, action, training)

    def _update(self, batch: Batch, variant: Any) -> tuple[list[Any], Any]:
        train_critic, train_actor = variant
        next_action = self.target_actor(batch.next_state, training=False)
        if batch.extra is not None:
            next_action += batch.extra
        next_action = losses.within(losses.within(next_action, self.action_bounds), batch.next_allowed)
        next_value = tf.reduce_min(
            [self._q(each, batch.next_state, next_action) for each in self.target_critics], axis=0
        )
        target = batch.reward + batch.discount * next_value

        with tf.GradientTape() as tape:
            values = [self._q(critic, batch.state, batch.action, training=train_critic) for critic in self.critics]
            loss = sum(losses.mean(losses.huber(target - q, self.delta_clip), batch.weight) for q in values)
            loss += networks.penalty(*self.critics)
        if train_critic:
            networks.descend(tape, loss, (self.optimizers[1], networks.trainable(*self.critics)))

        def improve_actor() -> None:
            if train_actor:
                self._improve_actor(batch)
            self._soften_targets()

        if self.policy_delay == 1:
            improve_actor()
        else:
            tf.cond(self.optimizers[1].iterations % self.policy_delay == 0, improve_actor, lambda: None)
        return self._report(loss, target, values[0], tf.reduce_mean(values[0])), target - values[0]

    def _improve_actor(self, batch: Batch) -> None:
        with tf.GradientTape() as tape:
            wanted = self.actor(batch.state, training=True)
            bounded = losses.within(wanted, self.action_bounds)
            # The critic knows only allowed actions: ask it there, and pass its slope straight through.
            action = wanted + tf.stop_gradient(losses.within(bounded, batch.allowed) - wanted)
            loss = -losses.mean(self._q(self.critic, batch.state, action), losses.can_move(batch.allowed))
            loss += tf.reduce_mean(tf.square(wanted - bounded)) + networks.penalty(self.actor)
        networks.descend(tape, loss, (self.optimizers[0], networks.trainable(self.actor)))


@storable
class TD3Agent(DDPGAgent):
    """DDPG with a twin of the critic, noise on the target action and a slower actor.

    `target_noise` and its clip are in the action's own units. Other arguments are `DDPGAgent`'s.
    """

    def __init__(
        self,
        *args: Any,
        policy_delay: int = 2,
        target_noise: float = 0.2,
        target_noise_clip: float = 0.5,
        target_model_update: float = 0.005,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, target_model_update=target_model_update, **kwargs)  # type: ignore[misc]
        self.policy_delay = checks.whole("policy_delay", policy_delay)
        self.target_noise = checks.number("target_noise", target_noise, 0)
        self.target_noise_clip = checks.number("target_noise_clip", target_noise_clip, 0)
        with seeded_weights(self.rng.randint(2**31 - 1)):
            self.critics.append(networks.clone(self.critic, self.custom_model_objects))
