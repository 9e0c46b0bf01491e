"""From a strategy to a compiled agent."""

import copy
from typing import Any

import keras
from rl.memory import SequentialMemory
from rl.policy import EpsGreedyQPolicy
from rl.random import GaussianWhiteNoiseProcess

from kerasrl_fx import agents
from kerasrl_fx.compat.keras_rl import seeded_weights
from kerasrl_fx.experiment.counterfactual import CounterfactualMemory
from kerasrl_fx.experiment.models import DefaultModels
from kerasrl_fx.experiment.strategies import Learning, Strategy
from kerasrl_fx.policies import (
    ActionChangeLimitedPolicy,
    ActionStepLimitedPolicy,
    EpsGreedyCustomQPolicy,
    observed_size,
)

_Q_AGENTS = ("dqn", "sarsa", "bootstrapped-dqn")
_TYPICAL_EPISODE = 680  # half a day of minutes, as training episodes start at random


def new_agent(strategy: Strategy, env: Any, seed: int) -> Any:
    """An agent for `env`, not yet compiled."""
    learning, market = strategy.learning, env.market
    policy = _policy(strategy, learning, market.rules.max_lots)
    shape = (learning.window_length, market.observation_size + observed_size(policy))
    nb_actions = 1 if strategy.continuous else market.nb_actions
    common = {"nb_actions": nb_actions, "gamma": learning.gamma, "policy": policy, "seed": seed}
    defaults = DefaultModels(learning, market, shape)
    with seeded_weights(seed):
        if strategy.model:
            network = strategy.model(shape, nb_actions)
        else:
            network = defaults.actor() if strategy.continuous else defaults.per_action(nb_actions)
        if strategy.agent == "sarsa":
            return agents.SARSAAgent(
                network, **common, **_picked(learning, "train_interval", "delta_clip"), nb_steps_warmup=learning.warmup
            )
        if strategy.agent in _Q_AGENTS:
            return _dqn(strategy, network, common | _replay(strategy, learning, env))
        if strategy.continuous:
            critic = strategy.critic(shape) if strategy.critic else defaults.critic()
            return _ddpg(strategy, network, critic, common | _replay(strategy, learning, env))
        critic = (
            strategy.critic(shape) if strategy.critic else defaults.plain(nb_actions if strategy.agent == "qac" else 1)
        )
        return _policy_gradient(strategy, network, critic, common)


def compile_agent(agent: Any, strategy: Strategy) -> None:
    learning = strategy.learning

    def adam(share: float) -> Any:
        rate: Any = learning.learning_rate * share
        if learning.final_share < 1:
            updates = max(1, learning.steps // _steps_per_update(strategy))
            rate = keras.optimizers.schedules.CosineDecay(rate, updates, learning.final_share)
        return keras.optimizers.Adam(rate)

    agent.compile([adam(learning.actor_share), adam(1)] if hasattr(agent, "actor") else adam(1))


def _steps_per_update(strategy: Strategy) -> int:
    learning = strategy.learning
    if strategy.agent == "reinforce":
        return _TYPICAL_EPISODE
    return learning.num_envs * learning.n_steps if strategy.agent in ("qac", "a2c", "a3c") else learning.train_interval


def _picked(learning: Learning, *names: str) -> dict[str, Any]:
    return {name: getattr(learning, name) for name in names}


def _policy(strategy: Strategy, learning: Learning, max_lots: int) -> Any:
    policy = None
    if strategy.policy is not None:
        policy = strategy.policy() if callable(strategy.policy) else copy.deepcopy(strategy.policy)
    elif "thresholded" in strategy.parts:
        policy = EpsGreedyCustomQPolicy(learning.eps, learning.q_th, relative=learning.relative)
    elif strategy.agent in _Q_AGENTS:
        policy = EpsGreedyQPolicy(learning.eps)
    flat, lot = (0.0, 1 / max_lots) if strategy.continuous else (max_lots, 1)
    if "stepped" in strategy.parts:
        policy = ActionStepLimitedPolicy(policy, learning.max_step_lots * lot, flat)
    if "limited" in strategy.parts:
        policy = ActionChangeLimitedPolicy(
            policy, learning.max_changes, learning.change_window, flat, dead_band=lot / 2, observed=True
        )
    return policy


def _replay(strategy: Strategy, learning: Learning, env: Any) -> dict[str, Any]:
    size = {"limit": learning.memory_limit, "window_length": learning.window_length}
    n_steps = learning.n_steps if "nstep" in strategy.parts else 1
    if "counterfactual" in strategy.parts:
        memory = CounterfactualMemory(env, learning.window_length)
    elif "prioritized" in strategy.parts:
        memory = agents.PrioritizedMemory(
            **size, **_picked(learning, "alpha", "beta"), beta_steps=learning.steps, n_steps=n_steps
        )
    else:
        memory = agents.NStepMemory(**size, n_steps=n_steps) if n_steps > 1 else SequentialMemory(**size)
    return {"memory": memory, **_picked(learning, "batch_size", "train_interval", "target_model_update", "delta_clip")}


def _dqn(strategy: Strategy, network: Any, arguments: dict[str, Any]) -> Any:
    learning = strategy.learning
    arguments |= {
        "nb_steps_warmup": learning.warmup,
        "enable_double_dqn": learning.double,
        "enable_dueling_network": learning.dueling,
    }
    if strategy.agent == "dqn":
        return agents.DQNAgent(network, **arguments)
    return agents.BootstrappedDQNAgent(
        network, **arguments, **_picked(learning, "nb_members", "prior_scale", "keep_probability")
    )


def _ddpg(strategy: Strategy, actor: Any, critic: Any, arguments: dict[str, Any]) -> Any:
    learning = strategy.learning
    arguments |= {
        "actor": actor,
        "critic": critic,
        "critic_action_input": critic.inputs[1],
        "nb_steps_warmup_critic": learning.warmup,
        "nb_steps_warmup_actor": learning.warmup,
        "random_process": GaussianWhiteNoiseProcess(sigma=learning.noise),
    }
    if strategy.agent == "ddpg":
        return agents.DDPGAgent(**arguments)
    return agents.TD3Agent(**arguments, **_picked(learning, "policy_delay", "target_noise", "target_noise_clip"))


def _policy_gradient(strategy: Strategy, actor: Any, critic: Any, arguments: dict[str, Any]) -> Any:
    learning = strategy.learning
    arguments |= {"actor": actor, **_picked(learning, "entropy_weight", "window_length")}
    if strategy.agent == "reinforce":
        return agents.ReinforceAgent(critic=critic if learning.baseline else None, **arguments)
    if strategy.agent == "a3c":
        arguments["nb_workers"] = learning.nb_workers
    kind = {"qac": agents.QACAgent, "a2c": agents.A2CAgent, "a3c": agents.A3CAgent}[strategy.agent]
    return kind(critic=critic, n_steps=learning.n_steps, **arguments)
