"""What an environment says about actions, in the agent's own terms.

A keras-rl processor or an action wrapper may stand between the two, so that the environment's mask
and `executed_action` speak of other numbers than the agent's.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from rl.core import Processor

CONTROL_KEYS = ("action_mask", "action_range", "executed_action")


def batched_info(info: dict[str, Any]) -> dict[str, Any]:
    """What one environment says about its actions, as a batch of one."""
    return {key: np.array([info[key]]) for key in CONTROL_KEYS if key in info}


def overruled(info: dict[str, Any], actions: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """Which environments executed something other than `actions`, and what."""
    if "executed_action" not in info:
        return None
    executed = np.reshape(info["executed_action"], (len(actions), -1))
    which = (np.abs(executed - np.reshape(actions, executed.shape)) > 1e-6).any(axis=1)
    which &= info.get("_executed_action", True)
    return (which, executed[which]) if which.any() else None


def _wrappers(env: Any) -> Iterator[Callable[[Any], Any]]:
    for _ in range(100):  # some environments are their own `env`
        if any(cls.__name__ == "ActionWrapper" for cls in type(env).__mro__):
            yield env.action
        inner = getattr(env, "__dict__", {})
        env = inner.get("env") or next(iter(inner.get("envs", ())), None)
        if env is None:
            return


class ActionChannel:
    """The way from an agent to an environment."""

    def __init__(self, env: Any, processor: Any, nb_actions: int, continuous: bool) -> None:
        self._nb_actions, self._continuous = nb_actions, continuous
        processes = processor is not None and type(processor).process_action is not Processor.process_action
        self._translations = [*([processor.process_action] if processes else []), *_wrappers(env)]
        space: Any = (
            None if processes else getattr(env, "single_action_space", None) or getattr(env, "action_space", None)
        )
        self.bounds = (
            np.array([np.ravel(space.low), np.ravel(space.high)], np.float32) if hasattr(space, "low") else None
        )
        self._space = space

    def check(self) -> None:
        size = getattr(self._space, "n", None) if self.bounds is None else self.bounds.shape[1]
        if isinstance(size, int | np.integer) and (
            size != self._nb_actions or (self.bounds is None) == self._continuous
        ):
            kind = "continuous" if self._continuous else "discrete"
            raise ValueError(
                f"The agent has {self._nb_actions} {kind} actions, but the environment's action space is {self._space}."
            )

    @cached_property
    def _meanings(self) -> np.ndarray:
        actions: list[Any] = list(range(self._nb_actions))
        for translate in self._translations:
            actions = [translate(action) for action in actions]
        return np.reshape(actions, (self._nb_actions, -1))

    def for_agent(self, info: dict[str, Any], actions: Any = None) -> dict[str, Any]:
        """`info` with its mask and executed action translated back. `actions` are those that the agent chose."""
        if not self._translations or not any(key in info for key in CONTROL_KEYS):
            return info
        if self._continuous:
            return {}  # a function of real numbers cannot be inverted
        meanings, translated = self._meanings, {}
        if "action_mask" in info:
            mask = np.asarray(info["action_mask"], bool)[:, meanings[:, 0]]
            translated["action_mask"] = mask | ~mask.any(axis=1, keepdims=True)
        if actions is not None and (forced := overruled(info, meanings[actions])):
            translated["executed_action"] = np.array(actions)
            translated["executed_action"][forced[0]] = np.abs(forced[1][:, None] - meanings).sum(axis=2).argmin(axis=1)
        return translated
