"""Old gym, gym 0.26, Gymnasium and Gymnasium vector environments behind one batched interface."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import iterate

from kerasrl_fx import checks
from kerasrl_fx.compat import observations
from kerasrl_fx.compat.actions import CONTROL_KEYS, batched_info
from kerasrl_fx.compat.gym_api import skip_broken_checker, split_reset, split_step


class Step(NamedTuple):
    """What n environments answered. Where an episode ended, `observation` is its last."""

    observation: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    ended: np.ndarray
    info: dict[str, Any]
    sent: Any


@dataclass(frozen=True)
class EpisodeOptions:
    """keras-rl's arguments that shape a single environment's episodes."""

    action_repetition: int = 1
    nb_max_episode_steps: int | None = None
    nb_max_start_steps: int = 0
    start_step_policy: Callable[[Any], Any] | None = None
    visualize: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        checks.whole("action_repetition", self.action_repetition)


class Envs:
    """One environment as a batch of one."""

    size = 1
    restarts_on_step = False

    def __init__(self, env: Any, processor: Any, options: EpisodeOptions, events: Any) -> None:
        self.env, self.processor, self.options, self.events = env, processor, options, events
        self.steps = 0
        self._info: dict[str, Any] = {}
        self._earlier_infos: list[dict[str, Any]] = []
        skip_broken_checker(env)

    def reset(self, which: np.ndarray, seed: int | None, rng: Any) -> tuple[np.ndarray, dict[str, Any]]:
        """Start new episodes in `which`. Only those rows of the result mean anything."""
        observation = self._reset(seed)
        most = self.options.nb_max_start_steps
        for _ in range(rng.randint(most) if most else 0):
            policy = self.options.start_step_policy
            action = policy(observation) if policy else self.env.action_space.sample()
            observation, _, _, ended = self._step(self._translate(action))
            if ended:
                warnings.warn("An episode ended during its start steps: lower nb_max_start_steps.", stacklevel=2)
                observation = self._reset(None)
                break
        self.steps = 0
        return observations.stack([observation]), batched_info(self._info)

    def _reset(self, seed: int | None) -> Any:
        if seed is not None and {"seed", "kwargs"} & set(signature(self.env.reset).parameters):
            answer = self.env.reset(seed=seed)
        else:
            answer = self.env.reset()
        observation, self._info = split_reset(self.env, answer)
        return self.processor.process_observation(observation) if self.processor else observation

    def _translate(self, action: Any) -> Any:
        return self.processor.process_action(action) if self.processor else action

    def _step(self, action: Any) -> tuple[Any, float, bool, bool]:
        self.events.action_begin(action)
        answer = self.env.step(action)
        observation, reward, terminated, ended, info = split_step(self.env, answer)
        if self.options.visualize and len(answer) == 4:  # the newer API draws by itself, in render_mode="human"
            self.env.render(mode="human")
        if self.processor:
            observation, reward, done, info = self.processor.process_step(observation, reward, ended, info)
            terminated, ended = done and (terminated or not ended), done or ended
        self._info = info
        self.events.action_end(action)
        return observation, reward, terminated, ended

    def step(self, actions: np.ndarray) -> Step:
        action = self._translate(actions.item() if actions.ndim == 1 else actions[0].copy())
        observation, reward, terminated, ended = self._step(action)
        self._earlier_infos = []
        while not ended and len(self._earlier_infos) + 1 < self.options.action_repetition:
            self._earlier_infos.append(self._info)
            observation, more, terminated, ended = self._step(action)
            reward = reward + more
        self.steps += 1
        ended = ended or self.steps == self.options.nb_max_episode_steps
        return Step(
            observations.stack([observation]),
            np.array(reward, np.float64).reshape(1),
            np.array([terminated], bool),
            np.array([ended], bool),
            batched_info(self._info) if self._info else {},
            [action],
        )

    def scalar_info(self, index: int) -> dict[str, float]:
        """The numbers in the last step's `info`, summed over repeated actions as keras-rl logs them."""
        totals: dict[str, float] = {}
        for info in (*self._earlier_infos, self._info):
            for key, value in info.items():
                if isinstance(value, int | float | np.integer | np.floating | np.bool_):
                    totals[key] = totals.get(key, 0) + float(value)
        return totals


