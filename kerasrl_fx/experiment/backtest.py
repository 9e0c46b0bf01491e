"""`backtest`: any agent, or a plain function, over every episode of some bars."""

import dataclasses
import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from kerasrl_fx.data.features import Scaling
from kerasrl_fx.data.timeframes import spell
from kerasrl_fx.experiment.settings import day
from kerasrl_fx.market.env import FXEnv
from kerasrl_fx.market.market import Market
from kerasrl_fx.market.rules import Rules
from kerasrl_fx.market.statement import Statement, settle
from kerasrl_fx.market.vector import FXVectorEnv
from kerasrl_fx.storage import storable


@storable
@dataclasses.dataclass(frozen=True)
class Setup:
    """What an agent from `train` carries along: how to see a market, and which days it has seen."""

    pair: str
    rules: Rules
    features: Any
    scaling: Scaling | None
    bar_size: int
    first_day: str
    last_day: str
    synthetic: str | None
    short_memory: bool = True  # the features need no more bars than a Trader keeps

    def market(self, bars: Any, **overrides: Any) -> Market:
        options = {**dataclasses.asdict(self.rules), "features": self.features, "scaling": self.scaling}
        market = Market(bars, **options | overrides)
        if market.pair != self.pair and not overrides.get("pair"):
            raise ValueError(
                f"The agent was trained on {self.pair}, but the bars are {market.pair}. If you mean it, pass "
                "pair= (--pair)."
            )
        if market.bar_size != self.bar_size:
            raise ValueError(
                f"The agent was trained on bars of {spell(self.bar_size)}, not {spell(market.bar_size)}. "
                "Pass timeframe= (--timeframe)."
            )
        return market

    def refuse_seen_days(self, market: Market) -> None:
        first, last = np.datetime64(self.first_day), np.datetime64(self.last_day)
        other_prices = self.synthetic and market.synthetic and self.synthetic != market.synthetic
        if ((market.dates >= first) & (market.dates <= last)).any() and not other_prices:
            raise ValueError(
                f"The bars overlap the agent's training days ({first} to {last}), so this would be no test. "
                f"Pass from_day={str(last + 1)!r} (--from {last + 1}), or use later bars."
            )
        if market.dates[0] < first and not other_prices:
            warnings.warn(
                f"The agent has seen later days ({first} on), so it could not have traded these.", stacklevel=3
            )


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

    `agent` is one of ours, one of keras-rl2's, or a function from an observation (and `info`, if it
    takes two arguments) to an action. `options` are `FXEnv`'s. An agent from `train` brings its own,
    and refuses its training days. Bars before `from_day` only warm up the features.
    """
    setup: Setup | None = getattr(agent, "attachments", {}).get("setup")
    if isinstance(bars, Market) and options:
        raise ValueError("A Market already has its pair, features and rules: give them when you build it.")
    market = bars if isinstance(bars, Market) else (setup.market if setup else Market)(bars, **options)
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
    return settle(market, actions, continuous)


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
