"""Keras' optimizers, used as Keras' own `fit` uses them."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import keras
import tensorflow as tf
from keras.optimizers import LossScaleOptimizer

Choice: TypeAlias = str | keras.Optimizer | Sequence[str | keras.Optimizer] | None


class Group(NamedTuple):
    optimizer: keras.Optimizer
    weights: list[keras.Variable]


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
    if excluded:
        _inner(group.optimizer).exclude_from_weight_decay(excluded)
    group.optimizer.build(group.weights)


def undecayed(group: Group) -> list[keras.Variable]:
    return [weight for weight in group.weights if not _inner(group.optimizer)._use_weight_decay(weight)]


def slots(optimizer: keras.Optimizer, weights: Sequence[keras.Variable]) -> list[tuple[str, keras.Variable]]:
    """Its variables, named without the automatic name of the weight that each serves."""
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
        if weights:
            optimizer.apply([tf.convert_to_tensor(each) for each in own], weights)
