"""Small networks, agents and tasks with known answers."""

import functools

import gymnasium
import keras
import numpy as np
from gymnasium.spaces import Box, Discrete

from kerasrl_fx import agents
from kerasrl_fx.agents.replay.experience import Batch, Transitions
from kerasrl_fx.agents.runtime.actor import Actor
from kerasrl_fx.agents.runtime.program import Work
from kerasrl_fx.compat.keras_rl import seeded_weights

from rl.memory import EpisodeParameterMemory, SequentialMemory  # isort: skip
from rl.policy import EpsGreedyQPolicy  # isort: skip
from rl.random import GaussianWhiteNoiseProcess  # isort: skip

DISCRETE = ["dqn", "bootstrapped", "sarsa", "reinforce", "qac", "a2c", "a3c", "ppo"]
CONTINUOUS = ["ddpg", "td3", "naf", "sac", "reinforce-c", "qac-c", "a2c-c", "ppo-c"]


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


HERE, THERE = np.eye(2, dtype=np.float32)[:, None, None]


def update(agent, action, variant=None, reward=1.0, **fields):
    """Learn once from HERE -> THERE with a discount of 0.5, and return the metrics."""
    learner, actor = agent._learner, Actor(agent, 1, None)
    learner.prepare()
    actor.inputs = HERE
    fields = {name: np.array([value]) for name, value in fields.items()}
    batch = Batch(
        HERE,
        None if action is None else np.array([action]),
        np.array([reward]),
        np.full(np.shape([reward]), 0.5),
        THERE,
        **fields,
    )
    if action is None:
        batch = batch._replace(next_state=np.stack([THERE] * len(reward), axis=1))
    return dict(zip(agent.metrics_names, learner.run(actor, Work(batch, 1, variant=variant)).metrics, strict=False))


def critic_of(weights):
    """Q = weights . (state, action)"""
    state, action = keras.Input((1, 2)), keras.Input((1,))
    both = keras.layers.Concatenate()([keras.layers.Flatten()(state), action])
    model = keras.Model([state, action], keras.layers.Dense(1, use_bias=False)(both))
    model.set_weights([np.array(weights)[:, None]])
    return model, action


def tick(age, reward, terminated=False, ended=False):
    one = np.ones(1)
    return Transitions(
        0 * one.astype(int),
        np.array([age]),
        one * reward,
        None,
        one,
        one,
        one * reward,
        np.array([terminated]),
        np.array([ended]),
        -one * reward,
        None,
    )


def build(kind, inputs, nb_actions=2, rate=1e-2, seed=0, **options):
    """A compiled agent. Kinds that end in "-c" are the continuous form."""
    options = {"gamma": 0.5, "seed": seed} | options
    name, continuous = kind.removesuffix("-c"), kind in CONTINUOUS
    with seeded_weights(seed or 0):
        if name in ("dqn", "bootstrapped", "ddpg", "td3", "naf", "sac"):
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
        elif name == "sac":
            defaults = {"nb_steps_warmup_critic": 20, "nb_steps_warmup_actor": 20, "initial_temperature": 0.01}
            actor = mlp(inputs, 2, window=window)
            agent = agents.SACAgent(1, actor, *q_critic(inputs, window=window), **defaults | options)
        elif name == "naf":
            defaults = {"nb_steps_warmup": 20, "random_process": GaussianWhiteNoiseProcess(sigma=0.5), "nb_actions": 1}
            value, entries = mlp(inputs, 1, window=window), q_critic(inputs, window=window)[0]
            agent = agents.NAFAgent(value, entries, network, **defaults | options)
        elif name == "cem":
            del options["gamma"]
            defaults = {"batch_size": 20, "train_interval": 20, "elite_frac": 0.2, "nb_steps_warmup": 20}
            memory = options.pop("memory", None) or EpisodeParameterMemory(20, window_length=1)
            agent = agents.CEMAgent(network, nb_actions, memory, **defaults | options)
            agent.compile()
            return agent
        elif kind == "qac-c":
            agent = agents.QACAgent(1, network, *q_critic(inputs), initial_std=0.5, **options)
        else:
            kind = {
                "reinforce": agents.ReinforceAgent,
                "qac": agents.QACAgent,
                "a2c": agents.A2CAgent,
                "a3c": agents.A3CAgent,
                "ppo": functools.partial(agents.PPOAgent, n_steps=16, nb_epochs=4),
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
    if isinstance(agent, agents.NAFAgent):
        return float(agent.V_model(state)[0, 0])
    if hasattr(agent, "model"):
        return float(agent.compute_q_values(state[0]).max())
    if isinstance(agent, agents.SACAgent):
        return float(agent.critic([agent.select_action(state[0])[None], state])[0, 0])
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
