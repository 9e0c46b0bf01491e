"""Policies that limit how often, and how far, an action may change."""

import math
from typing import Any

import numpy as np
from rl.core import Agent
from rl.policy import EpsGreedyQPolicy, Policy
from rl.util import get_object_config

from kerasrl_fx import checks
from kerasrl_fx.compat.own_agents import Driver
from kerasrl_fx.policies import choice
from kerasrl_fx.policies.decider import Decider, in_force, is_limit, nest
from kerasrl_fx.storage import storable

_LONG_AGO = 2**40


class Limit(Policy):
    """A rule with a little memory: how far may the action move now?

    Subclasses describe the rule as pure functions of an (n, k) memory array. `LimitState` holds the
    arrays, so one policy object serves any number of environments.
    """

    dead_band = 0.0
    unsaved = ("_alone",)
    metric_prefix = ""

    def __init__(self, inner_policy: Any, initial_action: Any, observed: bool, seed: int | None) -> None:
        if inner_policy is not None and not callable(getattr(inner_policy, "select_action", None)):
            raise ValueError(f"inner_policy must be a Policy or None, not {inner_policy!r}.")
        if isinstance(inner_policy, type):
            raise ValueError(f"inner_policy must be an instance: write {inner_policy.__name__}().")
        if initial_action is not None:
            for value in np.ravel(initial_action):
                checks.number("initial_action", value)
        self.initial_action = initial_action
        self.observed = observed
        self.seed = seed
        self.rng = choice.seeded(seed)
        self.agent = None
        self.tally = np.zeros(3, np.int64)  # decisions, blocked choices, changes
        self._alone: Decider | None = None
        self.inner_policy = inner_policy  # last: from here on, unknown attributes go to it

    def blank(self, size: int) -> np.ndarray:
        """The memory at an episode's start."""
        return np.zeros((size, 0), np.int64)

    def sample(self, size: int, rng: Any) -> np.ndarray:
        """Memories that could occur in an episode."""
        return self.blank(size)

    def radius(self, memory: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def advance(self, memory: np.ndarray, changed: np.ndarray) -> np.ndarray:
        return memory

    def features(self, memory: np.ndarray) -> np.ndarray:
        return memory

    # LinearAnnealedPolicy reads and writes the annealed attribute on the policy directly inside it.
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or vars(self).get("inner_policy") is None:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return getattr(self.inner_policy, name)

    def __setattr__(self, name: str, value: Any) -> None:
        inner = vars(self).get("inner_policy")
        if inner is not None and name not in vars(self) and hasattr(inner, name):
            setattr(inner, name, value)
        else:
            super().__setattr__(name, value)

    def _set_agent(self, agent: Any) -> None:
        self.agent = agent
        if self.inner_policy is not None:
            self.inner_policy._set_agent(agent)
        _drive(agent)

    def select_action(self, q_values: Any = None, **kwargs: Any) -> Any:
        """Give `q_values=` for a discrete action, or `action=` for a continuous one."""
        if q_values is not None:
            kwargs["q_values"] = q_values
        if (applied := in_force.get()) is not None:
            if self not in applied:
                raise ValueError(f"The agent cannot find this {type(self).__name__}. Put it around your own policy.")
            if self.inner_policy is not None:
                return self.inner_policy.select_action(**kwargs)
            return np.argmax(kwargs["q_values"]) if "q_values" in kwargs else kwargs["action"]
        self._alone = self._alone or Decider(self, 1)
        if "q_values" in kwargs:
            q = choice.as_row(kwargs["q_values"])
            return int(self._alone.choose(q, self._alone.allowed_actions(q.shape[1], None))[0])
        if "action" not in kwargs:
            raise ValueError("select_action needs q_values= (discrete) or action= (continuous).")
        proposal = np.asarray(kwargs["action"], np.float64)
        allowed = self._alone.allowed_range(proposal.size, None)
        return self._alone.constrain(proposal.reshape(1, -1), allowed, None).reshape(proposal.shape)

    select_action.only_limits = True  # type: ignore[attr-defined]

    def reset_states(self) -> None:
        """Start a new episode, when you call `select_action` yourself. Agents need no such call."""
        self._alone = None

    def clear_metrics(self) -> None:
        self.tally[:] = 0

    @property
    def metrics_names(self) -> list[str]:
        own = [f"{self.metric_prefix}_blocked", f"{self.metric_prefix}_change_rate"]
        return [*own, *(self.inner_policy.metrics_names if self.inner_policy else [])]

    @property
    def metrics(self) -> list[float]:
        """Shares of the decisions since `fit` or `test` began."""
        own = self.tally[1:] / max(self.tally[0], 1)
        return [*own.tolist(), *(self.inner_policy.metrics if self.inner_policy else [])]

    def get_config(self) -> dict[str, Any]:
        return {
            "inner_policy": get_object_config(self.inner_policy),
            "initial_action": np.asarray(self.initial_action).tolist(),
            "observed": self.observed,
            "seed": self.seed,
        }


@storable
class ActionChangeLimitedPolicy(Limit):
    """In any `window` consecutive decisions, at most `max_changes` differ from the one before.

    With no `initial_action` an episode's first choice is free. `max_changes=1` is a minimum hold.
    A continuous move of at most `dead_band` is no change and keeps the old action. With
    `observed=True` the agent appends the limit's state to each observation (see `observed_size`).
    """

    metric_prefix = "change_limit"

    def __init__(
        self,
        inner_policy: Any,
        max_changes: int,
        window: int,
        initial_action: Any = None,
        *,
        dead_band: float = 0.0,
        observed: bool = False,
        seed: int | None = None,
    ) -> None:
        self.max_changes = checks.whole("max_changes", max_changes, low=0)
        self.window = checks.whole("window", window)
        self.dead_band = checks.number("dead_band", dead_band, 0)
        super().__init__(inner_policy, initial_action, observed, seed)

    # The memory holds how many decisions ago each of the latest changes was made, newest first.
    def blank(self, size: int) -> np.ndarray:
        return np.full((size, self._slots), _LONG_AGO)

    @property
    def _slots(self) -> int:
        return max(1, math.ceil(min(self.max_changes, self.window)))

    def sample(self, size: int, rng: Any) -> np.ndarray:
        span = self.window * (0.5 + 3 * rng.random((size, 1)))
        return np.sort(1 + (rng.random((size, self._slots)) * span).astype(np.int64), axis=1)

    def radius(self, memory: np.ndarray) -> np.ndarray:
        return np.where((memory < self.window).sum(axis=1) + 1 <= self.max_changes, np.inf, 0.0)

    def advance(self, memory: np.ndarray, changed: np.ndarray) -> np.ndarray:
        if memory.shape[1] < self._slots:  # annealing has raised max_changes
            memory = np.concatenate([memory, self.blank(len(memory))[:, memory.shape[1] :]], axis=1)
        pushed = np.zeros_like(memory)
        pushed[:, 1:] = memory[:, :-1]
        return np.where(changed[:, None], pushed, memory) + 1

    def features(self, memory: np.ndarray) -> np.ndarray:
        waits = np.maximum(1 - memory / self.window, 0)
        return np.concatenate([waits, waits[:, -1:] > 0], axis=1)

    def get_config(self) -> dict[str, Any]:
        own = {"max_changes": self.max_changes, "window": self.window, "dead_band": self.dead_band}
        return {**super().get_config(), **own}


@storable
class ActionStepLimitedPolicy(Limit):
    """No action is further than `max_step` from the one before, in the action's own units.

    Discrete policies choose among the allowed actions. Continuous actions are projected, each
    component on its own.
    """

    metric_prefix = "step_limit"

    def __init__(
        self,
        inner_policy: Any,
        max_step: float,
        initial_action: Any = None,
        *,
        observed: bool = False,
        seed: int | None = None,
    ) -> None:
        self.max_step = checks.number("max_step", max_step, 0)
        super().__init__(inner_policy, initial_action, observed, seed)

    def radius(self, memory: np.ndarray) -> np.ndarray:
        return np.full(len(memory), self.max_step)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "max_step": self.max_step}


