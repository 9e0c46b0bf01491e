"""When agents that learn from replay update their networks and their targets."""

import warnings
from typing import Any

import numpy as np

from kerasrl_fx import checks
from kerasrl_fx.agents import networks
from kerasrl_fx.agents.base import Agent
from kerasrl_fx.agents.experience import Batch, Transitions
from kerasrl_fx.agents.memories import serving_batches
from kerasrl_fx.agents.program import Result, Work


class OffPolicyAgent(Agent):
    """Keeps keras-rl's schedule, counted in transitions, so more environments change only the speed.

    After transition number `s` there is an update if `s` is past the warm-up and a multiple of
    `train_interval`, then a hard target update if `s` is a multiple of `target_model_update`.
    """

    def __init__(
        self,
        *,
        memory: Any,
        batch_size: int,
        train_interval: int,
        memory_interval: int,
        target_model_update: float,
        delta_range: Any,
        delta_clip: float,
        custom_model_objects: dict[str, Any] | None,
        **kwargs: Any,
    ) -> None:
        if delta_range is not None:
            warnings.warn("delta_range is deprecated in keras-rl: use delta_clip.", stacklevel=3)
            delta_clip = delta_range[1]
        self.memory = memory
        self.batch_size = checks.whole("batch_size", batch_size)
        self.train_interval = checks.whole("train_interval", train_interval)
        self.memory_interval = checks.whole("memory_interval", memory_interval)
        if memory_interval > 1 and getattr(memory, "n_steps", 1) > 1:
            raise ValueError("An n-step memory sums the rewards of adjacent steps, so it needs memory_interval=1.")
        rate = checks.number("target_model_update", target_model_update, 0)
        self.target_model_update = int(rate) if rate >= 1 else rate
        self.delta_clip = checks.positive("delta_clip", delta_clip)
        self.custom_model_objects = dict(custom_model_objects or {})
        self._nb_envs = 1
        super().__init__(**kwargs)

    def _warmups(self) -> tuple[int, ...]:
        raise NotImplementedError

    def _followers(self) -> list[tuple[Any, Any]]:
        """Each target network with its source."""
        raise NotImplementedError

    def _prepare(self, batch: Batch, ids: np.ndarray) -> Batch:
        return batch

    @property
    def memory(self) -> Any:
        return self._memory

    @memory.setter
    def memory(self, memory: Any) -> None:
        self._memory, self._batches = memory, serving_batches(memory)
        self.window_length = memory.window_length
        self.window_spans_episodes = getattr(memory, "ignore_episode_boundaries", False)

    def update_target_model_hard(self) -> None:
        for target, source in self._followers():
            networks.follow(target, source)

    update_target_models_hard = _sync_targets = update_target_model_hard

    def _soften_targets(self) -> None:
        if self.target_model_update < 1:
            for target, source in self._followers():
                networks.follow(target, source, self.target_model_update)

    def _remember(self, transitions: Transitions, live: int) -> None:
        self._nb_envs = len(transitions.age)
        self._batches.add(transitions if live == self._nb_envs else transitions.only(transitions.age >= 0), self)

    def _learn(self, states: Any) -> Result | None:
        progress, interval, result = self.progress, self.train_interval, None
        period = int(self.target_model_update)  # 0 for soft updates
        while (start := progress.learned) < progress.seen:
            warmups = self._warmups()
            end = progress.learned = self._stretch_end(start, warmups, period)
            warm = tuple([start > warmup for warmup in warmups])
            count = _multiples(interval, start, end) if any(warm) else 0
            if count and (sampled := self._batches.batch(count * self.batch_size, self)):
                batch, ids = sampled
                capacity = _multiples(interval, 0, self._nb_envs)  # the most that a tick can bring
                result = self._run(states, Work(self._prepare(batch, ids), count, capacity, warm))
                if batch.weight is not None and warm[0]:
                    self.memory.update_priorities(ids, result.errors[: len(ids)])
            if period and (end - 1) % period == 0:
                self.update_target_model_hard()
        return result

    def _stretch_end(self, start: int, warmups: tuple[int, ...], period: int) -> int:
        """One call covers transitions between which nothing but the updates happens."""
        events = [warmup for warmup in warmups if warmup >= start]
        if period:
            events.append(start + -start % period)  # the next hard target update
        return min(self.progress.seen, start + self._nb_envs, *[event + 1 for event in events])


def _multiples(of: int, start: int, end: int) -> int:
    """How many lie in range(start, end)."""
    return (end - 1) // of - (start - 1) // of
