"""Training one strategy on some days: for a fold, or for keeps."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from rl.callbacks import Callback

from kerasrl_fx.compat.startup import release_memory
from kerasrl_fx.data.features import Scaling
from kerasrl_fx.data.own_features import has_short_memory
from kerasrl_fx.experiment import builders
from kerasrl_fx.experiment.preparation import prepare
from kerasrl_fx.experiment.setup import Setup
from kerasrl_fx.experiment.strategies import MAIN_STRATEGY, Strategy
from kerasrl_fx.experiment.validation import Validation
from kerasrl_fx.market.market import Market
from kerasrl_fx.market.vector import FXVectorEnv
from kerasrl_fx.storage import PathLike, refuse_existing

_CURVE_POINTS = 20
_compiled: dict[str, Any] = {}


@dataclass
class Trained:
    agent: Any
    scaling: Scaling | None
    curve: list[float]  # pips a bar while training, exploration included
    stood_aside: bool | None  # None without +validated


def fit(strategy: Strategy, market: Market, seed: int, reuse_key: str | None = None) -> Trained:
    """Train on all of `market`. With `reuse_key`, the agent last trained under that key is overwritten."""
    learning, dates = strategy.learning, market.dates
    held_out = None
    if "validated" in strategy.parts:
        split = len(dates) - max(1, round(learning.holdout_share * len(dates)))
        if split < 1:
            raise ValueError(f"+validated needs days to train on and days to hold out, but has {len(dates)} in all.")
        market, held_out = market.between(dates[0], dates[split - 1]), market.between(dates[split], dates[-1])
    scaling = None if market.features is None else Scaling.fit(market.table[market.first_ready :])
    market = copy.copy(market.scaled(scaling))
    move = np.diff(market.tape["close"]).std() / market.pip
    if learning.scale_rewards and market.reward is None and move > 0:
        market.reward_scale = 1 / move

    env = FXVectorEnv(market, learning.num_envs, continuous=strategy.continuous, random_start=True)
    agent = _ready(builders.new_agent(strategy, env, seed), strategy, reuse_key)
    curve = _Curve(learning.steps)
    validation = held_out and Validation(
        held_out.scaled(scaling), max(1, learning.steps // learning.checkpoints), learning.significance
    )
    history = agent.fit(env, learning.steps, callbacks=[curve, *([validation] if validation else [])], verbose=0)
    if history.did_abort:
        raise KeyboardInterrupt
    return Trained(
        agent,
        scaling,
        [each / market.reward_scale for each in curve.points],
        validation.stood_aside if validation else None,
    )


def _ready(fresh: Any, strategy: Strategy, key: str | None) -> Any:
    """`fresh` compiled, or an already compiled twin made equal to it: compiling costs as much as a fold."""
    if key in _compiled:
        _compiled[key].restart_as(fresh)
        return _compiled[key]
    builders.compile_agent(fresh, strategy)
    if key:
        _compiled.clear()  # jobs come strategy by strategy
        release_memory()
        _compiled[key] = fresh
    return fresh


class _Curve(Callback):
    def __init__(self, steps: int) -> None:
        super().__init__()
        self.points: list[float] = []
        self._steps, self._mark = steps, (0, 0.0)

    def on_tick_end(self) -> None:
        step, earned = self.model.step, self.model.progress.earned
        while step * _CURVE_POINTS >= (len(self.points) + 1) * self._steps and len(self.points) < _CURVE_POINTS:
            self.points.append(
                (earned - self._mark[1]) / (step - self._mark[0]) if step > self._mark[0] else self.points[-1]
            )
            self._mark = step, earned


def train(
    bars: Any = None,
    strategy: str | Strategy | None = None,
    *,
    out: PathLike | None = None,
    features: Any = None,
    reward: Any = None,
    **options: Any,
) -> Any:
    """An agent trained on the last `train_days` of the bars, which carries its features, scaling and rules.

    The options are `run`'s. `from_day` and `to_day` choose the training days instead.
    """
    refuse_existing(out)
    settings, frame, market = prepare(bars, strategy, features, reward, default_strategies=[MAIN_STRATEGY], **options)
    chosen, walk = settings.only_strategy("train"), settings.walk
    market = market.between(walk.from_day or market.dates[0], walk.to_day or market.dates[-1])
    dates = market.dates if walk.from_day or walk.expanding else market.dates[-walk.train_days :]
    trained = fit(chosen, market.between(dates[0], dates[-1]), walk.seed)
    setup = Setup(
        market.pair,
        market.rules,
        features,
        trained.scaling,
        market.bar_size,
        str(dates[0]),
        str(dates[-1]),
        market.synthetic,
        has_short_memory(frame, features),
    )
    trained.agent.attachments.update(setup=setup, strategy=chosen.name, stood_aside=trained.stood_aside)
    if out is not None:
        trained.agent.save(out)
    return trained.agent
