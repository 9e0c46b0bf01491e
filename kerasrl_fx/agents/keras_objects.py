"""Keras' and keras-rl's objects in stored files. Importing this module teaches `storage` about them.

Keras' safe mode can be switched off for the whole process, and several releases have ways round it. So a config
reaches Keras only after every name in it has been found to be a plain building block, or the user's own.
"""

import inspect
import sys
from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any

import keras
import rl.core
import rl.memory
import rl.policy
import rl.processors
import rl.random
import rl.util
import tensorflow as tf

from kerasrl_fx.agents.networks import has_inputs
from kerasrl_fx.storage.codec import Decoder, Encoder, Extension, Node

_DATA = {"__keras_tensor__", "__tensor__", "__numpy__", "__bytes__", "__ellipsis__", "__slice__", "__tuple__"}
_ROOMS = (
    "activations", "constraints", "dtype_policies", "initializers", "layers", "losses", "metrics", "models", "ops",
    "optimizers", "quantizers", "random", "regularizers",
)  # fmt: skip
_HARMLESS = tuple(f"keras.src.{room}." for room in _ROOMS)
_FUNCTIONS = tuple(f"keras.src.{room}." for room in ("activations", "losses", "metrics", "ops"))


def _is_loss(value: object) -> bool:
    return inspect.isfunction(value) and value.__module__.startswith(_FUNCTIONS)


class KerasObjects(Extension):
    tag = "keras"
    types = (keras.Layer, keras.optimizers.Optimizer, keras.metrics.Metric, keras.losses.Loss, rl.core.Agent)
    known: Mapping[str, type] = {  # type: ignore[misc]
        cls.__name__: cls
        for module in (rl.policy, rl.memory, rl.random, rl.processors)
        for cls in (*vars(module).values(), rl.core.Processor, rl.util.WhiteningNormalizer)
        if isinstance(cls, type) and cls.__module__.startswith("rl.")
    } | {
        each.__name__: each for home in (keras.losses, keras.metrics) for each in vars(home).values() if _is_loss(each)
    }

    def __init__(self) -> None:
        self._models: list[keras.Model] = []
        self._agent: rl.core.Agent | None = None  # the one that is being written

    def registered(self) -> Mapping[str, object]:
        return dict(keras.saving.get_custom_objects())

    def encode(self, value: Any, encode: Encoder) -> Node:
        if isinstance(value, rl.core.Agent):
            return self._encode_agent(value, encode)
        config = keras.saving.serialize_keras_object(value)
        for part in _named_parts(config):
            if part["class_name"] == "__lambda__":
                raise ValueError("A model with a lambda in it cannot be saved. Use a function made with `def`.")
            if not _is_building_block(part) and _from_tensorflow(part) is None:
                encode.custom_names.add(_name_of(part))
        node = {"keras": config, "weights": encode(value.get_weights() if isinstance(value, keras.Layer) else [])}
        return node | {"shared": self._shared_layers(value)} if isinstance(value, keras.Model) else node

    def _encode_agent(self, agent: rl.core.Agent, encode: Encoder) -> Node:
        """A policy that two agents share points to only one of them, and must not drag that one along."""
        if self._agent is not None:
            return dict(encode(self._agent))
        self._agent = agent
        node, self._agent = encode.by_state(agent), None
        return node

    def _shared_layers(self, model: keras.Model) -> dict[str, int]:
        """The model's layers that are also in an earlier one, such as a trunk, each with that model's number."""
        shared = {}
        for layer in model.layers:
            for number, earlier in enumerate(self._models):
                if earlier is not model and set(map(id, layer.trainable_weights)) & set(map(id, earlier.weights)):
                    if layer not in earlier.layers or not has_inputs(model):
                        raise ValueError(f"To be saved, {layer.name!r} must be a direct layer of functional models.")
                    shared[layer.name] = number
        self._models.append(model)
        return shared

    def decode(self, node: Node, decode: Decoder) -> Any:
        custom = dict(decode.custom_objects)
        for part in _named_parts(node["keras"]):
            if function := _from_tensorflow(part):
                # Under a name of its own, or it would replace Keras' function of that name in other layers.
                part["config"] = part["registered_name"] = f"tf>{part['config']}"
                custom[part["config"]] = function
            elif _runs_code(part) or not (_name_of(part) in custom or _is_building_block(part)):
                raise ValueError(f"The file asks for {_name_of(part)!r}, which could run code, so it is not loaded.")
            elif _name_of(part) in custom:
                part["module"] = None  # so that Keras has nothing to import
        value = keras.saving.deserialize_keras_object(node["keras"], custom, safe_mode=True)
        if node["weights"]:
            value.set_weights(decode(node["weights"]))
        if shared := {name: self._models[number].get_layer(name) for name, number in node.get("shared", {}).items()}:
            value = keras.models.clone_model(value, clone_function=lambda layer: shared.get(layer.name, layer))
        if isinstance(value, keras.Model):
            self._models.append(value)
        return value


def _named_parts(config: object) -> Iterator[Node]:
    """Every part of a config that names a class or a function."""
    if isinstance(config, dict):
        if "class_name" in config and config["class_name"] not in _DATA:
            yield config
        config = list(config.values())
    for each in config if isinstance(config, list | tuple) else ():
        yield from _named_parts(each)


def _name_of(part: Node) -> str:
    return str(
        part["config"] if part["class_name"] == "function" else part.get("registered_name") or part["class_name"]
    )


def _runs_code(part: Node) -> bool:
    """Bytecode, in today's form or an older one, or the path of another file to read."""
    config = part["config"] if isinstance(part.get("config"), dict) else {}
    old_lambda = part["class_name"] == "Lambda" and not (isinstance(config.get("function"), dict) and "module" in part)
    return part["class_name"] == "__lambda__" or old_lambda or isinstance(config.get("vocabulary"), str)


def _is_building_block(part: Node) -> bool:
    """Whether it is one of Keras' own layers, optimizers, operations and the like. Nothing is imported to find out."""
    is_function = part["class_name"] == "function"
    name, module = str(part["config"] if is_function else part["class_name"]), str(part.get("module"))
    if module == "builtins":
        homes = [keras.activations, keras.losses, keras.metrics]
    elif module.partition(".")[0] == "keras":
        homes = [
            sys.modules.get(module) or reduce(lambda home, a: vars(home).get(a, sys), module.split(".")[1:], keras)
        ]
    else:
        return False
    found = [vars(home)[name] for home in homes if name in vars(home)]
    return any(
        isinstance(each, type) != is_function
        and callable(each)
        and str(each.__module__).startswith(_FUNCTIONS if is_function else _HARMLESS)
        for each in found
    )


def _from_tensorflow(part: Node) -> object:
    """The arithmetic function, such as `tf.nn.relu`, that it names."""
    if part["class_name"] != "function" or not str(part.get("module")).startswith("tensorflow."):
        return None
    name = str(part["config"])
    functions = (each for home in (tf.nn, tf.math) for key, each in vars(home).items() if key[0] != "_")
    return next((each for each in functions if callable(each) and each.__name__ == name), None)
