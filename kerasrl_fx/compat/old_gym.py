"""gym as keras-rl knew it, over today's: `reset()` gives an observation, `step()` four values, and `seed()` exists.

Scripts import this once `kerasrl-fx upgrade` has been over them. It is kept apart from `gym_api` because gym prints a
notice when it is imported.
"""

import re
import warnings
from collections.abc import Callable
from importlib import import_module
from inspect import signature
from typing import TYPE_CHECKING, Any, NoReturn

import gym
import gymnasium
import numpy as np
from gym.envs.registration import registry

from kerasrl_fx.compat.gyms.env_ids import GYM_IDS, NEED_NUMPY_1, gymnasium_ids
from kerasrl_fx.compat.gyms.gym_api import Info, OldApi, OldApiIfNew, draw, split_reset, split_step
from kerasrl_fx.compat.gyms.wrappers import Environment, first_action, is_a, layers

if TYPE_CHECKING:
    _Env = gym.Env[Any, Any]
    _Wrapper = gym.Wrapper[Any, Any]
else:
    _Env, _Wrapper = gym.Env, gym.Wrapper  # not generic in gym 0.21

_DESCRIPTION = ("observation_space", "action_space", "metadata", "reward_range", "spec")
_OWN = ("env", "full_info", "terminated", "ended", "_first_keys", "_offset", "_listener", "_next_seed", *_DESCRIPTION)


class _GymEnv(OldApi, _Env):
    """Scripts reach through it to read and set the environment's own attributes."""

    env: Any
    np_random: Any = property(lambda self: self.env.np_random)
    render_mode: Any = property(lambda self: getattr(self.env, "render_mode", None))

    def __init__(self, env: Any) -> None:
        super().__init__(env, first_action(getattr(env, "action_space", None)))
        vars(self).update({name: _old_space(getattr(env, name)) for name in _DESCRIPTION if hasattr(env, name)})
        self._next_seed: int | None = None

    def _holder(self, name: str) -> Any:
        chain = list(layers(self.env))
        return next((each for each in chain if name in vars(each)), chain[-1])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in _OWN:
            raise AttributeError(name)
        return getattr(self._holder(name), name) if name.startswith("_") else super().__getattr__(name)

    def __setattr__(self, name: str, value: object) -> None:
        if name in _OWN or callable(getattr(type(self), name, None)):
            vars(self)[name] = value
        else:
            setattr(self._holder(name), name, value)

    def seed(self, seed: int | None = None) -> list[int | None]:
        seed = None if seed is None else int(seed)
        if isinstance(space := getattr(self, "action_space", None), gym.Space):
            space.seed(seed)
        if _takes_seed(self.env):
            self._next_seed = seed
            return [seed]
        return _seed(self.env, seed)

    def reset(self, *, seed: int | None = None, **options: Any) -> Any:
        if seed is not None and not _takes_seed(self.env):
            _seed(self.env, seed)
        elif (seed := self._next_seed if seed is None else seed) is not None:
            options["seed"] = seed
        self._next_seed, with_info = None, options.pop("return_info", False)
        observation = super().reset(**{name: value for name, value in options.items() if value is not None})
        return (observation, self.full_info) if with_info else observation

    def _hear(self, info: Info) -> None:
        shifted = self._offset and "executed_action" in info
        super()._hear(info | {"executed_action": info["executed_action"] - self._offset} if shifted else info)

    def render(self, mode: str | None = None, close: bool = False, **options: Any) -> Any:
        return None if close else draw(self.env, mode, **options)

    def close(self) -> None:
        self.env.close()


class _Made(OldApiIfNew, _GymEnv):
    pass


def _takes_seed(env: Environment) -> bool:
    return "seed" in signature(list(layers(env))[-1].reset).parameters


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


def make(id: str, **options: Any) -> _Env:
    """`gym.make` for an environment of either API. A retired id leads to its successor, with a warning."""
    known = getattr(registry, "env_specs", registry)  # before gym 0.26, the registry was no dict
    successor = GYM_IDS[id] if id not in known and GYM_IDS.get(id) in known else id
    borrowed = successor in NEED_NUMPY_1 and np.lib.NumpyVersion(np.__version__) >= "2.0.0"
    successor = gymnasium_ids().get(successor, successor) if borrowed else successor
    if successor != id:
        warnings.warn(f"{id} is retired, so this is {successor}.", stacklevel=2)
        id = successor
    if borrowed:
        env: Any = gymnasium.make(id, **options)
    elif id not in known and re.fullmatch(r"ALE/.*|[A-Z]\w+(-ram\w*)?-v[04]", id) and (game := _atari(id, options)):
        env = game
    else:
        checked = "disable_env_checker" in signature(gym.make).parameters
        env = gym.make(id, **options | ({"disable_env_checker": True} if checked else {}))
    limit = None
    while is_a(env, "TimeLimit", "OrderEnforcing", "PassiveEnvChecker") and not isinstance(env, TimeLimit):
        limit, env = vars(env).get("_max_episode_steps", limit), env.env  # these take five values for granted
    return _Made(env) if limit is None else TimeLimit(_Made(env), limit)


