"""Keras' optimizers, taking the steps that they take in Keras' own `fit`.

A small network's update is mostly the overhead of its many kernels and variables. So an optimizer that treats every
number alike is built for one vector, its step for all the weights, and not for each weight.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

import keras
import numpy as np
import tensorflow as tf
from keras.optimizers import LossScaleOptimizer

Choice: TypeAlias = str | keras.Optimizer | Sequence[str | keras.Optimizer] | None


class Group(NamedTuple):
    optimizer: keras.Optimizer
    weights: list[keras.Variable]


class Part(NamedTuple):
    """One weight's share of a vector that serves them all. It is read and set as a variable is."""

    whole: keras.Variable
    place: slice
    shape: tuple[int, ...]

    def numpy(self) -> np.ndarray:
        return np.reshape(self.whole.numpy()[self.place], self.shape)

    def assign(self, value: np.ndarray) -> None:
        if np.shape(value) != self.shape:
            raise ValueError(f"An optimizer's state must have its weight's shape, {self.shape}, not {np.shape(value)}.")
        numbers = self.whole.numpy()
        numbers[self.place] = np.ravel(value)
        self.whole.assign(numbers)


class _Joined:
    """Weights laid end to end."""

    def __init__(self, weights: list[keras.Variable]) -> None:
        self.weights, self._sizes = weights, [math.prod(each.shape) for each in weights]
        self.step = keras.Variable("zeros", (sum(self._sizes),), "float32", name="joined")

    def apply(self, optimizer: keras.Optimizer, gradients: list[tf.Tensor]) -> None:
        self.step.assign(tf.zeros(self.step.shape))
        optimizer.apply([tf.concat([tf.reshape(each, [-1]) for each in gradients], axis=0)], [self.step])
        for weight, step in zip(self.weights, tf.split(self.step.value, self._sizes), strict=True):
            weight.value.assign_add(tf.reshape(step, weight.shape))

    def slots(self, optimizer: keras.Optimizer) -> list[tuple[str, keras.Variable | Part]]:
        """The optimizer's variables as they would be, had it been built for the weights themselves."""
        vectors = {each.name.rpartition("_")[2]: each for each in optimizer.variables if each.ndim}
        ends = np.cumsum(self._sizes).tolist()
        return [(each.name, each) for each in optimizer.variables if not each.ndim] + [
            (name, Part(vector, slice(end - size, end), tuple(weight.shape)))
            for weight, size, end in zip(self.weights, self._sizes, ends, strict=True)
            for name, vector in vectors.items()
        ]


_JOINED = WeakKeyDictionary[keras.Optimizer, _Joined]()
_MOST_JOINED = 50_000  # weights. Beyond this, joining the gradients costs more than it saves.
_KEEP_APART = ("weight_decay", "clipnorm", "use_ema", "gradient_accumulation_steps", "amsgrad", "momentum", "centered")


def _can_join(optimizer: keras.Optimizer, weights: list[keras.Variable]) -> bool:
    return (
        type(optimizer) in (keras.optimizers.Adam, keras.optimizers.RMSprop)
        and not any(map(vars(optimizer).get, _KEEP_APART))
        and all(each.dtype == "float32" and not (each.constraint or each.overwrite_with_gradient) for each in weights)
        and 0 < sum(math.prod(each.shape) for each in weights) <= _MOST_JOINED
    )


def chosen(given: Choice, counts: Sequence[int], model: keras.Model) -> list[keras.Optimizer]:
    """keras-rl's convention: [actor's, critic's], or one optimizer, which is copied if two are needed."""
    listed = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    if len(listed) == 1 and 1 not in counts:
        listed *= counts[0]
    if len(listed) not in counts:
        raise ValueError("Give one optimizer" + (", or two: the actor's and the critic's." if 2 in counts else "."))
    found = [keras.optimizers.get(each) for each in listed]
    found = [unused_copy(each) if each in found[:i] else each for i, each in enumerate(found)]
    if model.dtype_policy.name == "mixed_float16":  # small gradients would round to zero
        return [each if isinstance(each, LossScaleOptimizer) else LossScaleOptimizer(each) for each in found]
    return found


def _inner(optimizer: keras.Optimizer) -> keras.Optimizer:
    return optimizer.inner_optimizer if isinstance(optimizer, LossScaleOptimizer) else optimizer


def unused_copy(optimizer: keras.Optimizer) -> keras.Optimizer:
    fresh = type(optimizer).from_config(optimizer.get_config())
    # No config holds what `exclude_from_weight_decay` was told.
    exclusions = {name: each for name, each in vars(_inner(optimizer)).items() if "exclude_from_weight_decay" in name}
    vars(_inner(fresh)).update(exclusions)
    return fresh


def build(group: Group, excluded: list[keras.Variable]) -> None:
    optimizer, weights = group
    if excluded:
        _inner(optimizer).exclude_from_weight_decay(excluded)
    if not optimizer.built and _can_join(optimizer, weights):
        _JOINED[optimizer] = _Joined(weights)
    optimizer.build([_JOINED[optimizer].step] if optimizer in _JOINED else weights)


def undecayed(group: Group) -> list[keras.Variable]:
    if group.optimizer in _JOINED:
        return []
    return [weight for weight in group.weights if not _inner(group.optimizer)._use_weight_decay(weight)]


def slots(optimizer: keras.Optimizer, weights: Sequence[keras.Variable]) -> list[tuple[str, keras.Variable | Part]]:
    """Its variables, named without the automatic name of the weight that each serves."""
    if optimizer in _JOINED:
        return _JOINED[optimizer].slots(optimizer)
    prefixes = sorted({weight.path.replace("/", "_") + "_" for weight in weights}, key=len, reverse=True)
    return [
        (each.name.removeprefix(next(filter(each.name.startswith, prefixes), "")), each) for each in optimizer.variables
    ]


def descend(tape: tf.GradientTape, loss: tf.Tensor, *groups: Group) -> None:
    """One step down `loss` for each group. More than one needs a persistent tape."""
    gradients = [
        # Scaled on the way in: afterwards would be too late for half precision.
        tape.gradient(loss, weights, tf.cast(optimizer.scale_loss(1.0), loss.dtype), unconnected_gradients="zero")
        for optimizer, weights in groups
    ]
    for (optimizer, weights), own in zip(groups, gradients, strict=True):
        dense, joined = [tf.convert_to_tensor(each) for each in own], _JOINED.get(optimizer)
        if joined and list(map(id, joined.weights)) == list(map(id, weights)):
            joined.apply(optimizer, dense)
        elif weights:
            optimizer.apply(dense, weights)
