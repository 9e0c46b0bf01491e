"""One compiled call for each tick: the pending updates, then the forward pass."""

import math
import threading
from collections.abc import Callable, Hashable
from typing import NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from kerasrl_fx.agents.replay.experience import Batch
from kerasrl_fx.compat import xla
from kerasrl_fx.compat.gyms.observations import Inputs

Update = tuple[list[tf.Tensor], tf.Tensor | None]  # the metrics, and an error for each row


class TrainingDiverged(ValueError, FloatingPointError):
    """The loss is no longer a number."""


def diverged(step: int, batch: Batch) -> TrainingDiverged:
    cause = "the learning rate is too high or the rewards are too large: lower it, scale them or clip gradients"
    if not all(np.isfinite(each.astype(float)).all() for each in _arrays([batch.state, batch.next_state])):
        cause = "an observation holds NaN or infinity"
    return TrainingDiverged(f"The loss became NaN or infinite at step {step}. Most likely {cause}.")


class Work(NamedTuple):
    """`count` batches laid end to end. Programs are compiled for `capacity` of them."""

    batch: Batch
    count: int  # type: ignore[assignment]
    capacity: int = 1
    variant: Hashable = None  # passed to the update; each value is compiled on its own


class Result(NamedTuple):
    outputs: np.ndarray
    metrics: np.ndarray  # of the last update
    errors: np.ndarray  # one for each row, if the batch had weights


class Computation(Protocol):
    """The methods of a learner that run in TensorFlow."""

    def predict(self, states: Inputs) -> tf.Tensor: ...

    def before_updates(self, batches: Batch) -> Batch: ...

    def update(self, batch: Batch, variant: Hashable) -> Update: ...


def _arrays(structure: object) -> list[np.ndarray]:
    if isinstance(structure, np.ndarray):
        return [structure]
    return [] if structure is None else [np.asarray(leaf) for leaf in tf.nest.flatten(structure)]


class Programs:
    """Compiles a learner's `predict` and `update` once for each shape."""

    def __init__(self, learner: Computation, nb_metrics: int, jit: bool) -> None:
        self._learner, self._nb_metrics, self._jit = learner, nb_metrics, jit
        self._compiled: dict[Hashable, Callable[[list[np.ndarray]], Result]] = {}
        self._compiling = threading.Lock()

    def run(self, inputs: Inputs | None, work: Work | None = None) -> Result:
        arrays = [inputs] if type(inputs) is np.ndarray else _arrays(inputs)
        layout: Hashable = None
        if work is not None:
            batch, count, capacity, variant = work
            fields = [each for each in batch if each is not None]
            if type(batch.state) is not np.ndarray or type(batch.next_state) is not np.ndarray:
                fields = _arrays(fields)
            if count < capacity:
                fields = [np.resize(each, (len(each) // count * capacity, *each.shape[1:])) for each in fields]
            arrays += [*fields, np.array(count)] if capacity > 1 else fields
            layout = (capacity, variant, *[each is None for each in batch])
        key = (layout, *[array.shape for array in arrays])
        program = self._compiled.get(key)
        if program is None:
            with self._compiling:
                if key not in self._compiled:
                    self._compiled[key] = self._compile(inputs, work, [array.shape for array in arrays])
            program = self._compiled[key]
        return program(arrays)

    def _compile(
        self, inputs: Inputs | None, work: Work | None, shapes: list[tuple[int, ...]]
    ) -> Callable[[list[np.ndarray]], Result]:
        output_shape: list[int] = []

        def tick(*parts: tf.Tensor) -> tf.Tensor:
            tensors = iter(parts)

            def rebuilt(structure: object) -> tf.Tensor:
                return None if structure is None else tf.nest.map_structure(lambda _: next(tensors), structure)

            states = rebuilt(inputs)
            learned = self._updates(Batch(*map(rebuilt, work.batch)), next(tensors, None), work) if work else []
            outputs = tf.cast(self._learner.predict(states), tf.float32)
            output_shape[:] = outputs.shape
            return tf.concat([tf.reshape(part, [-1]) for part in (outputs, *learned)], axis=0)

        call = xla.compile_function(tick, shapes, self._jit)
        first, second = math.prod(output_shape), math.prod(output_shape) + self._nb_metrics

        def run(arrays: list[np.ndarray]) -> Result:
            flat = call(arrays)
            return Result(flat[:first].reshape(output_shape), flat[first:second], flat[second:])

        return run

    def _updates(self, batches: Batch, count: tf.Tensor, work: Work) -> list[tf.Tensor]:
        batches = self._learner.before_updates(batches)
        rows = batches.reward.shape[0] // work.capacity

        def each_field(function: Callable[[tf.Tensor], tf.Tensor], batch: Batch) -> Batch:
            return Batch(*(None if field is None else tf.nest.map_structure(function, field) for field in batch))

        def update(batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
            metrics, errors = self._learner.update(batch, work.variant)
            return tf.stack([tf.cast(each, tf.float32) for each in metrics]), errors

        if work.capacity == 1:
            metrics, errors = update(batches)
            return [metrics] if batches.weight is None else [metrics, errors]

        stacked = each_field(lambda field: tf.reshape(field, [work.capacity, rows, *field.shape[1:]]), batches)

        def body(i: tf.Tensor, _: tf.Tensor, *all_errors: tf.Tensor) -> tuple[tf.Tensor, ...]:
            metrics, errors = update(each_field(lambda field: field[i], stacked))
            return (i + 1, metrics, *(tf.tensor_scatter_nd_update(each, [[i]], [errors]) for each in all_errors))

        count = tf.cast(count, tf.int32)
        start = [0, tf.zeros(self._nb_metrics)] + ([] if batches.weight is None else [tf.zeros([work.capacity, rows])])
        return list(tf.while_loop(lambda i, *_: i < count, body, tuple(start))[1:])
