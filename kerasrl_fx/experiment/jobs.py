"""One job trains one strategy with one seed and trades one fold. Jobs run anywhere, in any order."""

import itertools
import sys
import threading
import uuid
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from importlib import import_module
from typing import NamedTuple

import joblib
import numpy as np
from joblib.externals import loky

from kerasrl_fx import checks
from kerasrl_fx.compat import startup
from kerasrl_fx.experiment.backtest import play
from kerasrl_fx.experiment.folds import Fold
from kerasrl_fx.experiment.settings import Settings
from kerasrl_fx.experiment.strategies import Strategy
from kerasrl_fx.market.market import Market

# Compiled agents and the global random generators belong to the process, and Dask workers have threads.
_one_at_a_time = threading.Lock()


Key = tuple[str, int, str]  # a strategy's name, a seed and the first test day


class Job(NamedTuple):
    strategy: Strategy
    seed: int
    fold: Fold

    @property
    def key(self) -> Key:
        return self.strategy.name, self.seed, self.fold.test_from


@dataclass
class Done:
    """What a job came to. Profit is worked out later from `lots`, by the one broker."""

    key: Key
    lots: Sequence[int] = ()  # the decision at each bar of the test days
    curve: list[float] = field(default_factory=list)
    stood_aside: bool | None = None
    blocked: float | None = None  # the share of test decisions at which a limit bound
    error: str | None = None


Outcomes = dict[Key, Done]


def all_jobs(settings: Settings, folds: list[Fold]) -> list[Job]:
    """Strategy by strategy, so that a worker compiles each only once."""
    return list(itertools.starmap(Job, itertools.product(settings.strategies, settings.walk.all_seeds, folds)))


def fold_seed(seed: int, fold: Fold) -> int:
    """The same for every strategy, and whatever other folds are run."""
    return int(np.random.SeedSequence([seed, int(fold.test_from.replace("-", ""))]).generate_state(1)[0])


def work(job: Job, market: Market, run_id: str, owns_process: bool) -> Done:
    with _one_at_a_time:
        if owns_process and "tensorflow" not in sys.modules:
            startup.configure_tensorflow(threads=1)
        import_module("kerasrl_fx.agents")  # the wrong Keras is an error of the run, not of a fold
        seed, before = fold_seed(job.seed, job.fold), np.random.get_state()
        np.random.seed(seed)  # for a user's policy
        try:
            return _train_and_trade(job, market, seed, run_id)
        except Exception as error:
            return Done(job.key, error=f"{type(error).__name__}: {error}")
        finally:
            np.random.set_state(before)


def _train_and_trade(job: Job, market: Market, seed: int, run_id: str) -> Done:
    from kerasrl_fx.experiment import training
    from kerasrl_fx.policies.decider import is_limit, nest

    strategy, fold, most = job.strategy, job.fold, market.rules.max_lots
    trained = training.fit(strategy, market.between(fold.train_from, fold.train_to), seed, f"{run_id} {strategy.name}")
    test = market.between(fold.test_from, fold.test_to).scaled(trained.scaling)
    if trained.stood_aside:
        return Done(job.key, [0] * len(test.tape), trained.curve, stood_aside=True)
    actions = play(trained.agent, test, test.episodes)
    lots = np.rint(actions.clip(-1, 1) * most) if strategy.continuous else actions - most
    blocked = max((limit.metrics[0] for limit in nest(trained.agent.policy) if is_limit(limit)), default=None)
    return Done(job.key, lots.astype(int).tolist(), trained.curve, trained.stood_aside, blocked)


@dataclass(frozen=True)
class Workers:
    """Where jobs run: in this process, in `count` others (-1: one a core), or on the Dask cluster at `dask`."""

    count: int = 1
    dask: str | None = None

    def __post_init__(self) -> None:
        if self.count != -1:
            checks.whole("jobs", self.count)

    def work_all(self, jobs: list[Job], market: Market) -> Iterator[Done]:
        """Yields each job's outcome as it finishes."""
        startup.release_memory()  # the reader is done
        with ExitStack() as stack:
            # joblib replaces a worker that has grown, as one does when it compiles the next strategy. No job is lost.
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", "A worker stopped while some jobs")
            if self.dask:
                distributed = checks.extra("distributed", "dask")
                stack.enter_context(distributed.Client(self.dask, timeout=15))
                stack.enter_context(joblib.parallel_config("dask", scatter=[market], wait_for_workers_timeout=60))
            count = -1 if self.dask else min(joblib.effective_n_jobs(self.count), len(jobs))
            parallel = joblib.Parallel(count, return_as="generator_unordered", batch_size=1)
            run_id = uuid.uuid4().hex
            yield from parallel(joblib.delayed(work)(job, market, run_id, count != 1) for job in jobs)

    def dismiss(self) -> None:
        """Give back the memory that training took. joblib would keep its idle workers, at over 1 GB each."""
        if self.count != 1 and not self.dask:
            loky.get_reusable_executor(reuse=True).shutdown()
        startup.release_memory()
