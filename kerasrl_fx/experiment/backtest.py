"""`backtest`: any agent, or a plain function, over every episode of some bars."""

import inspect
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from kerasrl_fx.experiment.settings import day
from kerasrl_fx.experiment.setup import Setup
from kerasrl_fx.market.env import FXEnv
from kerasrl_fx.market.market import Market
from kerasrl_fx.market.statement import Statement, settle
from kerasrl_fx.market.vector import FXVectorEnv


def backtest(
    agent: Any,
    bars: Any = None,
    *,
    continuous: bool | None = None,
    from_day: Any = None,
    to_day: Any = None,
    **options: Any,
) -> Statement:
    """Trade every episode once, without exploration, and return equity, ledger and metrics.

    `agent` is one of ours or its file, one of keras-rl2's, or a function from an observation (and `info`,
    if it takes two arguments) to an action. `options` are `FXEnv`'s. An agent from `train` brings its own,
    and refuses its training days. Bars before `from_day` only warm up the features.
    """
    if isinstance(agent, str | os.PathLike):
        from kerasrl_fx.experiment.loading import load

        agent = load(agent)
    setup: Setup | None = getattr(agent, "attachments", {}).get("setup")
    market = setup.market(bars, **options) if setup and not isinstance(bars, Market) else Market.of(bars, **options)
    if from_day or to_day:
        market = market.between(day(from_day or market.dates[0]), day(to_day or market.dates[-1]))
    if setup:
        setup.refuse_seen_days(market)
    if continuous is None:
        continuous = bool(getattr(agent, "continuous", hasattr(agent, "actor") or hasattr(agent, "mu_model")))
    if hasattr(agent, "attachments"):
        actions = play(agent, market, market.episodes)
    else:
        env = _OneByOne(market, market.episodes, continuous)
        if hasattr(agent, "test"):
            from kerasrl_fx.compat.old_gym import as_gym

            agent.test(as_gym(env), nb_episodes=len(market.episodes), visualize=False, verbose=0)
        else:
            _play_function(agent, env)
        actions = env.taken
    return settle(market, actions, continuous, market.episodes)


def play(agent: Any, market: Market, episodes: np.ndarray) -> np.ndarray:
    """The action that one of our agents takes at each bar, in each of the episodes."""
    # Side by side is far quicker, but code of the user's that remembers would carry later days into earlier ones.
    env = (_OneByOne if agent.acts_through_user_code else _SideBySide)(market, episodes, agent.continuous)
    agent.test(env, len(episodes), verbose=0)
    return env.taken


def _play_function(function: Callable[..., Any], env: "_OneByOne") -> None:
    parameters = inspect.signature(function).parameters.values()
    takes_info = sum(each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD for each in parameters) > 1
    for _ in env.desk.episodes:
        observation, info = env.reset()
        terminated = truncated = False
        while not (terminated or truncated):
            observation, _, terminated, truncated, info = env.step(
                function(observation, info) if takes_info else function(observation)
            )


class _OneByOne(FXEnv):
    def __init__(self, market: Market, episodes: np.ndarray, continuous: bool) -> None:
        super().__init__(market, continuous=continuous)
        self.desk.episodes = episodes
        self._played: list[tuple[int, list[float]]] = []

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        answer = super().reset(options={"episode": len(self._played)})
        self._played.append((self._span[0], self.actions))
        return answer

    @property
    def taken(self) -> np.ndarray:
        taken = np.zeros(len(self.market.tape))
        for first, actions in self._played:
            taken[first : first + len(actions)] = actions
        return taken


class _SideBySide(FXVectorEnv):
    def __init__(self, market: Market, episodes: np.ndarray, continuous: bool) -> None:
        super().__init__(market, len(episodes), continuous=continuous, seed=0)
        self._spans, self._running = episodes.tolist(), np.ones(len(episodes), bool)
        self.taken = np.zeros(len(market.tape))

    def _next_span(self, row: int, options: Any) -> Any:
        return self._spans[row]

    def step(self, actions: Any) -> Any:
        self._running &= ~self.desk.accounts["over"]
        self.taken[self.desk.accounts["bar"][self._running]] = actions.ravel()[self._running]
        return super().step(actions)
