"""The market behind an environment, for what reads it directly."""

import re

from kerasrl_fx.compat.gyms.wrappers import layers
from kerasrl_fx.market.envs.env import FXEnv
from kerasrl_fx.market.envs.vector import FXVectorEnv
from kerasrl_fx.market.market import Market


def fx_envs_in(env: object, reader: str) -> list[FXEnv | FXVectorEnv]:
    """Refuses a wrapper around them that would show the agent something other than `reader` does."""
    found = [each for each in layers(env) if isinstance(each, FXEnv | FXVectorEnv)]
    for layer in layers(env) if found else ():
        if any(re.search("Observation|Reward|Action", cls.__name__) for cls in type(layer).__mro__):
            raise ValueError(
                f"{reader} reads the market directly, and would bypass {type(layer).__name__}. "
                "Give FXEnv features= or reward= instead."
            )
    return found


def fx_env_behind(env: object, reader: str) -> FXEnv | FXVectorEnv:
    found = fx_envs_in(env, reader)
    if len(found) != 1:
        raise ValueError(f"{reader} needs an FXEnv or an FXVectorEnv, not {type(env).__name__}.")
    return found[0]


def market_behind(env: object, reader: str) -> Market:
    return env if isinstance(env, Market) else fx_env_behind(env, reader).market
