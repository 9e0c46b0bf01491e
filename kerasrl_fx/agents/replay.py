"""Replay in arrays, behind keras-rl's `SequentialMemory` interface."""

from typing import Any

import numba
import numpy as np
from rl.memory import Experience, Memory, SequentialMemory

from kerasrl_fx import checks
from kerasrl_fx.agents.experience import Batch, Transitions, anything_allowed
from kerasrl_fx.compat import observations
from kerasrl_fx.storage import storable


class _Column:
    """One of keras-rl's four lists, as a read-only array, oldest first."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, memory: Any, _: Any = None) -> Any:
        if memory is None:
            return self
        column = memory.columns.get(self._name, np.zeros((0, 1)))
        values = column[np.arange(memory.added - memory.nb_entries, memory.added) % memory.limit]
        values.flags.writeable = False
        return values[:, -1] if self._name == "state" else values

    def __set__(self, memory: Any, values: Any) -> None:
        # Scripts pickle a memory beside its lists, and assign them back.
        if not np.array_equal(values, self.__get__(memory)):
            raise AttributeError("A memory's entries cannot be replaced. Fill a new one with append().")


@storable
class ReplayMemory(SequentialMemory):
    """A ring of transitions. Each has an ever-growing id, and lives in row `id % limit`.

    A row holds only the newest frame of its window. Links to the steps before and after it in the
    same episode rebuild windows and n-step returns, however many environments are interleaved.
    """

    def __init__(self, limit: int, window_length: int = 1, *, n_steps: int = 1, **kwargs: Any) -> None:
        Memory.__init__(self, checks.whole("window_length", window_length), **kwargs)
        self.limit = checks.whole("limit", limit)
        self.n_steps = checks.whole("n_steps", n_steps)
        self.added = 0
        self.columns: dict[str, np.ndarray] = {}
        self.latest = np.zeros(0, np.int64)  # for each environment, the id of its latest step
        self.waiting: tuple[Any, ...] | None = None  # an `append` whose next observation is still to come

    def add(self, transitions: Transitions, agent: Any) -> None:
        interval = agent.memory_interval
        if interval > 1:
            transitions = transitions.only((agent.progress.seen + np.arange(len(transitions.age))) % interval == 0)
        self._store(transitions, linked=interval == 1, with_allowed=agent.continuous)

    def _store(self, new: Transitions, linked: bool, with_allowed: bool = False) -> None:
        size = len(new.age)
        if size > self.limit:
            raise ValueError(f"The memory's limit of {self.limit} is below the number of environments.")
        start = self.added % self.limit
        rows = slice(start, start + size) if start + size <= self.limit else np.arange(start, start + size) % self.limit
        # With steps left out there is nothing to link to, so whole windows are kept.
        frames = slice(-1 if linked else 0, None)
        values = {
            "state": new.state[:, frames],
            "action": new.action,
            "reward": new.reward,
            "terminated": new.terminated,
            "next_state": new.next_state[:, frames],
        }
        for name, allowed in (("next_allowed", new.next_allowed), ("allowed", new.allowed if with_allowed else None)):
            if allowed is not None and name not in self.columns:
                self.columns[name] = np.zeros((self.limit, *allowed.shape[1:]), allowed.dtype)
                self.columns[name][: self.nb_entries] = anything_allowed(1, allowed)
            if name in self.columns:
                values[name] = anything_allowed(size, self.columns[name]) if allowed is None else allowed
        if linked and (self.window_length > 1 or self.n_steps > 1):
            values |= self._link(new)
        for name, value in values.items():
            column = self.columns.get(name)
            if column is None:
                kind = np.float32 if name == "reward" else value.dtype
                column = self.columns[name] = np.zeros((self.limit, *value.shape[1:]), kind)
            elif column.dtype.kind != "f" == value.dtype.kind:  # whole numbers were appended by hand
                column = self.columns[name] = column.astype(value.dtype)
            column[rows] = value
        self.added += size

    def _link(self, new: Transitions) -> dict[str, np.ndarray]:
        ids = self.added + np.arange(len(new.age))
        missing = new.stream.max(initial=-1) + 1 - len(self.latest)
        if missing > 0:
            self.latest = np.concatenate([self.latest, np.full(missing, -1)])
        before = self.latest[new.stream]
        self.latest[new.stream] = ids
        same_episode = (new.age > 0) & (before >= max(0, self.added - self.limit))
        if same_episode.any():
            self.columns["after"][before[same_episode] % self.limit] = ids[same_episode]
        return {
            "before": np.where((new.age > 0) | self.ignore_episode_boundaries, before, -1),
            "after": np.full(len(ids), -1),
        }

    def batch(self, size: int, agent: Any) -> tuple[Batch, np.ndarray] | None:
        if not self.added:
            return None
        ids = self.added - 1 - (agent.rng.random(size) * self.nb_entries).astype(np.int64)
        return self._gather(ids, agent.gamma)

    def _gather(self, ids: np.ndarray, gamma: float) -> tuple[Batch, np.ndarray]:
        columns = self.columns
        if "before" in columns and self.window_length > 1 and self.added > self.limit:
            # The very oldest rows have lost part of their window; the newest stands in for them.
            history = self._history(ids)
            ids = np.where(((history >= 0) & (history < self.added - self.limit)).any(axis=1), self.added - 1, ids)
        first = last = ids % self.limit
        reward, discount, last_ids = columns["reward"].take(first), np.float32(gamma), ids
        for _ in range(self.n_steps - 1 if "after" in columns else 0):
            following = columns["after"].take(last)
            goes_on = following >= 0
            last_ids = np.where(goes_on, following, last_ids)
            last = last_ids % self.limit
            reward = reward + goes_on * discount * columns["reward"].take(last)
            discount = np.where(goes_on, discount * np.float32(gamma), discount)  # type: ignore[assignment]
        state, next_state = columns["state"].take(first, axis=0), columns["next_state"].take(last, axis=0)
        if state.shape[1] < self.window_length:
            state = self._window(ids)
            before_next = state if last is first else self._window(last_ids)
            next_state = np.concatenate([before_next[:, 1:], next_state], axis=1)
        batch = Batch(
            state,
            columns["action"].take(first, axis=0),
            reward,
            discount * ~columns["terminated"].take(last),
            next_state,
            columns["allowed"].take(first, axis=0) if "allowed" in columns else None,
            columns["next_allowed"].take(last, axis=0) if "next_allowed" in columns else None,
        )
        return batch, ids

    def _history(self, ids: np.ndarray) -> np.ndarray:
        """(rows, window_length) ids, oldest first; -1 before the episode began."""
        return _follow_links(self.columns["before"], ids, self.window_length)

    def _window(self, ids: np.ndarray) -> np.ndarray:
        history = self._history(ids)
        frames: np.ndarray = self.columns["state"][:, 0].take(history % self.limit, axis=0)
        frames[history < 0] = np.zeros((), frames.dtype)
        return frames

    # keras-rl's interface, for filling a memory by hand and looking inside it.

    def append(self, observation: Any, action: Any, reward: float, terminal: bool, training: bool = True) -> None:
        """As in keras-rl, the call after a terminal one only supplies the episode's last observation."""
        Memory.append(self, observation, action, reward, terminal, training)
        waiting, self.waiting = self.waiting, None
        if not training:
            return
        frame = observations.stack([observation])[:, None]
        if waiting is not None:
            age, state, taken, earned, ended = waiting
            stream = np.zeros(1, np.int64)
            self._store(
                Transitions(stream, age, state, None, taken, taken, earned, ended, ended, frame, None), linked=True
            )
        if waiting is None or not ended[0]:
            age = np.zeros(1, np.int64) if waiting is None else age + 1
            self.waiting = (age, frame, np.array([action]), np.array([reward], np.float64), np.array([bool(terminal)]))

    def sample(self, batch_size: int, batch_idxs: Any = None) -> list[Experience]:
        if not self.added:
            raise ValueError("The memory is empty.")
        places = np.random.randint(self.nb_entries, size=batch_size) if batch_idxs is None else np.asarray(batch_idxs)
        batch, _ = self._gather(self.added - self.nb_entries + places, 1.0)
        rows = zip(batch.state, batch.action, batch.reward, batch.next_state, batch.discount == 0, strict=True)
        return [Experience(*row) for row in rows]

    @property
    def nb_entries(self) -> int:
        return min(self.added, self.limit)

    observations, actions = _Column("state"), _Column("action")
    rewards, terminals = _Column("reward"), _Column("terminated")

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "n_steps": self.n_steps}


@storable
class NStepMemory(ReplayMemory):
    """Replay whose targets sum `n_steps` rewards before they bootstrap, or fewer at an episode's end."""

    def __init__(self, limit: int, window_length: int = 1, *, n_steps: int = 3, **kwargs: Any) -> None:
        super().__init__(limit, window_length, n_steps=n_steps, **kwargs)


@numba.njit(cache=True)
def _follow_links(before: np.ndarray, ids: np.ndarray, length: int) -> np.ndarray:
    history = np.empty((len(ids), length), np.int64)
    for row, current in enumerate(ids):
        for place in range(length - 1, -1, -1):
            history[row, place] = current
            current = before[current % len(before)] if current >= 0 else -1
    return history
