"""Trees of objects as JSON and plain arrays, and back.

A file names our classes by their kind, and users' classes and functions by the name under which they are handed
back. Loading imports nothing, and calls no constructor of the user's.
"""

import functools
import inspect
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from kerasrl_fx.storage import kinds

Node = dict[str, Any]  # its first key says what it holds
ADDED = "added_by_subclass"  # a stored form has this key if its class picks those attributes itself

_BUILTINS: dict[str, Any] = {
    cls.__name__: cls for cls in (int, float, list, set, dict, Counter, OrderedDict, defaultdict)
}


class Extension:
    """Stores a library's objects. Each file gets an instance of every subclass that has been imported."""

    tag: ClassVar[str]
    types: ClassVar[tuple[type, ...]]
    known: ClassVar[Mapping[str, type]] = {}  # the library's classes that are stored by their attributes

    def registered(self) -> Mapping[str, object]:
        """Users' code that the library already knows by name."""
        return {}

    def encode(self, value: Any, encode: "Encoder") -> Node:
        raise NotImplementedError

    def decode(self, node: Node, decode: "Decoder") -> Any:
        raise NotImplementedError


class _Codec:
    def __init__(self) -> None:
        self._extensions = {cls.tag: cls() for cls in Extension.__subclasses__()}
        self._known = _BUILTINS | {name: cls for each in self._extensions.values() for name, cls in each.known.items()}


class Encoder(_Codec):
    """Call it on a value to get JSON. The arrays that this refers to collect in `arrays`."""

    def __init__(self) -> None:
        super().__init__()
        self.arrays: list[np.ndarray] = []
        self.custom_names: set[str] = set()
        self.needs_agents = False
        self._seen: dict[int, tuple[Node, object]] = {}  # holding each value keeps its id from being used again

    def __call__(self, value: Any) -> Any:
        if id(value) in self._seen:
            return self._seen[id(value)][0]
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
        if isinstance(value, deque):
            return {"deque": self(list(value)), "maxlen": value.maxlen}
        if isinstance(value, np.dtype):
            return {"dtype": value.str}
        if isinstance(value, np.random.RandomState):
            return {"random_state": self(value.get_state())}
        if isinstance(value, np.random.Generator):
            return {"generator": self(value.bit_generator.state)}
        if isinstance(value, functools.partial):
            return {"partial": self([value.func, value.args, value.keywords])}
        if inspect.isroutine(value) or isinstance(value, type):
            return {"name": self._name(value)}
        self.needs_agents |= any(cls.__module__.startswith(("rl.", "keras.")) for cls in type(value).__mro__)
        for extension in self._extensions.values():
            if isinstance(value, extension.types):
                return extension.encode(value, self)
        return self.by_state(value)

    def _name(self, thing: Any) -> str:
        name: str = thing.__name__
        if name == "<lambda>":
            raise ValueError("A lambda cannot be saved, as it has no name to hand it back by. Use `def`.")
        if self._known.get(name) is not thing:
            self.custom_names.add(name)
        return name

    def _dict(self, value: dict[Any, Any]) -> Node:
        node: Node = {"dict": [[self(key), self(each)] for key, each in value.items()]}
        if type(value) in (Counter, OrderedDict, defaultdict):
            node["type"] = self(type(value))
            node["arguments"] = self([value.default_factory] if isinstance(value, defaultdict) else [])
        return node

    def _array(self, value: np.ndarray | np.generic) -> Node:
        array = used = np.asarray(value)
        if array.dtype.hasobject:
            raise ValueError("An array of Python objects cannot be saved without pickle.")
        if array.ndim and array.size > 4096 and array.dtype.kind in "biuf":  # a replay's unused rows stay out
            filled = np.flatnonzero(array.reshape(len(array), -1).any(axis=1))
            used = array[: filled[-1] + 1 if len(filled) else 0]
        self.arrays.append(used)
        node = {"array": len(self.arrays) - 1, "shape": array.shape, "scalar": isinstance(value, np.generic)}
        if type(value) in kinds.KINDS:
            node |= {"view": kinds.KINDS[type(value)], "stored": self._fields(kinds.stored_form(value, type(value)))}
        self._seen[id(value)] = node, value
        return node

    def _fields(self, values: Mapping[str, object]) -> Node:
        return {name: self(each) for name, each in values.items()}

    def by_state(self, value: Any) -> Node:
        """A storable object by its stored form, and any other by its attributes."""
        cls, base = type(value), kinds.storable_base(type(value))
        if isinstance(value, tuple):
            return {"record": kinds.KINDS.get(cls) or self._name(cls), "fields": self(kinds.stored_form(value, cls))}
        if base is None and (
            not hasattr(value, "__dict__") or any("__new__" in vars(each) for each in cls.__mro__[:-1])
        ):
            raise ValueError(f"{value!r} cannot be saved without pickle.")
        number = len(self._seen)
        self._seen[id(value)] = {"same": number}, value
        if base is None:
            return {"object": self._name(cls), "id": number, "attributes": self._fields(vars(value))}
        stored = kinds.stored_form(value, base)
        node: Node = {"kind": kinds.KINDS[base], "id": number}
        if cls is not base:
            node["subclass"] = self._name(cls)
            stored = {ADDED: {k: v for k, v in vars(value).items() if k not in stored and not _derived(v)}} | stored
        return node | {"stored": self._fields(stored)}


