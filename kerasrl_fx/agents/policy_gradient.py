"""Stochastic policy gradients. The agents differ only in what they weigh an action's log-probability by."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from rl.policy import SoftmaxPolicy

from kerasrl_fx import checks
from kerasrl_fx.agents import losses, networks, returns
from kerasrl_fx.agents.base import Agent
from kerasrl_fx.agents.experience import Batch, Transitions
from kerasrl_fx.agents.player import Player
from kerasrl_fx.agents.program import Result, Work
from kerasrl_fx.policies.decider import chooser
from kerasrl_fx.storage import storable


class _Spread(keras.Model):
    """The learned log standard deviation of continuous actions."""

    inputs = ()

    def __init__(self, size: int, std: float) -> None:
        super().__init__()
        self.log_std = self.add_weight((size,), keras.initializers.Constant(float(np.log(std))))
        self.built = True


class PolicyGradientAgent(Agent):
    """`actor` gives a logit (or a softmax probability) for each action or, if `continuous`, their mean.

    Training samples from that distribution, among the allowed actions; tests take its mode.
    `policy` may be a limit with `inner_policy=None`.
    """

    loss_names = ("loss", "actor_loss", "critic_loss", "entropy")

    def __init__(
        self,
        nb_actions: int,
        actor: Any,
        critic: Any = None,
        *,
        continuous: bool = False,
        gamma: float = 0.99,
        entropy_weight: float = 0.0,
        initial_std: float = 1.0,
        window_length: int = 1,
        policy: Any = None,
        test_policy: Any = None,
        processor: Any = None,
        seed: int | None = None,
    ) -> None:
        networks.check_output(actor, nb_actions, "actor")
        self.actor, self.critic, self.continuous = actor, critic, continuous
        self.entropy_weight = checks.number("entropy_weight", entropy_weight, 0)
        self.initial_std = checks.positive("initial_std", initial_std)
        self.window_length = checks.whole("window_length", window_length)
        self.spread = _Spread(nb_actions, initial_std) if continuous else None
        super().__init__(nb_actions, gamma, policy, test_policy, processor, seed)

    def _due(self, ticks: list[Transitions]) -> tuple[Batch | None, list[Transitions]]:
        """A batch, if one is ready, and the ticks to keep."""
        raise NotImplementedError

    def _estimate(self, batch: Batch) -> tuple[Any, Any, Any]:
        """The weight of each action, and the critic's target and prediction."""
        raise NotImplementedError

    def networks(self) -> dict[str, Any]:
        parts = {"_actor": self.actor, "_critic": self.critic, "_spread": self.spread}
        return {suffix: model for suffix, model in parts.items() if model is not None}

    def _default_policy(self) -> Any:
        return None if self.continuous else SoftmaxPolicy()

    def _new_decider(self, size: int) -> Any:
        choosing = chooser(self.policy)
        if choosing is not None and (self.continuous or type(choosing) is not SoftmaxPolicy):
            raise ValueError(
                f"{type(self).__name__} must sample from its own actor, and {type(choosing).__name__} would bias "
                "its gradient. Pass no policy, or a limit with inner_policy=None."
            )
        return super()._new_decider(size)

    def _weight_groups(self) -> list[tuple[Any, list[Any]]]:
        """Each optimizer with its weights. A single one takes them all, and of two, the actor's takes any shared."""
        weights = networks.trainable(*self.networks().values())
        if len(self.optimizers) == 1 or self.critic is None:
            return [(self.optimizers[0], weights)]
        own = networks.trainable(self.actor, *([self.spread] if self.spread is not None else []))
        rest = [weight for weight in weights if all(weight is not each for each in own)]
        return [(self.optimizers[0], own), (self.optimizers[1], rest)]

    def _build(self, states: Any) -> list[Any]:
        self._gives_probabilities = not self.continuous and networks.gives_probabilities(self.actor, states)
        if self.critic is not None and states is not None and not self.critic.built:
            self.critic(states)
        for optimizer, weights in self._weight_groups():
            optimizer.build(weights)
        return []

    def _act(self, states: Any, training: bool = False) -> Any:
        outputs = self.actor(states, training=training)
        return tf.math.log(outputs + 1e-12) if self._gives_probabilities else outputs

    def _predict(self, states: Any) -> Any:
        outputs = self._act(states)
        return (
            outputs if self.spread is None else tf.stack([outputs, tf.ones_like(outputs) * tf.exp(self.spread.log_std)])
        )

    def _choose(self, player: Player, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self.continuous:
            return super()._choose(player, outputs)
        centre, std = outputs
        # The gradient needs the action as drawn; bounds and limits count as part of the environment.
        drawn = (centre + std * self.rng.standard_normal(centre.shape)).astype(np.float32) if self.training else centre
        return drawn, player.decider.constrain(drawn, player.allowed, self.action_bounds)

    def _remember(self, transitions: Transitions, live: int) -> None:
        self.progress.rollout.append(transitions)

    def _learn(self, states: Any) -> Result | None:
        progress = self.progress
        if progress.learned == progress.seen or not progress.rollout:
            return None
        progress.learned = progress.seen
        batch, progress.rollout = self._due(progress.rollout)
        return None if batch is None else self._run(states, Work(batch, 1))

    def _value(self, states: Any, training: bool = False) -> Any:
        return tf.reshape(self.critic(states, training=training), [-1])

    def _update(self, batch: Batch, variant: Any) -> tuple[list[Any], Any]:
        with tf.GradientTape() as tape:
            score, target, prediction = self._estimate(batch)
            error = tf.stop_gradient(target) - prediction
            critic_loss = losses.mean(0.5 * tf.square(error), batch.weight)
            if self.critic is not None:
                critic_loss += networks.penalty(self.critic)
            outputs = self._act(batch.state, training=True)
            if self.spread is None:
                log_p, entropy = losses.categorical(outputs, batch.allowed, batch.action)
            else:
                log_p, entropy = losses.gaussian(outputs, self.spread.log_std, batch.action)
            entropy = losses.mean(entropy, batch.weight)
            actor_loss = -losses.mean(log_p * tf.stop_gradient(score), batch.weight) - self.entropy_weight * entropy
            actor_loss += networks.penalty(self.actor)
            loss = actor_loss + critic_loss
        networks.descend(tape, loss, *self._weight_groups())
        return self._report(loss, target, prediction, actor_loss, critic_loss, entropy), error


@storable
class ReinforceAgent(PolicyGradientAgent):
    """REINFORCE (Williams, 1992): the weight is the episode's return, less `critic` if given as a baseline."""

    def _due(self, ticks: list[Transitions]) -> tuple[Batch | None, list[Transitions]]:
        last = ticks[-1]
        if not last.ended.any():
            return None, ticks
        longest = int(np.where(last.ended, 0, last.age + 1).max())
        return returns.episode_batch(ticks, self.gamma), ticks[max(0, len(ticks) - longest) :]

    def _estimate(self, batch: Batch) -> tuple[Any, Any, Any]:
        if self.critic is None:
            return batch.reward, batch.reward, batch.reward
        baseline = self._value(batch.state, training=True)
        return batch.reward - baseline, batch.reward, baseline


@storable
class A2CAgent(PolicyGradientAgent):
    """Advantage actor-critic: the weight is the `n_steps` return less the critic's value of the state."""

    def __init__(self, nb_actions: int, actor: Any, critic: Any, *, n_steps: int = 5, **kwargs: Any) -> None:
        self.n_steps = checks.whole("n_steps", n_steps)
        networks.check_output(critic, self._critic_outputs(nb_actions), "critic")
        super().__init__(nb_actions, actor, critic, **kwargs)

    def _critic_outputs(self, nb_actions: int) -> int:
        return 1

    def _due(self, ticks: list[Transitions]) -> tuple[Batch | None, list[Transitions]]:
        return (None, ticks) if len(ticks) < self.n_steps else (returns.n_step_batch(ticks, self.gamma), [])

    def _estimate(self, batch: Batch) -> tuple[Any, Any, Any]:
        target = batch.reward + batch.discount * self._value(batch.next_state)
        value = self._value(batch.state, training=True)
        return target - value, target, value


@storable
class QACAgent(A2CAgent):
    """Q actor-critic: the weight is the critic's Q of the action taken.

    The critic has an output for each discrete action, or takes a continuous one as `critic_action_input`.
    """

    def __init__(
        self,
        nb_actions: int,
        actor: Any,
        critic: Any,
        critic_action_input: Any = None,
        *,
        n_steps: int = 1,
        **kwargs: Any,
    ) -> None:
        continuous = kwargs.pop("continuous", critic_action_input is not None)
        self.critic_action_input = networks.action_input_index(critic, critic_action_input) if continuous else None
        super().__init__(nb_actions, actor, critic, n_steps=n_steps, continuous=continuous, **kwargs)

    def _critic_outputs(self, nb_actions: int) -> int:
        return nb_actions if self.critic_action_input is None else 1

    def _due(self, ticks: list[Transitions]) -> tuple[Batch | None, list[Transitions]]:
        batch, ticks = super()._due(ticks)
        if batch is not None and self.continuous:
            batch = batch._replace(extra=self.rng.standard_normal(batch.action.shape))
        return batch, ticks

    def _estimate(self, batch: Batch) -> tuple[Any, Any, Any]:
        following = self._act(batch.next_state)
        if self.spread is None or self.critic_action_input is None:
            chances = tf.nn.softmax(losses.masked(following, batch.next_allowed))
            next_value = tf.reduce_sum(chances * self.critic(batch.next_state, training=False), axis=-1)
            q = losses.pick(self.critic(batch.state, training=True), batch.action)
        else:
            next_action = following + tf.exp(self.spread.log_std) * batch.extra
            next_value = networks.action_value(self.critic, self.critic_action_input, batch.next_state, next_action)
            q = networks.action_value(self.critic, self.critic_action_input, batch.state, batch.action, training=True)
        return q, batch.reward + batch.discount * next_value, q
