"""Reinforcement-learning agents for Keras 3, with keras-rl's interface, on one compiled loop."""

from kerasrl_fx.compat.keras_rl import require_keras_3

require_keras_3()

from kerasrl_fx.agents.a3c import A3CAgent
from kerasrl_fx.agents.bootstrapped import BootstrappedDQNAgent
from kerasrl_fx.agents.callbacks import EarlyStopping, Evaluation, TensorBoardLogger
from kerasrl_fx.agents.ddpg import DDPGAgent, TD3Agent
from kerasrl_fx.agents.dqn import DQNAgent
from kerasrl_fx.agents.policy_gradient import A2CAgent, QACAgent, ReinforceAgent
from kerasrl_fx.agents.prioritized import PrioritizedMemory
from kerasrl_fx.agents.program import TrainingDiverged
from kerasrl_fx.agents.replay import NStepMemory
from kerasrl_fx.agents.sarsa import SARSAAgent
from kerasrl_fx.policies import limits, thresholded  # noqa: F401  (their kinds, for loading)

__all__ = [
    "A2CAgent",
    "A3CAgent",
    "BootstrappedDQNAgent",
    "DDPGAgent",
    "DQNAgent",
    "EarlyStopping",
    "Evaluation",
    "NStepMemory",
    "PrioritizedMemory",
    "QACAgent",
    "ReinforceAgent",
    "SARSAAgent",
    "TD3Agent",
    "TensorBoardLogger",
    "TrainingDiverged",
]