def observed_size(policy: Any, action_size: int = 1) -> int:
    """How many inputs the limits with `observed=True` append to each observation."""
    sizes = [each.features(each.blank(1)).shape[1] for each in nest(policy) if is_limit(each) and each.observed]
    return action_size + sum(sizes) if sizes else 0


def attach(policy: Any, agent: Any) -> Any:
    """Give `policy` to an agent, even one that takes none, such as keras-rl's DDPG. Returns the agent.

    A limit with `inner_policy=None` wraps the agent's own choice.
    """
    if not isinstance(policy, Policy):
        raise ValueError(f"attach(policy, agent) needs a Policy first, not {type(policy).__name__}.")
    *_, innermost = policies = list(nest(policy))
    own = getattr(agent, "policy", None)
    if is_limit(innermost) and not any(own is each for each in policies):
        innermost.inner_policy = own
    agent.policy = policy
    policy._set_agent(agent)
    _drive(agent)
    return agent


def _drive(agent: Any) -> None:
    """Make one of keras-rl2's own agents honour limits, as ours do by themselves."""
    if not isinstance(agent, Agent) or hasattr(agent, "honours_limits"):
        return

    def new_decider() -> Decider:
        exploring = None if hasattr(agent, "select_action") else EpsGreedyQPolicy()
        decider = Decider.for_agent(agent, 1, default=exploring)
        if any(limit.observed for limit in decider.limits.limits):
            raise ValueError("observed=True needs the agents in kerasrl_fx.agents, which run on Keras 3.")
        return decider

    agent.honours_limits = True
    Driver(agent, new_decider)
