"""Replay in arrays, behind keras-rl's `SequentialMemory` interface."""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from numpy.typing import ArrayLike
from rl.memory import Experience, Memory, SequentialMemory

from kerasrl_fx import checks
from kerasrl_fx.agents.replay.experience import Batch, Learning, Transitions, anything_allowed
from kerasrl_fx.compat import observations
from kerasrl_fx.compat.machine import refuse_unless_fits
from kerasrl_fx.storage import Stored, storable


class _Column:
    """One of keras-rl's four lists, as a read-only array, oldest first."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, memory: "ReplayMemory | None", _: type) -> Any:
        if memory is None:
            return self
        column = memory.columns.get(self._name, np.zeros((0, 1)))
        values = column[np.arange(memory.added - memory.nb_entries, memory.added) % memory.limit]
        values.flags.writeable = False
        return values[:, -1] if self._name == "state" else values

    def __set__(self, memory: "ReplayMemory", values: ArrayLike) -> None:
        # Scripts pickle a memory beside its lists, and assign them back.
        if not np.array_equal(values, self.__get__(memory, type(memory))):
            raise AttributeError("A memory's entries cannot be replaced. Fill a new one with append().")


@storable("replay-memory")
class ReplayMemory(SequentialMemory):
    """A ring of transitions. Each has an ever-growing id, and lives in row `id % limit`.

    A row holds only the newest frame of its window. Links to the steps before and after it in the
    same episode rebuild windows and n-step returns, however many environments are interleaved.
    """

    def __init__(
        self, limit: int, window_length: int = 1, *, n_steps: int = 1, ignore_episode_boundaries: bool = False
    ) -> None:
        Memory.__init__(self, checks.whole("window_length", window_length), ignore_episode_boundaries)
        self.limit = checks.whole("limit", limit)
        self.n_steps = checks.whole("n_steps", n_steps)
        self.added = self._planned = 0
        self.columns: dict[str, np.ndarray] = {}
        self.latest = np.zeros(0, np.int64)  # for each environment, the id of its latest step
        self.waiting: tuple[np.ndarray, ...] | None = None  # an `append` whose next observation is still to come

    def add(self, transitions: Transitions, learning: Learning) -> None:
        interval, progress = learning.memory_interval, learning.progress
        if progress.until != self._planned:  # a row takes no memory until it is filled
            self._planned, frames = progress.until, self.window_length if interval > 1 else 1
            rows = min(self.limit, self.added + (progress.until - progress.seen) // interval)
            self._refuse_unless_fits(rows * (2 * frames * transitions.state[:1, 0].nbytes + 32))
        if interval > 1:
            transitions = transitions.only((progress.seen + np.arange(len(transitions.age))) % interval == 0)
        self._store(transitions, linked=interval == 1, with_allowed=learning.continuous)

    def _refuse_unless_fits(self, nbytes: int) -> None:
        refuse_unless_fits(nbytes, f"A memory with limit={self.limit:,}")

    def _new_column(self, name: str, like: np.ndarray) -> np.ndarray:
        try:
            column = np.zeros((self.limit, *like.shape[1:]), np.float32 if name == "reward" else like.dtype)
        except MemoryError:
            self._refuse_unless_fits(self.limit * like[:1].nbytes)
            raise
        if name.endswith("allowed"):  # earlier rows had no limits
            column[: self.nb_entries] = anything_allowed(1, like)
        self.columns[name] = column
        return column

    def _store(self, new: Transitions, linked: bool, with_allowed: bool = False) -> None:
        size = len(new.age)
        if size > self.limit:
            raise ValueError(f"The memory's limit of {self.limit} is below the number of environments.")
        start, columns = self.added % self.limit, self.columns
        rows = slice(start, start + size) if start + size <= self.limit else np.arange(start, start + size) % self.limit
        values = {"state": new.state, "action": new.action, "reward": new.reward, "terminated": new.terminated}
        values["next_state"] = new.next_state
        # With steps left out there is nothing to link to, so whole windows are kept.
        if linked and (self.window_length > 1 or self.n_steps > 1):
            values |= {"state": new.state[:, -1:], "next_state": new.next_state[:, -1:], **self._link(new)}
        for name, allowed in (("next_allowed", new.next_allowed), ("allowed", new.allowed if with_allowed else None)):
            if allowed is not None or name in columns:
                values[name] = anything_allowed(size, columns[name]) if allowed is None else allowed
        for name, value in values.items():
            column = columns.get(name)
            if column is None:
                column = self._new_column(name, value)
            elif (kind := column.dtype.kind) == "V":
                value = observations.by_key(value, column.dtype)
            elif kind != "f" == value.dtype.kind:  # whole numbers were appended by hand
                column = columns[name] = column.astype(value.dtype)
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

    def batch(self, size: int, learning: Learning) -> tuple[Batch, np.ndarray] | None:
        if not self.added:
            return None
        ids = self.added - 1 - (learning.rng.random(size) * self.nb_entries).astype(np.int64)
        return self._gather(ids, learning.gamma)

    def _gather(self, ids: np.ndarray, gamma: float) -> tuple[Batch, np.ndarray]:
        columns = self.columns
        if "before" in columns and self.window_length > 1 and self.added > self.limit:
            # The very oldest rows have lost part of their window; the newest stands in for them.
            history = self._history(ids)
            ids = np.where(((history >= 0) & (history < self.added - self.limit)).any(axis=1), self.added - 1, ids)
        first = last = ids % self.limit if self.added > self.limit else ids
        reward, discount, last_ids = columns["reward"].take(first), np.float32(gamma), ids
        for _ in range(self.n_steps - 1 if "after" in columns else 0):
            following = columns["after"].take(last)
            if not np.count_nonzero(goes_on := following >= 0):
                break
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

    def append(
        self, observation: object, action: ArrayLike, reward: float, terminal: bool, training: bool = True
    ) -> None:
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

    def sample(self, batch_size: int, batch_idxs: Sequence[int] | None = None) -> list[Experience]:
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

    def get_config(self) -> Stored:
        return {**super().get_config(), "n_steps": self.n_steps}

    def to_stored(self) -> Stored:
        entries = {"added": self.added, "columns": self.columns, "latest": self.latest, "waiting": self.waiting}
        recent = {"recent_observations": self.recent_observations, "recent_terminals": self.recent_terminals}
        return ReplayMemory.get_config(self) | entries | recent

    def restore(self, stored: Stored) -> None:
        settings = {name: stored[name] for name in ("limit", "window_length", "n_steps", "ignore_episode_boundaries")}
        ReplayMemory.__init__(self, **settings)
        self.added, self.columns = stored["added"], stored["columns"]
        self.latest, self.waiting = stored["latest"], stored["waiting"]
        self.recent_observations, self.recent_terminals = stored["recent_observations"], stored["recent_terminals"]


@storable("n-step-memory")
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
