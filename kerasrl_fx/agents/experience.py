"""What the loop hands to an agent, and what a memory hands back."""

from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from kerasrl_fx.storage import storable


@storable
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
        return Transitions(*(None if field is None else field[rows] for field in self))  # type: ignore[arg-type]


class Batch(NamedTuple):
    """Rows to learn from. Each target is `reward + discount * value(next_state)`.

    `allowed` is a mask (rows, actions) or a range (rows, 2, size). For DQN, `action` may be None:
    then `reward`, `discount`, `next_state` and `next_allowed` have a second axis over all actions.
    """

    state: Any
    action: Any
    reward: Any
    discount: Any
    next_state: Any
    allowed: Any = None
    next_allowed: Any = None
    weight: Any = None
    extra: Any = None  # the agent's own


@runtime_checkable
class BatchMemory(Protocol):
    """All that an off-policy agent asks of a memory."""

    window_length: int

    def add(self, transitions: Transitions, agent: Any) -> None: ...

    def batch(self, size: int, agent: Any) -> tuple[Batch, np.ndarray] | None:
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
