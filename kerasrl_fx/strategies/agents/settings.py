"""The settings that several agents share, and the parts that only agents take. docs/settings.md explains each."""

import math
from dataclasses import dataclass

from kerasrl_fx.strategies.base import Count, Part, Positive, Range, Share, Weight, Whole
from kerasrl_fx.strategies.planner import Planning


@dataclass(frozen=True)
class Network:
    steps: Count = 20_000  # transitions, summed over the environments
    num_envs: Count = 32
    hidden: tuple[Count, ...] = (64, 64)
    window_length: Count = 1
    gamma: Share = 0.9
    learning_rate: Positive = 2e-4
    final_share: Share = 1.0  # the learning rate at the end, as a share of the first
    signals: Whole = 0  # above zero, the default networks are shaped for trading (see models.py)
    sparsity: Weight = 2e-3  # the L1 penalty on those signals' weights
    scale_rewards: bool = True  # by the standard deviation of a bar's move on the training days


@dataclass(frozen=True)
class Actor:
    actor_share: Positive = 1 / 3  # the actor's learning rate, as a share of the critic's


@dataclass(frozen=True)
class Updates:
    warmup: Whole = 1000
    train_interval: Count = 1
    delta_clip: Positive = math.inf


@dataclass(frozen=True)
class Replay:
    batch_size: Count = 32
    memory_limit: Count = 50_000
    target_model_update: Positive = 0.01


@dataclass(frozen=True)
class EpsilonGreedy:
    eps: Share = 0.1


@dataclass(frozen=True)
class Thresholded:
    q_th: float = 0.1
    relative: bool = True


@dataclass(frozen=True)
class Steps:
    n_steps: Count = 3


@dataclass(frozen=True)
class Prioritized:
    alpha: Weight = 0.6
    beta: Share = 0.4


THRESHOLDED = Part("thresholded", Thresholded, {"q_th": Range(0.01, 1.0, log=True)})
COUNTERFACTUAL = Part("counterfactual", excludes=("prioritized", "nstep"))
FORECAST = Part(
    "forecast", Planning, {"risk_aversion": Range(0.02, 0.5, log=True)}, ("counterfactual", "prioritized", "nstep")
)
PRIORITIZED = Part("prioritized", Prioritized)
NSTEP = Part("nstep", Steps)
