"""Custom policies and compiled agents for keras-rl, and an FX market that does not flatter them.

Importing this package makes keras-rl2 importable. It loads nothing heavy: each name below is
imported when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kerasrl_fx.compat import hooks

if TYPE_CHECKING:
    from kerasrl_fx.compat.old_gym import as_gym
    from kerasrl_fx.data.readers.reader import read_bars
    from kerasrl_fx.data.synthetic import Edge, synthetic_bars
    from kerasrl_fx.experiment.backtest import backtest
    from kerasrl_fx.experiment.counterfactual import CounterfactualMemory
    from kerasrl_fx.experiment.loading import load
    from kerasrl_fx.experiment.results import load_results
    from kerasrl_fx.experiment.strategies import Strategy
    from kerasrl_fx.experiment.trader import Trader
    from kerasrl_fx.experiment.training import train
    from kerasrl_fx.experiment.tuning import tune
    from kerasrl_fx.experiment.validation import Validation
    from kerasrl_fx.experiment.walk_forward import run
    from kerasrl_fx.market.env import FXEnv
    from kerasrl_fx.market.vector import FXVectorEnv

__version__ = "0.1.0"
__all__ = [
    "CounterfactualMemory",
    "Edge",
    "FXEnv",
    "FXVectorEnv",
    "Strategy",
    "Trader",
    "Validation",
    "as_gym",
    "backtest",
    "load",
    "load_results",
    "read_bars",
    "run",
    "synthetic_bars",
    "train",
    "tune",
]

_HOMES = {
    "CounterfactualMemory": "experiment.counterfactual",
    "Edge": "data.synthetic",
    "FXEnv": "market.env",
    "FXVectorEnv": "market.vector",
    "Strategy": "experiment.strategies",
    "Trader": "experiment.trader",
    "Validation": "experiment.validation",
    "as_gym": "compat.old_gym",
    "backtest": "experiment.backtest",
    "load": "experiment.loading",
    "load_results": "experiment.results",
    "read_bars": "data.readers.reader",
    "run": "experiment.walk_forward",
    "synthetic_bars": "data.synthetic",
    "train": "experiment.training",
    "tune": "experiment.tuning",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in ("agents", "mdp", "policies"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "agents", "mdp", "policies"]


hooks.install()
