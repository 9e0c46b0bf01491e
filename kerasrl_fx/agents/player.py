"""What an agent knows of n running episodes: the window of observations and what is allowed now."""

from typing import Any

import numpy as np

from kerasrl_fx.agents.experience import Transitions, anything_allowed
from kerasrl_fx.compat.actions import ActionChannel, overruled
from kerasrl_fx.compat.envs import Step

_SAVED = ("state", "allowed", "age", "total", "number", "over", "notes")


class Player:
    def __init__(self, agent: Any, size: int, channel: ActionChannel) -> None:
        self.agent, self.size, self._channel = agent, size, channel
        self.decider = agent._new_decider(size)
        self.state: Any = None  # (n, window_length, ...)
        self.allowed: np.ndarray | None = None
        self.age = np.zeros(size, np.int64)
        self.total = np.zeros(size)
        self.number = np.zeros(size, np.int64)
        self.over = np.ones(size, bool)
        self.notes: dict[str, np.ndarray] = {}  # what the agent keeps for each episode, such as its noise
        self._streams = np.arange(size)
        self._window = agent.window_length

    def begin(self, which: np.ndarray, observation: np.ndarray, info: dict[str, Any]) -> None:
        """Start new episodes in the rows `which`."""
        self.decider.limits.reset(which)
        frame, allowed = self._look(observation, self._channel.for_agent(info))
        if self.state is None:
            self.state = np.zeros((self.size, self._window, *frame.shape[1:]), frame.dtype)
        self.state = self.state.copy()
        if not self.agent.window_spans_episodes:
            self.state[which] = np.zeros((), self.state.dtype)
        self.state[which, -1] = frame[which]
        like = allowed if allowed is not None else self.allowed
        if like is not None:
            merged = anything_allowed(self.size, like) if self.allowed is None else self.allowed.copy()
            merged[which] = anything_allowed(1, like) if allowed is None else allowed[which]
            self.allowed = merged
        self.age = np.where(which, 0, self.age)
        self.total[which] = 0
        self.over = self.over & ~which

    @property
    def starting(self) -> np.ndarray:
        """The rows whose next action is their episode's first."""
        return np.asarray(self.age == 0)

    def advance(self, proposal: np.ndarray, action: np.ndarray, step: Step) -> Transitions:
        info = self._channel.for_agent(step.info, action)
        if self.decider.limits.limits and (forced := overruled(info, action)):
            self.decider.limits.overrule(*forced)
        frame, allowed = self._look(step.observation, info)
        state = frame[:, None] if self._window == 1 else np.concatenate([self.state[:, 1:], frame[:, None]], axis=1)
        transitions = Transitions(
            self._streams, self.age, self.state, self.allowed, proposal, action,
            step.reward, step.terminated, step.ended, state, allowed,
        )  # fmt: skip
        self.state, self.allowed, self.age, self.over = state, allowed, self.age + 1, step.ended
        self.total += step.reward
        return transitions

    def _look(self, observation: np.ndarray, info: dict[str, Any]) -> tuple[np.ndarray, np.ndarray | None]:
        agent, decider = self.agent, self.decider
        if agent.continuous:
            allowed = decider.allowed_range(agent.nb_actions, info.get("action_range"))
        else:
            allowed = decider.allowed_actions(agent.nb_actions, info.get("action_mask"))
        if decider.limits.observed:
            if observation.ndim != 2 or observation.dtype.names:
                raise ValueError("A limit with observed=True needs observations that are flat vectors.")
            features = decider.limits.features(agent.nb_actions, not agent.continuous)
            observation = np.concatenate([observation, features], axis=1)
        return observation, allowed

    def get_state(self) -> dict[str, Any]:
        limits = self.decider.limits
        return {name: getattr(self, name) for name in _SAVED} | {"limits": [limits.current, *limits.memories]}

    def set_state(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in _SAVED})
        self.decider.limits.current, *self.decider.limits.memories = state["limits"]
