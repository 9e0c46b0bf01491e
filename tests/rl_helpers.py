"""Small networks, agents and tasks with known answers."""

import gymnasium
import keras
import numpy as np
from gymnasium.spaces import Box, Discrete

from kerasrl_fx import agents
from kerasrl_fx.compat.keras_rl import seeded_weights

from rl.memory import SequentialMemory  # isort: skip
from rl.policy import EpsGreedyQPolicy  # isort: skip
from rl.random import GaussianWhiteNoiseProcess  # isort: skip

DISCRETE = ["dqn", "bootstrapped", "sarsa", "reinforce", "qac", "a2c", "a3c"]
CONTINUOUS = ["ddpg", "td3", "reinforce-c", "qac-c", "a2c-c"]


def mlp(inputs, outputs, activation=None, window=1, hidden=16):
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input((window, inputs)),
            layers.Flatten(),
            layers.Dense(hidden, "tanh"),
            layers.Dense(outputs, activation),
        ]
    )


def q_critic(inputs, hidden=32, window=1):
    state, action = keras.Input((window, inputs)), keras.Input((1,))
    both = keras.layers.Concatenate()([action, keras.layers.Flatten()(state)])
    return keras.Model([action, state], keras.layers.Dense(1)(keras.layers.Dense(hidden, "tanh")(both))), action


def linear(weights):
    """A model of one-element windows that multiplies by `weights`."""
    weights = np.array(weights, np.float32, ndmin=2)
    model = keras.Sequential(
        [keras.Input((1, len(weights))), keras.layers.Flatten(), keras.layers.Dense(weights.shape[1], use_bias=False)]
    )
    model.set_weights([weights])
    return model


def build(kind, inputs, nb_actions=2, rate=1e-2, seed=0, **options):
    """A compiled agent. Kinds that end in "-c" are the continuous form."""
    options = {"gamma": 0.5, "seed": seed} | options
    name, continuous = kind.removesuffix("-c"), kind in CONTINUOUS
    with seeded_weights(seed or 0):
        if name in ("dqn", "bootstrapped", "ddpg", "td3"):
            options = {"memory": SequentialMemory(5000, window_length=1), "target_model_update": 0.1} | options
        window = options["memory"].window_length if "memory" in options else 1
        network = mlp(inputs, 1 if continuous else nb_actions, "tanh" if continuous else None, window)
        if name in ("dqn", "bootstrapped", "sarsa"):
            kind = {"dqn": agents.DQNAgent, "bootstrapped": agents.BootstrappedDQNAgent, "sarsa": agents.SARSAAgent}[
                name
            ]
            agent = kind(
                network, nb_actions=nb_actions, **{"policy": EpsGreedyQPolicy(0.3), "nb_steps_warmup": 20} | options
            )
        elif name in ("ddpg", "td3"):
            defaults = {
                "nb_steps_warmup_critic": 20,
                "nb_steps_warmup_actor": 150,
                "random_process": GaussianWhiteNoiseProcess(sigma=0.5),
            }
            agent = {"ddpg": agents.DDPGAgent, "td3": agents.TD3Agent}[name](
                1, network, *q_critic(inputs, window=window), **defaults | options
            )
        elif kind == "qac-c":
            agent = agents.QACAgent(1, network, *q_critic(inputs), initial_std=0.5, **options)
        else:
            kind = {
                "reinforce": agents.ReinforceAgent,
                "qac": agents.QACAgent,
                "a2c": agents.A2CAgent,
                "a3c": agents.A3CAgent,
            }[name]
            critic = mlp(inputs, nb_actions if name == "qac" else 1)
            agent = kind(
                1 if continuous else nb_actions, network, critic, continuous=continuous, initial_std=0.5, **options
            )
    optimizers = [keras.optimizers.Adam(rate / 3), keras.optimizers.Adam(rate)]
    agent.compile(optimizers if hasattr(agent, "actor") else optimizers[1])
    return agent


def value_of(agent, observation):
    """What the agent thinks a state is worth."""
    state = np.array([[observation]], np.float32)
    if hasattr(agent, "model"):
        return float(agent.compute_q_values(state[0]).max())
    inputs = [np.asarray(agent.actor(state)), state] if len(agent.critic.inputs) == 2 else state
    return float(np.max(agent.critic(inputs)))


class Probe(gymnasium.Env):
    """One-hot steps. The reward for (step, cue, action's sign) and the way an episode ends make the task."""

    observation_space = Box(-1, 1, (3,), np.float32)

    def __init__(self, reward, length=1, continuous=False, truncates=False, cued=False):
        self.reward, self.length, self.truncates, self.cued = reward, length, truncates, cued
        self.action_space = Box(-1, 1, (1,), np.float32) if continuous else Discrete(2)

    def _observe(self):
        second = self.t == 1 and not self.truncates
        return np.array([not second, second, self.cue], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.cue = 0, self.np_random.choice([-1, 1]) if self.cued else 0
        return self._observe(), {}

    def step(self, action):
        signed = float(action[0]) if isinstance(self.action_space, Box) else 2 * int(action) - 1
        reward = self.reward(self.t, self.cue, signed)
        self.t += 1
        over = self.t == self.length
        return self._observe(), reward, over and not self.truncates, over and self.truncates, {}


class Recorder(gymnasium.Wrapper):
    """Keeps the actions of each episode."""

    def __init__(self, env):
        super().__init__(env)
        self.episodes = []

    def reset(self, **kwargs):
        self.episodes.append([])
        return super().reset(**kwargs)

    def step(self, action):
        self.episodes[-1].append(np.array(action))
        return super().step(action)


class Counter(gymnasium.Env):
    """The observation counts from 1 in each episode, and the reward repeats it."""

    observation_space, action_space = Box(0, 1e6, (1,), np.float32), Discrete(2)

    def __init__(self, length=5):
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.t = 1
        return np.array([self.t], np.float32), {}

    def step(self, action):
        self.t += 1
        return np.array([self.t], np.float32), self.t - 1.0, self.t > self.length, False, {}
