"""The API that keras-rl2's loop speaks: `reset()` gives an observation, and `step()` four values."""

import warnings
from collections.abc import Callable
from inspect import signature
from typing import Any

import numpy as np

from kerasrl_fx.compat.gyms.wrappers import Environment, is_a, layers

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


def draw(env: Any, mode: str | None = "human", **options: Any) -> Any:
    """The old API's `render(mode)`. Without a mode, it is the one that `env` was made with, or else "human".

    A picture that cannot be shown gives a warning, since that is no reason to lose a training run.
    """
    try:
        own = next((each for each in layers(env) if not _passes_render_on(each)), env)
        if "mode" in signature(own.render).parameters:
            return own.render(**{"mode": mode} if mode else {}, **options)
        return _draw_without_mode(own, mode)
    except Exception as error:
        missing = isinstance(error, ImportError | NotImplementedError) or is_a(error, "DependencyNotInstalled")
        if not missing or mode not in (None, "human"):
            raise
        warnings.warn(f"Nothing is drawn: {str(error) or 'the environment has no render().'}", stacklevel=2)


def _passes_render_on(layer: object) -> bool:
    render = getattr(type(layer), "render", None)
    return render is None or (is_a(layer, "Wrapper") and render.__module__.startswith(("gym.", "gymnasium.")))


def _draw_without_mode(env: Any, mode: str | None) -> Any:
    """The new API fixes the mode when the environment is made, but reads it again at each `render`."""
    made_with, modes = getattr(env, "render_mode", None), getattr(env, "metadata", {}).get("render_modes", ())
    if made_with == "human" == (mode or made_with):
        return None  # it draws by itself at each step
    mode = mode or made_with or "human"
    if mode == made_with or not modes:
        return env.render()
    if mode == "human" and mode not in modes:
        raise NotImplementedError(f"the environment's render modes are {modes}.")
    as_text = mode == "human" and "ansi" in modes  # as gym's text games showed themselves
    if mode == "human" and not as_text and (made_with or is_a(env, "AtariEnv")):
        raise NotImplementedError('make the environment with render_mode="human".')
    if is_a(env, "PendulumEnv") and env.last_u is not None:
        env.last_u = float(env.last_u)  # on NumPy 2 it stays a float32, which pygame refuses
    env.render_mode = "ansi" if as_text else mode
    try:
        return print(env.render()) if as_text else env.render()
    finally:
        env.render_mode = made_with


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
        return self._translated(self.env.step(action + self._offset if self._offset else action))

    def _translated(self, answer: Any) -> Any:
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


class OldApiIfNew(OldApi):
    """Passes on the steps of an environment that speaks the old API already, with all of their `info`."""

    def _translated(self, answer: Any) -> Any:
        translated = super()._translated(answer)
        return answer if len(answer) == 4 else translated
