"""What an agent knows of n running episodes: the window of observations, and what is allowed now."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kerasrl_fx.agents.replay.experience import Progress, Transitions, anything_allowed
from kerasrl_fx.agents.runtime.core import AgentCore
from kerasrl_fx.compat.gyms import observations
from kerasrl_fx.compat.gyms.actions import ActionChannel, Control
from kerasrl_fx.compat.gyms.envs import Step
from kerasrl_fx.compat.machine import refuse_unless_fits
from kerasrl_fx.policies import choice
from kerasrl_fx.policies.selector import ActionSelector

_NOTHING = np.zeros((1, 0))


class Actor:
    """One set of running episodes. Several can share a learner, each with its own `progress` and `rng`."""

    def __init__(
        self,
        agent: AgentCore,
        size: int,
        channel: ActionChannel,
        progress: Progress | None = None,
        rng: np.random.RandomState | None = None,
    ) -> None:
        self.size, self.channel, self.training = size, channel, agent.training
        self.progress = progress or agent.progress
        self.rng = rng or agent.private_rng or choice.GLOBAL_RNG
        if self.training:
            self.selector = ActionSelector(agent.policy, size, default=agent.default_policy(), rng=self.rng)
        else:  # the test policy chooses, and the training policy's limits still hold
            self.selector = ActionSelector(agent.test_policy, size, inherited=agent.policy, rng=self.rng)
        self.state = _NOTHING  # once `started`, (n, window_length, ...)
        self.inputs: observations.Inputs | None = None  # the latest state, as the network got it
        self.metrics: np.ndarray | None = None  # of this tick's last update
        self.allowed: np.ndarray | None = None
        self.age = np.zeros(size, np.int64)
        self.total = np.zeros(size)
        self.number = np.zeros(size, np.int64)
        self.over = np.ones(size, bool)
        self.notes: dict[str, np.ndarray] = {}  # what the learner keeps for each episode, such as its noise
        self._streams = np.arange(size)
        self._window, self._spans = agent.window_length, agent.window_spans_episodes
        self.nb_actions, self._continuous = agent.nb_actions, agent.continuous
        self._overrule = self.selector.limits.overrule if self.selector.rules else None

    @property
    def started(self) -> bool:
        return self.state is not _NOTHING

    def allowed_after(self, info: Control, action: np.ndarray | None) -> np.ndarray | None:
        """What may be done next in a single environment, before its observation is known."""
        return self.selector.look(
            _NOTHING, self.nb_actions, self._continuous, self.channel.for_agent(info, action, self._overrule)
        )[1]

    def admit(self, action: object) -> Any:
        """One of an episode's random start steps, held to the limits."""
        return self.selector.admit(action, self.allowed_after({}, None), self.channel.bounds)

    def begin(self, which: np.ndarray, observation: np.ndarray, info: Control) -> None:
        """Start new episodes in the rows `which`, whose limits have been reset."""
        frame, allowed = self._look(observation, info, None)
        if not self.started:
            refuse_unless_fits(4 * self._window * frame.nbytes, f"window_length={self._window:,}")
            self.state = np.zeros((self.size, self._window, *frame.shape[1:]), frame.dtype)
        self.state = self.state.copy()
        if not self._spans:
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

    def advance(self, proposal: np.ndarray, action: np.ndarray, step: Step) -> Transitions:
        frame, allowed = self._look(step.observation, step.info, action)
        state = frame[:, None] if self._window == 1 else np.concatenate([self.state[:, 1:], frame[:, None]], axis=1)
        transitions = Transitions(
            self._streams, self.age, self.state, self.allowed, proposal, action,
            step.reward, step.terminated, step.ended, state, allowed,
        )  # fmt: skip
        self.state, self.allowed, self.age, self.over = state, allowed, self.age + 1, step.ended
        self.total += step.reward
        return transitions

    def _look(
        self, observation: np.ndarray, info: Control, action: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        if observation.dtype.names and self.started:
            observation = observations.by_key(observation, self.state.dtype)
        control = self.channel.for_agent(info, action, self._overrule) if info else info
        return self.selector.look(observation, self.nb_actions, self._continuous, control)

    def get_state(self) -> dict[str, np.ndarray]:
        arrays = {"state": self.state, "age": self.age, "total": self.total, "number": self.number, "over": self.over}
        arrays |= {} if self.allowed is None else {"allowed": self.allowed}
        arrays |= {f"notes/{name}": each for name, each in self.notes.items()}
        return {name: each.copy() for name, each in arrays.items()} | self.selector.limits.get_state()

    def accepts(self, state: Mapping[str, np.ndarray]) -> bool:
        return state["state"].shape[:2] == (self.size, self._window) and self.selector.limits.accepts(state)

    def set_state(self, state: Mapping[str, np.ndarray]) -> None:
        if not self.accepts(state):
            raise ValueError("The state of this episode was kept under other limits, or another window_length.")
        self.selector.limits.set_state(state)
        own = {name: each.copy() for name, each in state.items()}
        self.state, self.allowed, self.over = own["state"], own.get("allowed"), own["over"]
        self.age, self.total, self.number = own["age"], own["total"], own["number"]
        self.notes = {name.removeprefix("notes/"): each for name, each in own.items() if name.startswith("notes/")}