def _atari(id: str, options: Info) -> gymnasium.Env | None:
    """ale-py now registers its games with Gymnasium alone, and without their Deterministic and ram variants."""
    try:
        import_module("ale_py")
    except ModuleNotFoundError:
        return None
    plain = id.replace("Deterministic", "").replace("-ram", "")
    if plain not in gymnasium.registry:
        return None
    skip: Info = {"frameskip": 3 if id.startswith("SpaceInvaders") else 4} if "Deterministic" in id else {}
    ram: Info = {"obs_type": "ram"} if "-ram" in id else {}
    return gymnasium.make(plain, **skip | ram | options)


def seed(env: Any, seed: int | None = None) -> list[int | None]:
    """`env.seed(seed)`, which gym's base class no longer has."""
    if callable(getattr(env, "seed", None)):
        seeds: list[int | None] = env.seed(seed)
        return seeds
    if _takes_seed(env):
        env.reset(seed=seed)
    else:
        env.np_random, _ = np_random(seed)
    return [seed]


_seed = seed


class _RandomState(np.random.RandomState):
    integers = np.random.RandomState.randint  # gym's own code calls it by its new name


def np_random(seed: int | None = None) -> tuple[np.random.RandomState, int]:
    """`gym.utils.seeding.np_random` with a generator that has `randint`, `rand` and `randn`."""
    sequence = np.random.SeedSequence(seed)
    return _RandomState(np.random.MT19937(sequence)), int(sequence.entropy)  # type: ignore[arg-type]


class _Rendering:
    """Stands for `gym.envs.classic_control.rendering`, so that an environment that imports it can still train."""

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise ImportError("gym's rendering module is gone: draw with pygame, as gym's own environments now do.")


rendering = _Rendering()


class TimeLimit(_Wrapper):
    """Ends episodes after `max_episode_steps`, and says so in `info["TimeLimit.truncated"]`."""

    def __init__(self, env: _Env, max_episode_steps: int | None = None) -> None:
        super().__init__(env)
        self._max_episode_steps = max_episode_steps or (env.spec and env.spec.max_episode_steps)
        self._elapsed_steps = 0

    def reset(self, **options: Any) -> Any:
        self._elapsed_steps = 0
        return self.env.reset(**options)

    def step(self, action: Any) -> Any:
        answer: Any = self.env.step(action)
        self._elapsed_steps += 1
        if answer[2] or self._elapsed_steps < (self._max_episode_steps or np.inf):
            return answer
        return answer[0], answer[1], True, {**(answer[3] or {}), "TimeLimit.truncated": True}


class ObservationWrapper(gym.core.ObservationWrapper):
    """gym's, around an environment of the old API."""

    def reset(self, **options: Any) -> Any:
        return self.observation(self.env.reset(**options))

    def step(self, action: Any) -> Any:
        observation, *rest = self.env.step(action)
        return self.observation(observation), *rest


class RewardWrapper(gym.core.RewardWrapper):
    """gym's, around an environment of the old API."""

    def step(self, action: Any) -> Any:
        observation, reward, *rest = self.env.step(action)
        return observation, self.reward(reward), *rest


class Monitor(_Wrapper):
    """Counts what gym's Monitor counted. It takes that one's arguments, but records no video and touches no file."""

    def __init__(self, env: _Env, *_: object, **__: object) -> None:
        super().__init__(env)
        self._finished: list[tuple[float, int]] = []
        self._reward, self._length, self._steps = 0.0, 0, 0

    def reset(self, **options: Any) -> Any:
        self._reward, self._length = 0.0, 0
        return self.env.reset(**options)

    def step(self, action: Any) -> Any:
        answer = self.env.step(action)
        self._reward, self._length, self._steps = self._reward + answer[1], self._length + 1, self._steps + 1
        if any(answer[2:-1]):
            self._finished.append((self._reward, self._length))
        return answer

    def get_episode_rewards(self) -> list[float]:
        return [reward for reward, _ in self._finished]

    def get_episode_lengths(self) -> list[int]:
        return [length for _, length in self._finished]

    def get_total_steps(self) -> int:
        return self._steps


class _NewApi(_Wrapper):
    def reset(self, *, seed: int | None = None, **options: Any) -> Any:
        if seed is not None:
            _seed(self.env, seed)
        return split_reset(self.env, self.env.reset(**options))

    def step(self, action: Any) -> Any:
        observation, reward, terminated, ended, info = split_step(self.env, self.env.step(action))
        return observation, reward, terminated, ended and not terminated, info


def wrapper(kind: Callable[..., _Env]) -> Callable[..., _Env]:
    """One of `gym.wrappers`, for an environment of the old API: `wrapper(FlattenObservation)(env)`."""
    return lambda env, *args, **kwargs: _Made(kind(_NewApi(env), *args, **kwargs))
