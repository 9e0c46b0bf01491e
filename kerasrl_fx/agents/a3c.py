"""Asynchronous advantage actor-critic (Mnih et al., 2016)."""

import copy
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

from kerasrl_fx import checks
from kerasrl_fx.agents import loop
from kerasrl_fx.agents.events import Events
from kerasrl_fx.agents.learner import Progress
from kerasrl_fx.agents.policy_gradient import A2CAgent
from kerasrl_fx.compat.envs import EpisodeOptions
from kerasrl_fx.policies import choice
from kerasrl_fx.storage import storable


@storable
class A3CAgent(A2CAgent):
    """A2C in several threads, each with its own environment, all updating one network without waiting.

    `fit` takes a list of environments, a function that makes one, or an environment to copy for each
    of `nb_workers`. The order of updates depends on the scheduler, so a seed does not repeat a run.
    """

    def __init__(self, *args: Any, nb_workers: int = 2, **kwargs: Any) -> None:
        self.nb_workers = checks.whole("nb_workers", nb_workers)
        super().__init__(*args, **kwargs)

    def fit(self, env: Any, *args: Any, **kwargs: Any) -> Any:
        return super().fit(self._environments(env), *args, **kwargs)

    def _train(self, environments: Any, until: int, options: EpisodeOptions, events: Events) -> None:
        # Entering once here makes the workers share one set of compiled programs.
        self._enter(environments[0], options, events)
        workers = [self._worker() for _ in environments]
        progress, stop, building = self.progress, threading.Event(), threading.Lock()
        seen_before, earned_before = progress.seen, progress.earned

        def count() -> None:
            self.step = progress.seen = seen_before + sum(worker.step for worker in workers)
            progress.earned = earned_before + sum(worker.progress.earned for worker in workers)

        shared_events: Any = _OneAtATime(events, before_each=count)

        def finished() -> bool:
            # Not `step`: a callback that tests the agent counts its own steps there.
            return progress.seen >= until or self.stop_training or stop.is_set()

        def work(worker: A3CAgent, own_env: Any) -> None:
            with building:
                player, envs = worker._enter(own_env, options, shared_events)
            loop.play(player, envs, shared_events, finished)

        self._running = None, None
        with ThreadPoolExecutor(len(workers), "a3c") as pool:
            try:
                futures = [pool.submit(work, *pair) for pair in zip(workers, environments, strict=True)]
                wait(futures, return_when=FIRST_EXCEPTION)
            finally:
                stop.set()
                self._running = None
        for future in futures:
            future.result()

    def _environments(self, env: Any) -> list[Any]:
        if isinstance(env, list | tuple):
            return list(env)
        if hasattr(env, "step") and not isinstance(env, type):
            return [env, *(copy.deepcopy(env) for _ in range(self.nb_workers - 1))]
        return [env() for _ in range(self.nb_workers)]

    def _worker(self) -> "A3CAgent":
        if self._helpers is None:
            raise ValueError("A3C needs Sequential or functional models that start with an Input.")
        worker = copy.copy(self)
        worker.progress, worker.step = Progress(), 0
        worker.private_rng = choice.seeded(self.rng.randint(2**31 - 1))
        return worker


class _OneAtATime:
    """Callbacks are written for one thread. `before_each` brings the agent that they see up to date."""

    def __init__(self, events: Events, before_each: Callable[[], None]) -> None:
        self._events, self._before_each, self._lock = events, before_each, threading.RLock()
        self.wants_steps, self.concurrent = events.wants_steps, True

    def __getattr__(self, name: str) -> Any:
        def locked(*args: Any) -> None:
            with self._lock:
                self._before_each()
                getattr(self._events, name)(*args)

        setattr(self, name, locked)
        return locked
