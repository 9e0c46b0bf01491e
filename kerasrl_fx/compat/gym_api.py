"""The API that keras-rl2's loop speaks: `reset()` gives an observation, and `step()` four values."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kerasrl_fx.compat.wrappers import Environment, layers

Info = dict[str, Any]


def split_reset(env: Environment, answer: Any) -> tuple[Any, Info]:
    """The observation and `info`, under either API."""
    new = isinstance(answer, tuple) and len(answer) == 2 and hasattr(answer[1], "items")
    observation, info = answer if new else (answer, {})
    if observation is None:
        raise ValueError(f"The reset() of {type(env).__name__} returned None. It must return the first observation.")
    return observation, _as_dict(env, info, not new)


def split_step(env: Environment, answer: Any) -> tuple[Any, float, bool, bool, Info]:
    """The observation, the reward, whether it terminated, whether it ended at all, and `info`."""
    if answer is None or len(answer) not in (4, 5) or answer[0] is None:
        raise ValueError(f"The step() of {type(env).__name__} must return an observation, reward, done and info.")
    if len(answer) == 5:
        observation, reward, terminated, truncated, info = answer
        return observation, reward, terminated, terminated or truncated, _as_dict(env, info, False)
    observation, reward, ended, info = answer
    terminated = ended and not _as_dict(env, info, False).get("TimeLimit.truncated", False)
    return observation, reward, terminated, ended, _as_dict(env, info, True)


def _as_dict(env: Environment, info: Any, old: bool) -> Info:
    """Wrappers around an `OldApi` pass its `full_info` through."""
    info = getattr(env, "full_info", info) if old else info
    return info if type(info) is dict else {} if info is None else dict(info.items())


def scalars(info: Info) -> dict[str, Any]:
    return {key: value for key, value in info.items() if isinstance(value, int | float | np.number | np.bool_)}


def skip_broken_checker(env: Environment) -> None:
    """gym's checker uses `np.bool8`, which NumPy 2 removed."""
    for layer in layers(env):
        if type(layer).__module__ == "gym.wrappers.env_checker":
            layer.checked_step = True


class OldApi:
    """Any single environment behind the old API, with discrete actions that start at 0 and not at `offset`.

    `info` keeps only scalars, since keras-rl2 crashes on the rest. All of it goes to `full_info` and `listener`.
    """

    def __init__(self, env: Environment, offset: int = 0, listener: Callable[[Info], None] | None = None) -> None:
        self.env, self._offset, self._listener = env, offset, listener
        self.full_info: Info = {}
        self.terminated = self.ended = False
        self._first_keys: Info | None = None
        skip_broken_checker(env)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "env":
            raise AttributeError(name)
        return getattr(next((each for each in layers(self.env) if hasattr(each, name)), self.env), name)

    def reset(self, **options: Any) -> Any:
        observation, info = split_reset(self.env, self.env.reset(**options))
        self._hear(info)
        return observation

    def step(self, action: Any) -> Any:
        answer = self.env.step(action + self._offset if self._offset else action)
        observation, reward, self.terminated, self.ended, info = split_step(self.env, answer)
        self._hear(info)
        plain = scalars(info) | {key: value for key, value in info.items() if isinstance(value, str)}
        if len(answer) == 5:
            plain["TimeLimit.truncated"] = bool(self.ended and not self.terminated)
        if self._first_keys is None:  # keras-rl2's logger expects these for ever
            self._first_keys = dict.fromkeys(scalars(plain), np.nan)
        return observation, reward, bool(self.ended), self._first_keys | plain

    def _hear(self, info: Info) -> None:
        self.full_info = info
        if self._listener:
            self._listener(info)
