"""Policies for any keras-rl agent and any task: thresholded exploration, and limits on actions.

They are imported when first used, so that `rules` and `limit_state` can be had without keras-rl and TensorFlow.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kerasrl_fx.policies.limits import (
        ActionChangeLimitedPolicy,
        ActionStepLimitedPolicy,
        Limit,
        attach,
        limits_in,
        observed_size,
    )
    from kerasrl_fx.policies.thresholded import EpsGreedyCustomQPolicy

__all__ = [
    "ActionChangeLimitedPolicy",
    "ActionStepLimitedPolicy",
    "EpsGreedyCustomQPolicy",
    "Limit",
    "attach",
    "limits_in",
    "observed_size",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = "thresholded" if name == "EpsGreedyCustomQPolicy" else "limits"
    return vars(import_module(f"{__name__}.{home}"))[name]


def __dir__() -> list[str]:
    return __all__
