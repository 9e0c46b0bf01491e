"""keras-rl2's own `fit` and `test`, which users' agents inherit, on today's environments and Keras 3's callbacks."""

from collections.abc import Callable
from functools import wraps
from importlib import import_module
from inspect import signature
from types import ModuleType
from typing import Any

from kerasrl_fx.compat.gyms.gym_api import OldApi, OldApiIfNew, draw
from kerasrl_fx.compat.gyms.wrappers import layers

# What keras-rl's list of callbacks asks of each, and Keras 3's no longer have.
_HOOK_QUESTIONS = tuple(f"_implements_{phase}_batch_hooks" for phase in ("train", "test", "predict"))


def mend(core: ModuleType, callbacks: ModuleType, agents: Callable[[], ModuleType] | None) -> None:
    """`agents()` gives our agents' package on Keras 3."""
    core.Agent.fit, core.Agent.test = _on_any_env(core.Agent.fit), _on_any_env(core.Agent.test)
    callbacks.Visualizer.on_action_end = lambda self, action, logs: draw(self.env)
    if agents:
        vars(core)["CallbackList"] = lambda given: callbacks.CallbackList([_usable(each, agents) for each in given])


def _on_any_env(run: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(run)
    def wrapper(self: object, env: object, *args: object, **kwargs: object) -> Any:
        chain = list(layers(env))
        may_be_new = any("seed" in signature(each.reset).parameters for each in chain)
        adapt = may_be_new and not any(isinstance(each, OldApi) for each in chain)
        return run(self, OldApiIfNew(chain[0]) if adapt else env, *args, **kwargs)

    return wrapper


def _usable(callback: object, agents: Callable[[], ModuleType]) -> object:
    if not isinstance(callback, import_module("keras").callbacks.Callback):
        return callback
    (callback,) = agents().callbacks.for_agents([callback])
    vars(callback).update(dict.fromkeys(_HOOK_QUESTIONS, bool))
    return callback
