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

    update_target_models_hard = _weights_loaded = update_target_model_hard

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
            # One call covers a stretch in which nothing but the updates happens.
            warmups = self._warmups()
            end = min(progress.seen, start + self._nb_envs, *[warmup + 1 for warmup in warmups if warmup >= start])
            if period:
                end = min(end, start + -start % period + 1)
            warm = tuple([start > warmup for warmup in warmups])
            count = (end - 1) // interval - (start - 1) // interval if any(warm) else 0
            sampled = self._batches.batch(count * self.batch_size, self) if count else None
            progress.learned = end
            if sampled is not None:
                batch, ids = sampled
                result = self._run(states, Work(self._prepare(batch, ids), count, -(-self._nb_envs // interval), warm))
                if batch.weight is not None and warm[0]:
                    self.memory.update_priorities(ids, result.errors[: len(ids)])
            if period and (end - 1) % period == 0:
                self.update_target_model_hard()
        return result
