"""Copying, extending, checking and training Keras models."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from kerasrl_fx import checks


def clone(model: Any, custom_objects: dict[str, Any] | None = None) -> Any:
    """The same architecture with new weights."""

    def clone_layer(layer: Any) -> Any:
        if isinstance(layer, keras.layers.Lambda):  # from the live function, not a serialised one
            return keras.layers.Lambda(
                layer.function, layer._output_shape, layer.mask, layer.arguments, name=layer.name
            )
        if isinstance(layer, keras.Model):
            return clone(layer, custom_objects)
        return type(layer).from_config(layer.get_config())

    with keras.saving.custom_object_scope(custom_objects or {}):
        if hasattr(model, "inputs"):
            return keras.models.clone_model(model, clone_function=clone_layer)
        return type(model).from_config(model.get_config())


def follow(target: Any, source: Any, tau: float = 1.0) -> None:
    """Move the target's weights a share `tau` of the way to the source's."""
    for old, new in zip(target.weights, source.weights, strict=True):
        old.assign(new.value if tau == 1 or "float" not in old.dtype else old + tau * (new - old))


def with_dueling_head(model: Any, kind: str) -> Any:
    """Replace the last layer with a state value plus advantages."""
    baselines = {"avg": keras.ops.mean, "max": keras.ops.max, "naive": None}
    baseline = baselines[checks.one_of("dueling_type", kind, baselines)]
    if not hasattr(model, "inputs"):
        raise ValueError("A dueling network needs a Sequential or functional model that starts with an Input.")
    both = keras.layers.Dense(model.outputs[0].shape[-1] + 1)(model.layers[-2].output)
    q = both[:, :1] + both[:, 1:]
    if baseline is not None:
        q = q - baseline(both[:, 1:], axis=1, keepdims=True)
    return keras.Model(inputs_of(model), q)


def inputs_of(model: Any) -> Any:
    """A model's inputs in the structure that calling it takes."""
    return model.inputs[0] if isinstance(model, keras.Sequential) else model.input


def action_input_index(critic: Any, action_input: Any) -> int:
    places = [i for i, each in enumerate(getattr(critic, "inputs", ())) if each is action_input]
    if not places and not isinstance(action_input, int):
        raise ValueError("critic_action_input must be one of the critic's Input tensors.")
    return places[0] if places else action_input


def action_value(critic: Any, index: int, state: Any, action: Any, training: bool = False) -> Any:
    """Q(state, action), as a vector, from a critic that takes the action as input number `index`."""
    if isinstance(state, dict):
        inputs = [action if i == index else state[each.name] for i, each in enumerate(critic.inputs)]
    else:
        inputs = keras.tree.flatten(state)
        inputs.insert(index, action)
    if hasattr(critic, "inputs"):
        inputs = keras.tree.pack_sequence_as(critic.input, inputs)
    return tf.reshape(critic(inputs, training=training), [-1])


def check_output(model: Any, size: int, role: str) -> None:
    shapes = [tuple(output.shape[1:]) for output in getattr(model, "outputs", ())]
    if shapes not in ([], [(size,)]):
        raise ValueError(
            f"The {role} must have one output of shape (None, {size}), but has {shapes}. "
            "If the window axis is left over, start the model with Flatten()."
        )


def check_input(model: Any, inputs: Any) -> None:
    declared: Any = getattr(model, "inputs", ())
    if len(declared) != 1 or not hasattr(inputs, "shape"):
        return
    expected, given = tuple(declared[0].shape[1:]), tuple(inputs.shape[1:])
    if len(expected) != len(given) or any(e not in (None, g) for e, g in zip(expected, given, strict=True)):
        raise ValueError(
            f"The model takes inputs of shape {expected}, but states have shape {given}: a leading "
            f"window_length axis, then the observation. Start it with Input(shape={given}) and Flatten()."
        )


def optimizer_pair(optimizer: Any) -> list[Any]:
    """keras-rl's convention: [actor, critic], or one optimizer to copy."""
    pair = list(optimizer) if isinstance(optimizer, list | tuple) else [optimizer, optimizer]
    if len(pair) != 2:
        raise ValueError("Give one optimizer, or two: the actor's and the critic's.")
    actor, critic = map(keras.optimizers.get, pair)
    return [actor, type(critic).from_config(critic.get_config()) if critic is actor else critic]


def trainable(*models: Any) -> list[Any]:
    return list({id(weight): weight for model in models for weight in model.trainable_weights}.values())


def penalty(*models: Any) -> Any:
    """Regularisation losses of the latest call."""
    return sum(loss for model in models for loss in model.losses)


def descend(optimizer: Any, tape: Any, loss: Any, weights: Sequence[Any]) -> None:
    optimizer.apply(tape.gradient(loss, weights, unconnected_gradients="zero"), weights)
