"""The part of an agent that its learner, actors and memory read: the settings and the counters."""

import inspect
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np
import rl.core
from numpy.typing import ArrayLike
from rl.policy import GreedyQPolicy, Policy

from kerasrl_fx import checks
from kerasrl_fx.agents.replay.experience import Progress
from kerasrl_fx.agents.runtime import processing
from kerasrl_fx.compat.gyms.observations import Inputs
from kerasrl_fx.compat.gyms.wrappers import Environment
from kerasrl_fx.policies import choice
from kerasrl_fx.policies.driver import LimitAware

_T = TypeVar("_T")


def is_ours(code: object) -> bool:
    return str(code.__module__).startswith("kerasrl_fx.")


class replaceable(Generic[_T]):
    """A property that keras-rl lacks, and whose name a subclass may therefore use for an attribute of its own."""

    def __init__(self, get: Callable[[Any], _T]) -> None:
        self._get, self.__doc__ = get, get.__doc__

    def __get__(self, agent: object, _: type) -> _T:
        return self if agent is None else self._get(agent)  # type: ignore[return-value]


class AgentCore(LimitAware, rl.core.Agent):
    """Settings are plain attributes, named as the constructor's arguments, and may be changed between calls."""

    continuous = False
    outputs_per_action = 1  # of the network that acts
    window_length = 1
    window_spans_episodes = False
    memory_interval = 1

    def __init__(
        self,
        nb_actions: int | None,
        gamma: float,
        policy: Policy | None,
        test_policy: Policy | None,
        processor: rl.core.Processor | None,
        seed: int | None,
    ) -> None:
        self.nb_actions = checks.whole("nb_actions", nb_actions)
        self.gamma = checks.number("gamma", gamma, 0, 1)
        self.processor = processor
        self.seed, self.private_rng = seed, choice.seeded(seed)
        self.training = self.compiled = self.stop_training = False
        self.step = 0
        self.progress = Progress()
        self.training_env: Environment | None = None  # that of the `fit` which is running
        self.action_bounds: np.ndarray | None = None
        self.recent_observation: object = None
        self.recent_action: ArrayLike | None = None
        self.policy = policy
        self.test_policy = test_policy or (None if self.continuous else GreedyQPolicy())

    def default_policy(self) -> Policy | None:
        """What chooses during training, if the user gives no policy or only limits."""
        return None

    @property
    def policy(self) -> Policy:
        return self._policy

    @policy.setter
    def policy(self, policy: Policy | None) -> None:
        self._policy = self._adopt(policy or self.default_policy())

    @property
    def test_policy(self) -> Policy:
        return self._test_policy

    @test_policy.setter
    def test_policy(self, policy: Policy | None) -> None:
        self._test_policy = self._adopt(policy)

    def _adopt(self, policy: Policy | None) -> Policy | None:
        if policy is not None:
            policy._set_agent(self)
        return policy

    @replaceable
    def rng(self) -> np.random.RandomState:
        """The agent's own generator if it has a seed, and otherwise NumPy's global one."""
        return self.private_rng or choice.GLOBAL_RNG

    def process_state_batch(self, batch: object) -> Inputs:
        return processing.network_inputs(processing.as_states(batch), self.processor, self.training)

    def overrides(self, *methods: str) -> bool:
        """Whether the user has replaced any of these methods, in a subclass or on the agent."""
        return not all(is_ours(getattr(self, name)) for name in methods)

    def arguments(self) -> dict[str, Any]:
        """The constructor's arguments, as they stand now."""
        constructors = [vars(cls)["__init__"] for cls in type(self).__mro__ if is_ours(cls) and "__init__" in vars(cls)]
        parameters = [each for one in constructors for each in list(inspect.signature(one).parameters.values())[1:]]
        named = [each.name for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        return {name: getattr(self, name) for name in named}
