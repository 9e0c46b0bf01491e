"""The market behind an environment, for what reads it directly."""

import re
from typing import Any

from kerasrl_fx.market.market import Market


def market_behind(env: Any, reader: str) -> Market:
    """Refuses a wrapper that would show the agent something other than `reader` does."""
    if isinstance(env, Market):
        return env
    layer = env
    while layer is not None:
        if any(re.search("Observation|Reward|Action", cls.__name__) for cls in type(layer).__mro__):
            raise ValueError(
                f"{reader} reads the market directly, and would bypass {type(layer).__name__}. "
                "Give FXEnv features= or reward= instead."
            )
        layer = vars(layer).get("env")
    market = getattr(getattr(env, "unwrapped", env), "market", None)
    if market is None:
        raise ValueError(f"{reader} needs an FXEnv or an FXVectorEnv, not {type(env).__name__}.")
    return market
