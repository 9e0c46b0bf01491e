"""Makes keras-rl2's own agents act through a decider.

They never tell a policy that an episode ended, swap it for a greedy one in `test()`, ask for one
action too many and, if they are continuous, take no policy at all.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from rl.policy import Policy

from kerasrl_fx.compat.actions import ActionChannel, batched_info, overruled


class Driver(Policy):
    """Wraps the methods of one agent. `new_decider()` gives the decider for its current mode."""

    def __init__(self, agent: Any, new_decider: Callable[[], Any]) -> None:
        self.agent, self._new_decider = agent, new_decider
        self._decider: Any = None
        self._training = False  # the mode that the decider was made for
        self._info: dict[str, Any] = {}
        self._channel = ActionChannel(None, None, 0, False)
        self._chosen: Any = None
        self._episode_over = False
        choosing = ("select_action", self._constrain) if hasattr(agent, "select_action") else ("forward", self._forward)
        for name, hook in (choosing, ("backward", self._backward), ("reset_states", self._reset)):
            self._wrap(name, hook)
        self._wrap("fit", self._run)
        self._wrap("test", self._run)

    def _wrap(self, name: str, hook: Callable[..., Any]) -> None:
        method = getattr(self.agent, name)
        setattr(self.agent, name, wraps(method)(lambda *args, **kwargs: hook(method, *args, **kwargs)))

    @property
    def decider(self) -> Any:
        if self._decider is None or self._training != self.agent.training:
            self._decider, self._training = self._new_decider(), self.agent.training
        return self._decider

    def _run(self, method: Callable[..., Any], env: Any, *args: Any, **kwargs: Any) -> Any:
        self._new_decider().start(env)
        agent = self.agent
        self._channel = ActionChannel(
            env, agent.processor, getattr(agent, "nb_actions", 0), hasattr(agent, "select_action")
        )
        return method(_Tap(env, self._hear), *args, **kwargs)

    def _hear(self, info: dict[str, Any]) -> None:
        self._info = self._channel.for_agent(batched_info(info), self._chosen)
        if self._chosen is not None and (forced := overruled(self._info, self._chosen)):
            self.decider.limits.overrule(*forced)

    def _reset(self, method: Callable[[], None]) -> None:
        self._decider, self._chosen, self._info, self._episode_over = None, None, {}, False
        method()

    def _backward(self, method: Callable[..., Any], reward: float, terminal: bool = False) -> Any:
        self._episode_over = bool(terminal)
        return method(reward, terminal)

    def _forward(self, method: Callable[[Any], Any], observation: Any) -> Any:
        self._decider = self.decider  # built while the real policies are in place
        policies = {name: getattr(self.agent, name) for name in ("policy", "test_policy") if hasattr(self.agent, name)}
        try:
            for name in policies:
                setattr(self.agent, name, self)
            return method(observation)
        finally:
            for name, policy in policies.items():
                setattr(self.agent, name, policy)

    def select_action(self, q_values: np.ndarray) -> int:
        allowed = self.decider.allowed_actions(len(q_values), self._info.get("action_mask"))
        self._chosen = self.decider.choose(q_values[None], allowed, commit=not self._episode_over)
        return int(self._chosen[0])

    def _constrain(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        proposal = np.asarray(method(*args, **kwargs))
        if proposal.dtype.kind != "f":
            raise ValueError(f"{type(self.agent).__name__} has neither Q-values nor continuous actions to limit.")
        allowed = self.decider.allowed_range(proposal.size, self._info.get("action_range"))
        self._chosen = self.decider.constrain(proposal[None], allowed, self._channel.bounds, not self._episode_over)
        return self._chosen[0].copy()


class _Tap:
    """Passes an environment through, and reports each `info`."""

    def __init__(self, env: Any, hear: Callable[[dict[str, Any]], None]) -> None:
        self._env, self._hear = env, hear

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def reset(self) -> Any:
        observation = self._env.reset()
        self._hear(getattr(self._env, "full_info", {}))
        return observation

    def step(self, action: Any) -> Any:
        observation, reward, done, info = self._env.step(action)
        self._hear(getattr(self._env, "full_info", info))
        return observation, reward, done, {key: value for key, value in info.items() if np.isscalar(value)}