def _derived(value: object) -> bool:
    return type(value).__module__.startswith("kerasrl_fx.") and type(value) not in kinds.KINDS


class Decoder(_Codec):
    """Call it on JSON from an `Encoder`. `arrays(number)` reads one of that encoder's arrays."""

    def __init__(self, arrays: Callable[[int], np.ndarray], custom_objects: Mapping[str, Any]) -> None:
        super().__init__()
        registered = {name: thing for each in self._extensions.values() for name, thing in each.registered().items()}
        self.custom_objects = {**registered, **custom_objects}
        self._read, self._arrays = arrays, dict[int, Any]()
        self._seen: dict[int, object] = {}

    def __call__(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self(each) for each in node]
        if not isinstance(node, dict):
            return node
        tag, content = next(iter(node.items()))
        match tag:
            case "array":
                if content not in self._arrays:
                    self._arrays[content] = self._array(node)
                return self._arrays[content]
            case "dict":
                items = {self(key): self(each) for key, each in content}
                return _BUILTINS[node["type"]["name"]](*self(node["arguments"]), items) if "type" in node else items
            case "tuple" | "set":
                return {"tuple": tuple, "set": set}[tag](self(content))
            case "record":
                fields = self(node["fields"])
                if issubclass(kinds.CLASSES.get(content, object), tuple):
                    return kinds.CLASSES[content](**fields)
                return tuple.__new__(self.named(content), fields.values())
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
                algorithms: Node = {each.__name__: each for each in np.random.BitGenerator.__subclasses__()}
                generator = np.random.Generator(algorithms[state["bit_generator"]]())
                generator.bit_generator.state = state
                return generator
            case "name":
                return self.named(content)
            case "partial":
                function, args, keywords = self(content)
                return functools.partial(function, *args, **keywords)
            case "same":
                return self._seen[content]
            case "object":
                value = self._seen[node["id"]] = object.__new__(self.named(content))
                vars(value).update(self._fields(node["attributes"]))
                return value
            case "kind":
                return self._storable(node)
        return self._extensions[tag].decode(node, self)

    def root(self, manifest: Node) -> Any:
        return self(manifest["root"])

    def named(self, name: str) -> Any:
        return self.custom_objects[name] if name in self.custom_objects else self._known[name]

    def _fields(self, nodes: Node) -> kinds.Stored:
        return {name: self(each) for name, each in nodes.items()}

    def _stored(self, node: Node) -> kinds.Stored:
        return self._fields(node["stored"])

    def _storable(self, node: Node) -> object:
        base = kinds.CLASSES[node["kind"]]
        value: object = object.__new__(self.named(node["subclass"]) if "subclass" in node else base)
        self._seen[node["id"]] = value
        stored = self._stored(node)
        vars(value).update(stored.pop(ADDED, {}))
        kinds.restore(value, base, stored)
        return value

    def _array(self, node: Node) -> Any:
        array, shape = self._read(node["array"]), tuple(node["shape"])
        if array.dtype.names:
            # .npy keeps a record's padding but forgets that it was aligned, which to Numba is another type.
            aligned = np.dtype([(name, array.dtype[name]) for name in array.dtype.names], align=True)
            array = array.view(aligned) if aligned == array.dtype else array
        if array.shape != shape:
            used, array = array, np.zeros(shape, array.dtype)
            if used.shape[1:] != shape[1:]:
                raise KeyError(f"array {node['array']} has another shape")
            array[: len(used)] = used
        if "view" in node:
            array = array.view(kinds.CLASSES[node["view"]])
            kinds.restore(array, type(array), self._stored(node))
        return array[()] if node["scalar"] else array
