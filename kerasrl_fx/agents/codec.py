"""Objects as JSON and plain arrays, and back, without pickle.

A stored object is a class name and its attributes. Loading looks the name up among our own classes,
keras-rl's and the user's `custom_objects`; it imports nothing and calls no constructor.
"""

import functools
import inspect
from collections import Counter, OrderedDict, defaultdict, deque
from typing import Any

import keras
import numpy as np
import rl.core
import rl.memory
import rl.policy
import rl.processors
import rl.random
import rl.util

from kerasrl_fx.storage import STORABLE

_KERAS_RL = {
    cls.__name__: cls
    for module in (rl.policy, rl.memory, rl.random, rl.processors)
    for cls in (*vars(module).values(), rl.core.Processor, rl.util.WhiteningNormalizer)
    if isinstance(cls, type) and cls.__module__.startswith("rl.")
}
_CONTAINERS: dict[str, Any] = {
    cls.__name__: cls for cls in (int, float, list, set, dict, Counter, OrderedDict, defaultdict)
}
_KERAS_TYPES = (keras.Layer, keras.optimizers.Optimizer, keras.metrics.Metric, keras.losses.Loss)


class Encoder:
    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self.custom_names: set[str] = set()
        self._seen: dict[int, int] = {}
        self._models: list[Any] = []

    def __call__(self, value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            return self._array(value)
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if type(value) is list:
            return [self(each) for each in value]
        if isinstance(value, dict):
            return self._dict(value)
        if type(value) in (tuple, set):
            return {type(value).__name__: self(list(value))}
        if isinstance(value, tuple):
            return {"record": self.name(type(value)), "fields": self(value._asdict())}  # type: ignore[attr-defined]
        if isinstance(value, deque):
            return {"deque": self(list(value)), "maxlen": value.maxlen}
        if isinstance(value, np.dtype):
            return {"dtype": value.str}
        if isinstance(value, np.random.RandomState):
            return {"random_state": self(value.get_state())}
        if isinstance(value, np.random.Generator):
            return {"generator": self(value.bit_generator.state)}
        if isinstance(value, _KERAS_TYPES):
            return self._keras(value)
        if isinstance(value, functools.partial):
            return {"partial": self([value.func, value.args, value.keywords])}
        if inspect.isroutine(value) or isinstance(value, type):
            return {"name": self.name(value)}
        return self._object(value)

    def name(self, thing: Any) -> str:
        name: str = thing.__name__
        if name == "<lambda>":
            raise ValueError("A lambda cannot be saved, as it has no name to hand it back by. Use `def`.")
        if (_CONTAINERS | _KERAS_RL | STORABLE).get(name) is not thing:
            self.custom_names.add(name)
        return name

    def _dict(self, value: dict[Any, Any]) -> dict[str, Any]:
        node: dict[str, Any] = {"dict": [[self(key), self(each)] for key, each in value.items()]}
        if type(value) in (Counter, OrderedDict, defaultdict):
            node["type"] = self(type(value))
            node["arguments"] = self([value.default_factory] if isinstance(value, defaultdict) else [])
        return node

    def _array(self, value: Any) -> dict[str, Any]:
        array = np.asarray(value)
        if array.dtype.hasobject:
            raise ValueError("An array of Python objects cannot be saved without pickle.")
        # A replay's unused rows are zeros, and stay out of the file.
        used = array
        if array.ndim and array.size > 4096 and array.dtype.kind in "biuf":
            filled = np.flatnonzero(array.reshape(len(array), -1).any(axis=1))
            used = array[: filled[-1] + 1 if len(filled) else 0]
        self.arrays.append(used)
        node = {"array": len(self.arrays) - 1, "shape": array.shape, "scalar": isinstance(value, np.generic)}
        if type(value) in STORABLE.values():
            node |= {"type": self(type(value)), "attributes": self(vars(value))}
        return node

    def _object(self, value: Any) -> dict[str, Any]:
        if isinstance(value, rl.core.Agent):  # policies point back to their agent
            return {"same": 0}
        if id(value) in self._seen:
            return {"same": self._seen[id(value)]}
        if not hasattr(value, "__dict__") or type(value).__new__ is not object.__new__:
            raise ValueError(f"{value!r} cannot be saved without pickle.")
        number = self._seen[id(value)] = len(self._seen) + 1
        unsaved = getattr(type(value), "unsaved", ())
        attributes = {name: None if name in unsaved else self(each) for name, each in vars(value).items()}
        return {"object": self.name(type(value)), "id": number, "attributes": attributes}

    def _keras(self, value: Any) -> dict[str, Any]:
        config = keras.saving.serialize_keras_object(value)
        self._note_custom(config)
        node = {"keras": config, "weights": self(value.get_weights() if isinstance(value, keras.Layer) else [])}
        if isinstance(value, keras.Model):
            node["shared"] = self._shared_layers(value)
        return node

    def _shared_layers(self, model: Any) -> dict[str, int]:
        """The model's layers that are also in an earlier one, such as a trunk, each with that model's number."""
        shared = {}
        for layer in model.layers:
            for number, earlier in enumerate(self._models):
                if not set(map(id, layer.trainable_weights)).isdisjoint(map(id, earlier.weights)):
                    if layer not in earlier.layers or not hasattr(model, "inputs"):
                        raise ValueError(f"To be saved, {layer.name!r} must be a direct layer of functional models.")
                    shared[layer.name] = number
        self._models.append(model)
        return shared

    def _note_custom(self, config: Any) -> None:
        if isinstance(config, dict):
            if config.get("class_name") == "__lambda__":
                raise ValueError("A Lambda layer around a lambda cannot be saved. Give it a function made with `def`.")
            if "module" in config and not str(config["module"]).startswith("keras"):
                function = config["class_name"] == "function"
                self.custom_names.add(
                    config["config"] if function else config["registered_name"] or config["class_name"]
                )
            config = list(config.values())
        for each in config if isinstance(config, list | tuple) else ():
            self._note_custom(each)


class Decoder:
    def __init__(self, arrays: Any, custom_objects: dict[str, Any], owner: Any) -> None:
        self._arrays, self._custom = arrays, custom_objects
        self._seen: dict[int, Any] = {0: owner}
        self._models: list[Any] = []

    def __call__(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self(each) for each in node]
        if not isinstance(node, dict):
            return node
        kind, content = next(iter(node.items()))
        match kind:
            case "array":
                array = self._array(self._arrays(content), tuple(node["shape"]), node["scalar"])
                if "type" in node:
                    array = array.view(self(node["type"]))
                    vars(array).update(self(node["attributes"]))
                return array
            case "dict":
                items = {self(key): self(each) for key, each in content}
                return _CONTAINERS[node["type"]["name"]](*self(node["arguments"]), items) if "type" in node else items
            case "tuple" | "set":
                return {"tuple": tuple, "set": set}[kind](self(content))
            case "record":
                return tuple.__new__(self.named(content), self(node["fields"]).values())
            case "deque":
                return deque(self(content), node["maxlen"])
            case "dtype":
                return np.dtype(content)
            case "random_state":
                rng = np.random.RandomState()
                rng.set_state(self(content))
                return rng
            case "generator":
                state = self(content)
                kinds = {each.__name__: each for each in np.random.BitGenerator.__subclasses__()}
                generator = np.random.Generator(kinds[state["bit_generator"]]())
                generator.bit_generator.state = state
                return generator
            case "keras":
                return self._keras(content, node)
            case "name":
                return self.named(content)
            case "partial":
                function, args, keywords = self(content)
                return functools.partial(function, *args, **keywords)
            case "same":
                return self._seen[content]
        value = self._seen[node["id"]] = object.__new__(self.named(node["object"]))
        vars(value).update({name: self(each) for name, each in node["attributes"].items()})
        return value

    def _keras(self, config: Any, node: dict[str, Any]) -> Any:
        value = keras.saving.deserialize_keras_object(config, self._custom, safe_mode=True)
        if node["weights"]:
            value.set_weights(self(node["weights"]))
        if shared := {name: self._models[number].get_layer(name) for name, number in node.get("shared", {}).items()}:
            value = keras.models.clone_model(value, clone_function=lambda layer: shared.get(layer.name, layer))
        if isinstance(value, keras.Model):
            self._models.append(value)
        return value

    def named(self, name: str) -> Any:
        return (_CONTAINERS | _KERAS_RL | STORABLE | self._custom)[name]

    @staticmethod
    def _array(used: np.ndarray, shape: tuple[int, ...], scalar: bool) -> Any:
        if used.dtype.names:
            # .npy keeps a record's padding but forgets that it was aligned, which to Numba is another type.
            aligned = np.dtype([(name, used.dtype[name]) for name in used.dtype.names], align=True)
            used = used.view(aligned) if aligned == used.dtype else used
        if used.shape == shape:
            return used[()] if scalar else used
        array = np.zeros(shape, used.dtype)
        array[: len(used)] = used
        return array
