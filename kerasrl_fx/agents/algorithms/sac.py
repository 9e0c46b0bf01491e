"""Soft actor-critic with a learned temperature (Haarnoja et al., 2018)."""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from kerasrl_fx import checks
from kerasrl_fx.agents import networks, optimizers
from kerasrl_fx.agents.algorithms.ddpg import DDPGAgent, DDPGLearner
from kerasrl_fx.agents.learning import losses
from kerasrl_fx.agents.optimizers import Group
from kerasrl_fx.agents.replay.experience import Batch
from kerasrl_fx.compat.gyms.observations import Inputs
from kerasrl_fx.storage import storable

_LOG_STD = (-20.0, 2.0)


class Temperature(keras.Model):
    """The learned price of entropy, in units of reward."""

    inputs = ()

    def __init__(self, start: float) -> None:
        super().__init__(dtype="float32")
        self.log = self.add_weight((), keras.initializers.Constant(math.log(start)), name="log_temperature")
        self.built = True


class SACLearner(DDPGLearner):
    agent: "SACAgent"

    def networks(self) -> dict[str, keras.Model]:
        return super().networks() | {"_temperature": self.agent.temperature_model}

    def groups(self) -> list[Group]:
        actor, critics = super().groups()
        return [Group(actor.optimizer, [*actor.weights, self.agent.temperature_model.log]), critics]

    def followers(self) -> list[tuple[keras.Model, keras.Model]]:
        return list(zip(self.agent.target_critics, self.agent.critics, strict=True))

    def build(self, states: Inputs | None) -> dict[str, keras.Model]:
        return self.build_target_critics(states)

    def span(self) -> tuple[np.ndarray, np.ndarray]:
        """The middle of the actions' range, and half its width."""
        agent = self.agent
        given = agent.action_bounds if agent.action_range is None else agent.action_range
        if given is None or not np.isfinite(given).all():
            raise ValueError("SACAgent knows of no finite bounds for its actions. Pass action_range=(low, high).")
        low, high = np.asarray(given, np.float32)
        return (high + low) / 2, (high - low) / 2

    def draw(self, states: Inputs, noise: tf.Tensor, training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        """The actions that standard normal `noise` leads to, and their log-density, as if they ran from -1 to 1."""
        mean, log_std = tf.split(networks.call(self.agent.actor, states, training), 2, axis=1)
        log_std = tf.clip_by_value(log_std, *_LOG_STD)
        raw, (middle, radius) = mean + tf.exp(log_std) * noise, self.span()
        log_slope = 2 * (math.log(2) - raw - tf.nn.softplus(-2 * raw))  # of tanh, in a form that cannot reach log 0
        log_density = -0.5 * (tf.square(noise) + math.log(2 * math.pi)) - log_std - log_slope
        return middle + radius * tf.tanh(raw), tf.reduce_sum(log_density, axis=1)

    def propose(self, outputs: np.ndarray, training: bool, rng: np.random.RandomState) -> np.ndarray:
        """As `draw`, from the actor's outputs. A test adds no noise."""
        size, (middle, radius) = self.agent.nb_actions, self.span()
        raw = outputs[:, :size]
        if training:
            raw = raw + np.exp(outputs[:, size:].clip(*_LOG_STD)) * rng.standard_normal(raw.shape).astype(np.float32)
        action: np.ndarray = middle + radius * np.tanh(raw)
        return action

    def amend(self, batch: Batch, ids: np.ndarray, rng: np.random.RandomState) -> Batch:
        """Noise for the action in each state, and for that in the next."""
        return batch._replace(extra=rng.standard_normal((len(batch.reward), 2, self.agent.nb_actions)))

    def next_value(self, batch: Batch) -> tf.Tensor:
        agent, (action, log_density) = self.agent, self.draw(batch.next_state, batch.extra[:, 1])
        action = losses.within(losses.within(action, agent.action_bounds), batch.next_allowed)
        free = 1.0 if batch.next_allowed is None else losses.can_move(batch.next_allowed)
        q = self.lowest_q(agent.target_critics, batch.next_state, action)
        return q - free * tf.exp(agent.temperature_model.log) * log_density

    def follow_critic(self, batch: Batch, train_actor: bool) -> None:
        agent, log_temperature = self.agent, self.agent.temperature_model.log
        if train_actor:
            temperature, free = tf.exp(log_temperature), losses.can_move(batch.allowed)
            with tf.GradientTape() as tape:
                wanted, log_density = self.draw(batch.state, batch.extra[:, 0], training=True)
                q = self.lowest_q(agent.critics, batch.state, self.as_executed(wanted, batch.allowed))
                surplus = tf.stop_gradient(-log_density - agent.target_entropy)
                loss = losses.mean(temperature * log_density - q + log_temperature * surplus, free)
                loss += networks.penalty(agent.actor)
            optimizers.descend(tape, loss, self.groups()[0])
        self.soften_targets()


@storable("sac-agent")
class SACAgent(DDPGAgent):
    """DDPG with a twin of the critic, and a random actor that is paid for its entropy.

    `actor` gives `nb_actions` means and then as many log standard deviations. A draw is squashed by tanh into
    `action_range=(low, high)`, by default the environment's bounds; a test squashes the mean. The temperature is
    learned so that the entropy, of actions scaled to run from -1 to 1, nears `target_entropy`: by default -1 for each.
    Other arguments are `DDPGAgent`'s.
    """

    learner_class = SACLearner
    outputs_per_action = 2

    def __init__(
        self,
        *args: Any,
        initial_temperature: float = 1.0,
        target_entropy: float | None = None,
        action_range: tuple[ArrayLike, ArrayLike] | None = None,
        target_model_update: float = 0.005,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, target_model_update=target_model_update, **kwargs)  # type: ignore[misc]
        self.initial_temperature = checks.positive("initial_temperature", initial_temperature)
        entropy = -self.nb_actions if target_entropy is None else target_entropy
        self.target_entropy = checks.number("target_entropy", entropy, -1e6, self.nb_actions * math.log(2))
        self.action_range = None if action_range is None else _checked_range(action_range, self.nb_actions)
        self.temperature_model = Temperature(initial_temperature)
        self.add_twin_critic()

    @property
    def temperature(self) -> float:
        return math.exp(self.temperature_model.log.numpy())


def _checked_range(given: tuple[ArrayLike, ArrayLike], size: int) -> np.ndarray:
    if len(given) == 2 and all(np.size(each) in (1, size) for each in given):
        ends = np.array([np.resize(each, size) for each in given], np.float32)
        if np.isfinite(ends).all() and (ends[0] < ends[1]).all():
            return ends
    raise ValueError(f"action_range must be a finite (low, high), with 1 or {size} numbers in each, not {given!r}.")
