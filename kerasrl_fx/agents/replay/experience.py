"""What the loop hands to an agent, and what a memory hands back."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from rl.core import Processor
from rl.policy import Policy
from tensorflow import Tensor

from kerasrl_fx.compat.gyms.wrappers import Environment
from kerasrl_fx.storage import Stored, storable


@storable("transitions")
class Transitions(NamedTuple):
    """One step of n environments. States have keras-rl's shape: (n, window_length, ...)."""

    stream: np.ndarray  # which environment
    age: np.ndarray  # steps since the episode began; -1 where the environment was only restarting
    state: np.ndarray
    allowed: np.ndarray | None
    proposal: np.ndarray  # the action before bounds and limits
    action: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray  # nothing follows; a time limit is only `ended`
    ended: np.ndarray
    next_state: np.ndarray
    next_allowed: np.ndarray | None

    def only(self, rows: np.ndarray | slice) -> "Transitions":
        return Transitions(*(None if each is None else each[rows] for each in self))  # type: ignore[arg-type]


class Batch(NamedTuple):
    """Rows to learn from. Each target is `reward + discount * value(next_state)`.

    `allowed` is a mask (rows, actions) or a range (rows, 2, size). For DQN, `action` may be None:
    then `reward`, `discount`, `next_state` and `next_allowed` have a second axis over all actions.
    A memory fills the fields with arrays, and an update finds tensors in them.
    """

    state: Tensor
    action: Tensor
    reward: Tensor
    discount: Tensor
    next_state: Tensor
    allowed: Tensor = None
    next_allowed: Tensor = None
    weight: Tensor = None
    extra: Tensor = None  # the learner's own


@storable("progress")
@dataclass
class Progress:
    """Everything about a training run that is in neither the networks nor the memory."""

    seen: int = 0  # transitions
    earned: float = 0.0  # the sum of their rewards
    learned: int = 0  # those whose updates have run
    rollout: list[Transitions] = field(default_factory=list)  # what an on-policy agent has yet to learn from
    episodes: Stored | None = None  # the state of the actor and of its environment
    global_random: tuple[Any, Any] | None = None  # set on loading, for what draws from NumPy's and Python's generators
    until: int = field(default=0, init=False)  # where the running `fit` will stop


class Learning(Protocol):
    """What a memory may ask of the agent that it serves."""

    gamma: float
    continuous: bool
    memory_interval: int
    processor: Processor | None
    progress: Progress
    training_env: Environment | None

    @property
    def rng(self) -> np.random.RandomState: ...

    @property
    def policy(self) -> Policy | None: ...


@runtime_checkable
class BatchMemory(Protocol):
    """All that an off-policy agent asks of a memory. One whose batches have weights needs `update_priorities` too."""

    window_length: int

    def add(self, transitions: Transitions, learning: Learning) -> None: ...

    def batch(self, size: int, learning: Learning) -> tuple[Batch, np.ndarray] | None:
        """`size` rows and an id for each, or None while there is nothing to learn from."""


def anything_allowed(rows: int, like: np.ndarray) -> np.ndarray:
    """A mask or range, shaped as `like`, that forbids nothing."""
    allowed = np.ones((rows, *like.shape[1:]), like.dtype)
    if like.ndim == 3:
        allowed[:, 0], allowed[:, 1] = -np.inf, np.inf
    return allowed


def join(parts: list[Transitions]) -> Transitions:
    fields: list[Any] = []
    for values in zip(*parts, strict=True):
        like = next((value for value in values if value is not None), None)
        if like is None:
            fields.append(None)
            continue
        sized = zip(values, parts, strict=True)
        fields.append(np.concatenate([anything_allowed(len(p.age), like) if v is None else v for v, p in sized]))
    return Transitions(*fields)
