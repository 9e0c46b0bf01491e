"""Tells keras-rl's and Keras' callbacks what happens in the loop."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import keras
import numpy as np
from rl.callbacks import Callback

from kerasrl_fx.agents.callbacks import TensorBoardLogger
from kerasrl_fx.agents.experience import Transitions

# What a Keras callback calls the same moment.
_KERAS_NAMES = {
    "on_episode_begin": "on_epoch_begin",
    "on_episode_end": "on_epoch_end",
    "on_step_begin": "on_batch_begin",
    "on_step_end": "on_batch_end",
}


def for_agents(callbacks: Iterable[Any]) -> list[Any]:
    """Keras' TensorBoard inspects a Keras model, which an agent is not, so ours stands in for it."""
    return [
        TensorBoardLogger(each.log_dir) if isinstance(each, keras.callbacks.TensorBoard) else each for each in callbacks
    ]


def tick_listeners(callbacks: Iterable[Any]) -> list[Callable[[], None]]:
    return [each.on_tick_end for each in callbacks if hasattr(each, "on_tick_end")]


class Events:
    """Episodes are numbered as they begin. Those from `nb_episodes` on are played but not reported."""

    concurrent = False

    def __init__(self, agent: Any, env: Any, callbacks: Iterable[Any], params: dict[str, int]) -> None:
        self.agent = agent
        self.history = keras.callbacks.History()
        self.callbacks = [*for_agents(callbacks), self.history]
        for callback in self.callbacks:
            callback.set_model(agent)
            callback.set_params(params)
            if hasattr(callback, "_set_env"):
                callback._set_env(env)
        self.begun = self.finished = 0
        self._nb_episodes = params.get("nb_episodes", math.inf)
        self._listeners = {name: self._overriding(name) for name in (*_KERAS_NAMES, "on_action_begin", "on_action_end")}
        self.wants_steps = bool(self._listeners["on_step_begin"] or self._listeners["on_step_end"])
        self._tick_listeners = tick_listeners(self.callbacks)
        self._info_keys: dict[str, float] = {}

    def _overriding(self, name: str) -> list[Callable[..., None]]:
        """The callbacks' methods that do something, so that the rest cost nothing."""
        idle = (getattr(Callback, name), getattr(keras.callbacks.Callback, _KERAS_NAMES.get(name, name), None))
        methods = (
            getattr(each, name, None) or getattr(each, _KERAS_NAMES.get(name, name), None) for each in self.callbacks
        )
        return [method for method in methods if method and getattr(method, "__func__", method) not in idle]

    def _tell(self, name: str, subject: Any, logs: dict[str, Any]) -> None:
        for method in self._listeners[name]:
            method(subject, logs)

    def run_begin(self) -> None:
        for callback in self.callbacks:
            callback.on_train_begin({})

    def run_end(self, did_abort: bool) -> None:
        self.history.did_abort = did_abort
        for callback in self.callbacks:
            callback.on_train_end({"did_abort": did_abort})

    def action_begin(self, action: Any) -> None:
        for method in self._listeners["on_action_begin"]:
            method(action, {})

    def action_end(self, action: Any) -> None:
        for method in self._listeners["on_action_end"]:
            method(action, {})

    def episodes_begin(self, player: Any, which: np.ndarray, resumed: bool = False) -> None:
        for row in np.flatnonzero(which):
            if not resumed:
                player.number[row] = self.begun
                self.begun += 1
            if player.number[row] < self._nb_episodes:
                self._tell("on_episode_begin", int(player.number[row]), {})

    def step_begin(self, age: int) -> None:
        self._tell("on_step_begin", age, {})

    def steps_end(self, player: Any, transitions: Transitions, sent: Any, envs: Any, begun: bool) -> None:
        metrics = player.agent.metrics
        for row, age in enumerate(transitions.age.tolist()):
            if age < 0 or player.number[row] >= self._nb_episodes:
                continue
            if not begun:
                self.step_begin(age)
            # keras-rl's loggers crash on a key that comes and goes.
            info = self._info_keys | envs.scalar_info(row)
            self._info_keys = dict.fromkeys(info, math.nan)
            logs = {
                "action": sent[row],
                "observation": transitions.next_state[row, -1],
                "reward": float(transitions.reward[row]),
                "metrics": metrics,
                "episode": int(player.number[row]),
                "info": info,
            }
            self.agent.recent_observation = transitions.state[row, -1]
            self.agent.recent_action = transitions.action[row]
            self._tell("on_step_end", age, logs)

    def tick_end(self) -> None:
        """Once for all environments, so it costs far less than a step callback."""
        for method in self._tick_listeners:
            method()

    def episodes_end(self, player: Any) -> None:
        for row in np.flatnonzero(player.over & (player.number < self._nb_episodes)):
            self.finished += 1
            length = int(player.age[row])
            steps = (
                {"nb_episode_steps": length, "nb_steps": self.agent.step}
                if player.agent.training
                else {"nb_steps": length}
            )
            self._tell("on_episode_end", int(player.number[row]), {"episode_reward": float(player.total[row]), **steps})
