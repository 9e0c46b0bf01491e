"""A Gymnasium or gym 0.26 environment behind the API that keras-rl2's own agents need."""

from typing import Any

import gym
import gymnasium
import numpy as np

from kerasrl_fx.compat.gym_api import skip_broken_checker


class _OldApi(gym.Env):
    def __init__(self, env: gymnasium.Env) -> None:
        self.env = env
        skip_broken_checker(env)
        self.metadata = env.metadata
        self.observation_space = _old_space(env.observation_space)
        self.action_space = _old_space(env.action_space)
        self.full_info: dict[str, Any] = {}
        self._seed: int | None = None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "env":
            raise AttributeError(name)
        return getattr(self.env.unwrapped, name)

    def seed(self, seed: int | None = None) -> list[int | None]:
        self._seed = seed
        self.action_space.seed(seed)
        return [seed]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        seed, self._seed = self._seed if seed is None else seed, None
        observation, self.full_info = self.env.reset(seed=seed, options=options)
        return observation

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, self.full_info = self.env.step(action)
        # keras-rl2 crashes on anything but scalars, and on keys that come and go.
        info = {key: value for key, value in self.full_info.items() if isinstance(value, int | float | np.number)}
        info["TimeLimit.truncated"] = bool(truncated and not terminated)
        return observation, reward, bool(terminated or truncated), info

    def render(self, mode: str = "human") -> Any:
        return self.env.render() if self.env.render_mode else None

    def close(self) -> None:
        self.env.close()


def _old_space(space: Any) -> Any:
    if isinstance(space, gymnasium.spaces.Discrete):
        return gym.spaces.Discrete(int(space.n))
    if isinstance(space, gymnasium.spaces.Box):
        return gym.spaces.Box(space.low, space.high, dtype=space.dtype.type)
    return space


def as_gym(env: gymnasium.Env) -> gym.Env:
    """`env` as a `gym.Env`: `reset()` gives an observation and `step()` four values.

    `info` keeps only scalars. The whole of it, masks included, is in `full_info`, where limits read it.
    """
    return _OldApi(env)
