"""`OldApi` as a real `gym.Env`. It is kept apart because gym prints a notice when it is imported."""

from typing import TYPE_CHECKING, Any

import gym
import gymnasium

from kerasrl_fx.compat.gym_api import Info, OldApi
from kerasrl_fx.compat.wrappers import first_action

if TYPE_CHECKING:
    _Env = gym.Env[Any, Any]
else:
    _Env = gym.Env  # not generic in gym 0.21


class _GymEnv(OldApi, _Env):
    env: gymnasium.Env

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env, first_action(env.action_space))
        self.metadata = env.metadata
        self.observation_space = _old_space(env.observation_space)
        self.action_space = _old_space(env.action_space)
        self._seed: int | None = None

    def seed(self, seed: int | None = None) -> list[int | None]:
        self._seed = seed
        self.action_space.seed(seed)
        return [seed]

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Any:  # type: ignore[override]
        seed, self._seed = self._seed if seed is None else seed, None
        return super().reset(seed=seed, options=options)

    def _hear(self, info: Info) -> None:
        shifted = self._offset and "executed_action" in info
        super()._hear(info | {"executed_action": info["executed_action"] - self._offset} if shifted else info)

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


def as_gym(env: gymnasium.Env) -> _Env:
    """`env` as a `gym.Env`: `reset()` gives an observation, `step()` four values, and discrete actions start at 0.

    `info` keeps only scalars. The whole of it, masks included, is in `full_info`, where limits read it.
    """
    return _GymEnv(env)