class VectorEnvs(Envs):
    """A Gymnasium vector environment, in any of its autoreset modes."""

    def __init__(self, env: VectorEnv, processor: Any, options: EpisodeOptions, events: Any) -> None:
        if options != EpisodeOptions():
            raise ValueError(
                "action_repetition, nb_max_episode_steps and nb_max_start_steps need a single environment. "
                "For a vector environment, wrap each sub-environment instead (for example in TimeLimit)."
            )
        super().__init__(env, processor, options, events)
        self.size = env.num_envs
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self.restarts_on_step = self._mode is AutoresetMode.NEXT_STEP
        self._restarted: tuple[Any, dict[str, Any]] | None = None

    def reset(self, which: np.ndarray, seed: int | None, rng: Any) -> tuple[np.ndarray, dict[str, Any]]:
        if self._restarted is not None:
            observation, info = self._restarted
        else:
            observation, info = self.env.reset(seed=seed, options=None if which.all() else {"reset_mask": which})
        if self.processor:
            observation = [self.processor.process_observation(row) for row in self._rows(observation)]
        return self._stack(observation), _with_defaults(info)

    def _rows(self, observation: Any) -> list[Any]:
        return observation if isinstance(observation, list) else list(iterate(self.env.observation_space, observation))

    def _stack(self, observation: Any) -> np.ndarray:
        if isinstance(observation, np.ndarray):
            return observations.as_numbers(observation)
        return observations.stack(self._rows(observation))

    def step(self, actions: np.ndarray) -> Step:
        sent = np.array([self._translate(action) for action in actions]) if self.processor else actions.copy()
        self.events.action_begin(sent)
        observation, reward, terminated, truncated, info = self.env.step(sent)
        self.events.action_end(sent)
        ended = terminated | truncated
        if self._mode is AutoresetMode.SAME_STEP and ended.any():
            self._restarted = observation, info
            observation = [info["final_obs"][i] if ended[i] else row for i, row in enumerate(self._rows(observation))]
            info = _with_final_rows(info)
        self._info = info
        if self.processor:
            rows = zip(self._rows(observation), reward, ended, map(self.scalar_info, range(self.size)), strict=True)
            observation, reward, done, _ = map(
                list, zip(*(self.processor.process_step(*row) for row in rows), strict=True)
            )
            terminated = np.array(done) & (terminated | ~ended)
        reward = np.asarray(reward, np.float64)
        return Step(self._stack(observation), reward, terminated, ended, _with_defaults(info), sent)

    def scalar_info(self, index: int) -> dict[str, float]:
        return {
            key: values[index]
            for key, values in self._info.items()
            if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biuf" and key[0] != "_"
        }


def _with_final_rows(info: dict[str, Any]) -> dict[str, Any]:
    """`info` with the rows of ended episodes taken from their last step, not from the reset after it."""
    merged, final = dict(info), info["final_info"]
    for key in CONTROL_KEYS:
        if key in final and key in info:
            merged[key] = info[key].copy()
            merged[key][final[f"_{key}"]] = final[key][final[f"_{key}"]]
    return merged


def _with_defaults(info: dict[str, Any]) -> dict[str, Any]:
    """Gymnasium fills the rows of environments that gave no mask with zeros, which would forbid all."""
    for key, anything in (("action_mask", True), ("action_range", [[-np.inf], [np.inf]])):
        given = info.get(f"_{key}")
        if given is not None and not given.all():
            info = {**info, key: info[key].copy()}
            info[key][~given] = anything
    return info


def batched(env: Any, processor: Any, options: EpisodeOptions, events: Any) -> Envs:
    if isinstance(env, VectorEnv):
        return VectorEnvs(env, processor, options, events)
    if getattr(env, "is_vector_env", False) is True:
        raise ValueError("gym's vector environments are not supported: use gymnasium.make_vec.")
    return Envs(env, processor, options, events)
