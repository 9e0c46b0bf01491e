"""One job trains one strategy with one seed and trades one fold. Jobs run anywhere, in any order."""

import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import NamedTuple

import joblib
import numpy as np

from kerasrl_fx import checks
from kerasrl_fx.compat import startup
from kerasrl_fx.experiment.backtest import play
from kerasrl_fx.experiment.folds import Fold
from kerasrl_fx.experiment.strategies import Strategy
from kerasrl_fx.market.market import Market

# Compiled agents and the global random generators belong to the process, and Dask workers have threads.
_one_at_a_time = threading.Lock()


class Job(NamedTuple):
    strategy: Strategy
    seed: int
    fold: Fold

    @property
    def key(self) -> tuple[str, int, str]:
        return self.strategy.name, self.seed, self.fold.test_from


@dataclass
class Done:
    """What a job came to. Profit is worked out later from `lots`, by the one broker."""

    key: tuple[str, int, str]
    lots: Sequence[int] = ()  # the decision at each bar of the test days
    curve: list[float] = field(default_factory=list)
    stood_aside: bool | None = None
    blocked: float | None = None  # the share of test decisions at which a limit bound
    error: str | None = None


def fold_seed(seed: int, fold: Fold) -> int:
    """The same for every strategy, and whatever other folds are run."""
    return int(np.random.SeedSequence([seed, int(fold.test_from.replace("-", ""))]).generate_state(1)[0])


def work(job: Job, market: Market, run_id: str, owns_process: bool) -> Done:
    with _one_at_a_time:
        if owns_process and "tensorflow" not in sys.modules:
            startup.configure_tensorflow(threads=1)
        from kerasrl_fx.experiment import training
        from kerasrl_fx.policies.decider import is_limit, nest

        seed, before = fold_seed(job.seed, job.fold), np.random.get_state()
        np.random.seed(seed)  # for a user's policy
        try:
            trained = training.fit(job.strategy, market.between(*job.fold[:2]), seed, f"{run_id} {job.strategy.name}")
            test, most = market.between(*job.fold[2:]).scaled(trained.scaling), market.rules.max_lots
            if trained.stood_aside:
                return Done(job.key, [0] * len(test.tape), trained.curve, True)
            actions = play(trained.agent, test, test.episodes)
        except Exception as error:
            return Done(job.key, error=f"{type(error).__name__}: {error}")
        finally:
            np.random.set_state(before)
        lots = np.rint(actions.clip(-1, 1) * most) if job.strategy.continuous else actions - most
        blocked = [limit.metrics[0] for limit in nest(trained.agent.policy) if is_limit(limit)]
        return Done(job.key, lots.astype(int).tolist(), trained.curve, trained.stood_aside, max(blocked, default=None))


def work_all(jobs: list[Job], market: Market, run_id: str, workers: int, dask: str | None) -> Iterator[Done]:
    """Yields each job's outcome as it finishes."""
    with ExitStack() as stack:
        # joblib replaces a worker that has grown, as one does when it compiles the next strategy. No job is lost.
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        if dask:
            distributed = checks.extra("distributed", "dask")
            stack.enter_context(distributed.Client(dask, timeout=15))
            stack.enter_context(joblib.parallel_config("dask", scatter=[market], wait_for_workers_timeout=60))
        workers = -1 if dask else min(joblib.effective_n_jobs(workers), len(jobs))
        parallel = joblib.Parallel(workers, return_as="generator_unordered", batch_size=1)
        yield from parallel(joblib.delayed(work)(job, market, run_id, workers != 1) for job in jobs)
