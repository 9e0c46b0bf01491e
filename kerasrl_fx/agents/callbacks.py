"""Callbacks that keras-rl lacks: TensorBoard, periodic evaluation and early stopping."""

import copy
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from rl.callbacks import Callback

from kerasrl_fx import checks
from kerasrl_fx.compat.gyms.wrappers import layers
from kerasrl_fx.storage import PathLike


class TensorBoardLogger(Callback):
    """Logs each episode's reward and length, and the agent's metrics averaged over `interval` steps."""

    def __init__(self, log_dir: PathLike, interval: int = 1000) -> None:
        super().__init__()
        checks.extra("tensorboard", "tensorboard")
        self.log_dir, self.interval = str(log_dir), checks.whole("interval", interval)

    def on_train_begin(self, logs: object = None) -> None:
        self._writer = tf.summary.create_file_writer(self.log_dir)
        self._rows: list[list[float]] = []

    def on_step_end(self, step: int, logs: Any = None) -> None:
        self._rows.append(logs["metrics"])
        if len(self._rows) >= self.interval:
            self._write_metrics()

    def on_episode_end(self, episode: int, logs: Any = None) -> None:
        self._write({name: value for name, value in logs.items() if name != "nb_steps"})

    def on_train_end(self, logs: object = None) -> None:
        self._write_metrics()
        self._writer.close()

    def _write_metrics(self) -> None:
        values = defaultdict(list)
        for row in self._rows:
            for name, value in zip(self.model.metrics_names, row, strict=True):
                if not math.isnan(value):
                    values[name].append(value)
        self._write({name: float(np.mean(each)) for name, each in values.items()})
        self._rows = []

    def _write(self, values: dict[str, float]) -> None:
        with self._writer.as_default(step=self.model.step):
            for name, value in values.items():
                tf.summary.scalar(name, value)


def for_agents(callbacks: Iterable[Callback]) -> list[Callback]:
    """Keras' TensorBoard inspects a Keras model, which an agent is not, so ours stands in for it."""
    return [
        TensorBoardLogger(each.log_dir) if isinstance(each, keras.callbacks.TensorBoard) else each for each in callbacks
    ]


class Evaluation(Callback):
    """Tests on `env` every `interval` steps, and ends training with the weights that scored best.

    `env` must not be the training environment. With `path`, the whole agent is saved at each new
    best. `scores` maps steps to mean episode rewards.
    """

    def __init__(
        self,
        env: object,
        interval: int,
        nb_episodes: int = 10,
        *,
        path: PathLike | None = None,
        restore_best: bool = True,
    ) -> None:
        super().__init__()
        self.test_env, self.path, self.restore_best = env, path, restore_best
        self.interval = checks.whole("interval", interval)
        self.nb_episodes = checks.whole("nb_episodes", nb_episodes)

    def on_train_begin(self, logs: object = None) -> None:
        in_training = [id(each) for env in self.training_envs for each in layers(env)]
        if any(id(each) in in_training for each in layers(self.test_env)):
            raise ValueError("Evaluation needs an environment of its own: testing would cut training episodes short.")
        self.scores: dict[int, float] = {}
        self.best_score = -math.inf
        self.best_step: int | None = None
        self._best_weights: list[np.ndarray] | None = None
        self._next = self.model.step + self.interval

    @property
    def training_envs(self) -> list[object]:
        return self.env if isinstance(self.env, list) else [self.env]  # A3C has several

    def score(self) -> float:
        history = self.model.test(self.test_env, self.nb_episodes, verbose=0)
        return float(np.mean(history.history["episode_reward"]))

    def on_tick_end(self) -> None:
        step = self.model.step
        if step < self._next:
            return
        self._next += self.interval * (1 + (step - self._next) // self.interval)
        self.evaluate()

    def evaluate(self) -> None:
        step = self.model.step
        self.scores[step] = self.score()
        if self.scores[step] > self.best_score:
            self.best_score, self.best_step, self._best_weights = self.scores[step], step, self.model.get_weights()
            self._best_normalizer = copy.deepcopy(getattr(self.model.processor, "normalizer", None))
            if self.path is not None:
                self.model.save(self.path)

    def on_train_end(self, logs: object = None) -> None:
        if self.restore_best and self._best_weights is not None:
            self.model.set_weights(self._best_weights)
            if self._best_normalizer is not None:  # those weights were scored on its inputs
                self.model.processor.normalizer = self._best_normalizer


class EarlyStopping(Callback):
    """Stops once `evaluation` reaches `target`, or has not improved for `patience` evaluations.

    List both callbacks, the evaluation first.
    """

    def __init__(self, evaluation: Evaluation, *, patience: float = math.inf, target: float = math.inf) -> None:
        super().__init__()
        self.evaluation, self.patience, self.target = evaluation, checks.number("patience", patience, 1), target

    def on_tick_end(self) -> None:
        evaluation = self.evaluation
        if evaluation.best_step is not None and self.model.step in evaluation.scores:
            stale = sum(step > evaluation.best_step for step in evaluation.scores)
            self.model.stop_training |= evaluation.best_score >= self.target or stale >= self.patience
