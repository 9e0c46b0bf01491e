"""keras-rl's `forward` and `backward`, for users who run the loop themselves."""

from typing import Any

import numpy as np
from rl.callbacks import Callback

from kerasrl_fx.agents.events import tick_listeners
from kerasrl_fx.agents.player import Player
from kerasrl_fx.compat import observations
from kerasrl_fx.compat.actions import ActionChannel, batched_info
from kerasrl_fx.compat.envs import Step
from kerasrl_fx.compat.gym_api import skip_broken_checker, split_reset, split_step


class ByHand:
    """One episode. A step is stored once its reward and the observation after it are both known."""

    def __init__(self, agent: Any, state: dict[str, Any] | None = None) -> None:
        self.agent, self.training = agent, agent.training
        self._env: OldApi | None = agent.hand_env
        channel = ActionChannel(None, agent.processor, agent.nb_actions, agent.continuous)
        self._player = Player(agent, 1, self._env.channel if self._env else channel)
        self._decided: Any = None
        self._reward: float | None = None
        self._after_terminal = False
        if state:
            self._player.set_state(state["player"])
            self._decided = state["decided"]

    def get_state(self) -> dict[str, Any]:
        return {"player": self._player.get_state(), "decided": self._decided}

    def forward(self, observation: Any, info: dict[str, Any]) -> Any:
        agent, player = self.agent, self._player
        info = self._env.info if self._env else info
        self._frame = observations.stack([observation])
        if self._decided is None:
            player.begin(np.ones(1, bool), self._frame, batched_info(info))
        else:
            self._finish_step(batched_info(info), terminal=False)
        self._decided, self._reward = agent._choose(player, agent._tick(player.state)), None
        action = self._decided[1][0]
        return action.copy() if agent.continuous else int(action)

    def backward(self, reward: float, terminal: bool) -> None:
        self._reward = reward
        # After a time limit, keras-rl's extra `forward` brings the observation to bootstrap from.
        if terminal and self._decided is not None and (self._env is None or self._env.terminated):
            self._finish_step({}, terminal=True)  # nothing is bootstrapped, so any next observation will do
            if self.training:
                self.agent._learn(self.agent._last_states)

    def _finish_step(self, info: dict[str, Any], terminal: bool) -> None:
        (proposal, action), self._decided = self._decided, None
        ended = np.array([terminal])
        step = Step(self._frame, np.array([self._reward or 0.0], np.float64), ended, ended, info, action)
        transitions = self._player.advance(proposal, action, step)
        # keras-rl's convention is one more `forward` and `backward(0, False)` after the end, which is no real step.
        if self._after_terminal and not self._reward and not terminal:
            self._player.age = np.zeros(1, np.int64)
        elif self.training and self._reward is not None:
            # Users who count `agent.step` themselves expect warm-up to follow it.
            progress = self.agent.progress
            progress.learned = progress.seen = max(progress.seen, self.agent.step - 1)
            self.agent._record(transitions, 1)
        self._after_terminal = terminal


class Ticks(Callback):
    """Gives callbacks their `on_tick_end` in keras-rl2's loop, and ends it when one asks to."""

    def __init__(self, callbacks: list[Any]) -> None:
        super().__init__()
        self._listeners = tick_listeners(callbacks)

    def on_step_begin(self, step: int, logs: Any = None) -> None:
        self.on_train_end()
        if self.model.stop_training:
            raise KeyboardInterrupt  # the only way out of that loop

    def on_train_end(self, logs: Any = None) -> None:
        for method in self._listeners:
            method()


class OldApi:
    """Any single environment as keras-rl2's own loop needs it.

    That loop serves subclasses that override `forward` or `backward`, which the compiled one never calls.
    """

    def __init__(self, agent: Any, env: Any) -> None:
        if hasattr(env, "num_envs"):
            raise ValueError(f"{type(agent).__name__} overrides forward or backward, so it needs a single environment.")
        self._env = env
        self.channel = ActionChannel(env, agent.processor, agent.nb_actions, agent.continuous)
        self.info: dict[str, Any] = {}
        self.terminated = False
        skip_broken_checker(env)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def reset(self) -> Any:
        observation, self.info = split_reset(self._env, self._env.reset())
        return observation

    def step(self, action: Any) -> Any:
        observation, reward, self.terminated, ended, self.info = split_step(self._env, self._env.step(action))
        return observation, reward, ended, {}
