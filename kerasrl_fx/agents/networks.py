"""Copying, extending, checking and training Keras models."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasrl_fx import checks


def clone(model: Any, custom_objects: dict[str, Any] | None = None) -> Any:
    """The same architecture with new weights."""

    def clone_layer(layer: Any) -> Any:
        if isinstance(layer, keras.layers.Lambda):  # from the live function, not a serialised one
            return keras.layers.Lambda(
                layer.function, layer._output_shape, layer.mask, layer.arguments, name=layer.name
            )
        if isinstance(layer, keras.layers.Normalization):  # its statistics describe the data, and are not learned
            return layer
        if isinstance(layer, keras.Model):
            return clone(layer, custom_objects)
        return type(layer).from_config(layer.get_config())

    own = {keras.saving.get_registered_name(type(each)): type(each) for each in all_layers(model)}
    with keras.saving.custom_object_scope(own | (custom_objects or {})):
        if hasattr(model, "inputs"):
            return keras.models.clone_model(model, clone_function=clone_layer)
        return type(model).from_config(model.get_config())


def follow(target: Any, source: Any, tau: float = 1.0) -> None:
    """Move the target's weights a share `tau` of the way to the source's."""
    for old, new in zip(target.weights, source.weights, strict=True):
        old.assign(new.value if tau == 1 or "float" not in old.dtype else old + tau * (new - old))


def all_layers(*models: Any) -> list[Any]:
    return [layer for model in models for layer in model._flatten_layers()]


def refresh_normalizations(*models: Any) -> list[list[float]]:
    """A Normalization layer computes with constants copied from its weights. Renew those, and return them."""
    layers = [layer for layer in all_layers(*models) if isinstance(layer, keras.layers.Normalization) and layer.built]
    for layer in layers:
        layer.finalize_state()
    return [np.ravel([layer.mean, layer.variance]).tolist() for layer in layers]


def with_dueling_head(model: Any, kind: str) -> Any:
    """Replace the last layer with a state value plus advantages."""
    baselines = {"avg": keras.ops.mean, "max": keras.ops.max, "naive": None}
    baseline = baselines[checks.one_of("dueling_type", kind, baselines)]
    if not hasattr(model, "inputs"):
        raise ValueError("A dueling network needs a Sequential or functional model that starts with an Input.")
    both = keras.Input((model.outputs[0].shape[-1] + 1,))
    q = both[:, :1] + both[:, 1:]
    if baseline is not None:
        q = q - baseline(both[:, 1:], axis=1, keepdims=True)
    # Keras' automatic names start again in each process, and would clash with those in a loaded model.
    head = keras.layers.Dense(both.shape[-1], name="value_and_advantages")(model.layers[-2].output)
    return keras.Model(inputs_of(model), keras.Model(both, q, name="dueling")(head))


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


def check_input(model: Any, states: Any) -> None:
    declared: Any = getattr(model, "inputs", ())
    if len(declared) != 1 or not hasattr(states, "shape"):
        return
    expected, given = tuple(declared[0].shape[1:]), tuple(states.shape[1:])
    if len(expected) != len(given) or any(e not in (None, g) for e, g in zip(expected, given, strict=True)):
        raise ValueError(f"The model takes inputs of shape {expected}, but {_shape_to_use(states)}")


def check_answer(model: Any, states: Any, size: int) -> None:
    """For a model without an Input, whose shapes are known only once it is called."""
    shape = tuple(model(states).shape[1:])
    if shape != (size,):
        raise ValueError(
            f"The model must give {size} values for a state, not shape {shape}. The {_shape_to_use(states)}"
        )


def _shape_to_use(states: Any) -> str:
    shape = keras.tree.map_structure(lambda each: tuple(each.shape[1:]), states)
    return (
        f"states have shape {shape}: a leading window_length axis, then the observation. "
        f"Start it with Input(shape={shape}) and Flatten()."
    )


def gives_probabilities(actor: Any, states: Any) -> bool:
    """Whether the actor ends in a softmax, however that was written."""
    if states is None:
        states = keras.tree.map_structure(lambda each: np.ones([size or 1 for size in each.shape]), inputs_of(actor))
    outputs = np.asarray(actor(states))
    return bool((outputs >= 0).all() and np.allclose(outputs.sum(axis=-1), 1, rtol=0, atol=1e-5))


def optimizer_pair(optimizer: Any) -> list[Any]:
    """keras-rl's convention: [actor, critic], or one optimizer to copy."""
    pair = list(optimizer) if isinstance(optimizer, list | tuple) else [optimizer, optimizer]
    if len(pair) != 2:
        raise ValueError("Give one optimizer, or two: the actor's and the critic's.")
    actor, critic = map(keras.optimizers.get, pair)
    return [actor, unused_copy(critic) if critic is actor else critic]


def unused_copy(optimizer: Any) -> Any:
    return type(optimizer).from_config(optimizer.get_config())


def trainable(*models: Any) -> list[Any]:
    return list({id(weight): weight for model in models for weight in model.trainable_weights}.values())


def penalty(*models: Any) -> Any:
    """Regularisation losses of the latest call."""
    return sum(loss for model in models for loss in model.losses)


def descend(tape: Any, loss: Any, *groups: tuple[Any, Sequence[Any]]) -> None:
    """One step down `loss` for each group of an optimizer and its weights."""
    gradients = tape.gradient(loss, [weights for _, weights in groups], unconnected_gradients="zero")
    for (optimizer, weights), own in zip(groups, gradients, strict=True):
        optimizer.apply([optimizer.scale_loss(tf.convert_to_tensor(each)) for each in own], weights)
