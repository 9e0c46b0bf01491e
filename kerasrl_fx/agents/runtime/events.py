"""Counts steps and episodes, and tells keras-rl's and Keras' callbacks of them."""

import math
import threading
from collections.abc import Callable, Iterable, Sequence

import keras
import numpy as np
from rl.callbacks import Callback

from kerasrl_fx.agents.replay.experience import Transitions
from kerasrl_fx.agents.runtime.actor import Actor
from kerasrl_fx.agents.runtime.learner import Learner
from kerasrl_fx.compat.gyms.envs import Envs

# What a Keras callback calls the same moment.
_KERAS_NAMES = {
    "on_episode_begin": "on_epoch_begin",
    "on_episode_end": "on_epoch_end",
    "on_step_begin": "on_batch_begin",
    "on_step_end": "on_batch_end",
}


def listeners(callbacks: Iterable[Callback], name: str) -> list[Callable[..., None]]:
    """The callbacks' methods that do something at this moment, so that the rest cost nothing."""
    in_keras = _KERAS_NAMES.get(name, name)
    idle = vars(Callback).get(name), vars(keras.callbacks.Callback).get(in_keras)
    methods = (getattr(each, name, None) or getattr(each, in_keras, None) for each in callbacks)
    return [method for method in methods if method and getattr(method, "__func__", method) not in idle]


class Events:
    """Episodes are numbered as they begin. Those from `nb_episodes` on are played but not reported.

    Callbacks are written for one thread, so actors in several take turns here.
    """

    concurrent = False

    def __init__(self, learner: Learner, env: object, callbacks: Iterable[Callback], params: dict[str, int]) -> None:
        self._learner, self._agent, self._turn = learner, learner.agent, threading.RLock()
        self.history = keras.callbacks.History()
        self._callbacks = [*callbacks, self.history]
        for callback in self._callbacks:
            callback.set_model(learner.agent)
            callback.set_params(params)
            if hasattr(callback, "_set_env"):
                callback._set_env(env)
        self.begun = self.finished = 0
        self._nb_episodes = params.get("nb_episodes", math.inf)
        self._listeners = {name: listeners(self._callbacks, name) for name in _KERAS_NAMES}
        self.wants_steps = bool(self._listeners["on_step_begin"] or self._listeners["on_step_end"])
        self.action_watchers = (
            listeners(self._callbacks, "on_action_begin"),
            listeners(self._callbacks, "on_action_end"),
        )
        self.tick_listeners = listeners(self._callbacks, "on_tick_end")
        self._info_keys: dict[str, float] = {}

    def _tell(self, name: str, subject: int, logs: dict[str, object]) -> None:
        for method in self._listeners[name]:
            method(subject, logs)

    def run_begin(self) -> None:
        for callback in self._callbacks:
            callback.on_train_begin({})

    def run_end(self, did_abort: bool) -> None:
        self.history.did_abort = did_abort
        for callback in self._callbacks:
            callback.on_train_end({"did_abort": did_abort})

    def episodes_begin(self, actor: Actor, which: np.ndarray) -> None:
        with self._turn:
            for row in np.flatnonzero(which):
                actor.number[row] = self.begun
                self.begun += 1
                if actor.number[row] < self._nb_episodes:
                    self._tell("on_episode_begin", int(actor.number[row]), {})
                    self._agent.reset_states()

    def episodes_resume(self, actor: Actor) -> None:
        self.begun = int(actor.number.max()) + 1
        for number in actor.number[~actor.over].tolist():
            self._tell("on_episode_begin", number, {})

    def step_begin(self, age: int) -> None:
        self._tell("on_step_begin", age, {})

    def tick_end(
        self,
        actor: Actor,
        transitions: Transitions,
        live: int,
        sent: Sequence[object] | np.ndarray,
        envs: Envs,
        announced: bool,
        any_over: bool,
    ) -> None:
        with self._turn:
            agent, self._learner.latest = self._agent, actor.metrics
            agent.step += live
            if actor.size == 1:  # third-party policies read these
                agent.recent_observation, agent.recent_action = transitions.state[0, -1], transitions.action[0]
            if self.wants_steps:
                self._steps_end(actor, transitions, sent, envs, announced)
            if any_over:
                self._episodes_end(actor)
            for method in self.tick_listeners:  # once for all environments, so far cheaper than a step callback
                method()

    def _steps_end(
        self, actor: Actor, transitions: Transitions, sent: Sequence[object] | np.ndarray, envs: Envs, announced: bool
    ) -> None:
        agent, metrics = self._agent, self._learner.metrics()
        for row, age in enumerate(transitions.age.tolist()):
            if age < 0 or actor.number[row] >= self._nb_episodes:
                continue
            if not announced:
                self.step_begin(age)
            info = self._info_keys | envs.scalar_info(row)  # keras-rl's loggers crash on a key that comes and goes
            self._info_keys = dict.fromkeys(info, math.nan)
            logs = {
                "action": sent[row],
                "observation": transitions.next_state[row, -1],
                "reward": float(transitions.reward[row]),
                "metrics": metrics,
                "episode": int(actor.number[row]),
                "info": info,
            }
            agent.recent_observation, agent.recent_action = transitions.state[row, -1], transitions.action[row]
            self._tell("on_step_end", age, logs)

    def _episodes_end(self, actor: Actor) -> None:
        for row in np.flatnonzero(actor.over & (actor.number < self._nb_episodes)):
            self.finished += 1
            length = int(actor.age[row])
            steps = (
                {"nb_episode_steps": length, "nb_steps": self._agent.step} if actor.training else {"nb_steps": length}
            )
            self._tell("on_episode_end", int(actor.number[row]), {"episode_reward": float(actor.total[row]), **steps})
