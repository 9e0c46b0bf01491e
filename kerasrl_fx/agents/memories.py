"""Whatever memory a user passes, as one that serves batches."""

from typing import Any

import numpy as np
from rl.memory import Memory, SequentialMemory

from kerasrl_fx.agents.experience import Batch, BatchMemory, Transitions
from kerasrl_fx.agents.replay import ReplayMemory
from kerasrl_fx.compat import observations


def serving_batches(memory: Any) -> BatchMemory:
    if type(memory) is SequentialMemory:
        _move_into_arrays(memory)
    if isinstance(memory, BatchMemory):
        return memory
    if not isinstance(memory, Memory):
        raise ValueError(f"memory must be a keras-rl memory such as SequentialMemory, not {memory!r}.")
    return _OneAtATime(memory)


def _move_into_arrays(memory: Any) -> None:
    """In place, so that the user's reference keeps showing what the agent stores."""
    config = memory.get_config()
    entries = list(zip(memory.observations, memory.actions, memory.rewards, memory.terminals, strict=True))
    vars(memory).clear()
    memory.__class__ = ReplayMemory
    ReplayMemory.__init__(memory, **config)
    for entry in entries:
        memory.append(*entry)


class _CutShort(np.ndarray):
    """Marks the last observation before a time limit, which keras-rl's memories can only call terminal."""


class _OneAtATime:
    """A user's own memory, through its `append` and `sample`."""

    def __init__(self, memory: Any) -> None:
        self.memory, self.window_length = memory, memory.window_length
        self._last: np.ndarray | None = None  # the next observation of an unfinished episode

    def add(self, transitions: Transitions, agent: Any) -> None:
        if transitions.stream.any() or agent.memory_interval != 1:
            raise ValueError(
                f"{type(self.memory).__name__} stores one unbroken sequence, so it needs a single environment "
                "and memory_interval=1. SequentialMemory itself has no such limit."
            )
        if not len(transitions.age):
            return
        action, last = transitions.action[0], transitions.next_state[0, -1]
        if transitions.age[0] == 0 and self._last is not None:
            # The previous `fit` stopped mid-episode: close that episode rather than run on into this one.
            if hasattr(self.memory, "terminals"):
                self.memory.terminals[-1] = True
            self.memory.append(self._last.view(_CutShort), action, 0.0, False)
        self.memory.append(transitions.state[0, -1], action, transitions.reward[0], bool(transitions.ended[0]))
        self._last = None if transitions.ended[0] else last
        if transitions.ended[0]:
            self.memory.append(last if transitions.terminated[0] else last.view(_CutShort), action, 0.0, False)

    def batch(self, size: int, agent: Any) -> tuple[Batch, np.ndarray] | None:
        if getattr(self.memory, "nb_entries", np.inf) < self.window_length + 3:
            return None
        state, action, reward, next_state, terminal = zip(*self.memory.sample(size), strict=True)
        goes_on = [not end or isinstance(last[-1], _CutShort) for end, last in zip(terminal, next_state, strict=True)]
        states = observations.as_numbers(state), observations.as_numbers(next_state)
        return Batch(
            states[0], np.array(action), np.array(reward), agent.gamma * np.array(goes_on), states[1]
        ), np.arange(size)
