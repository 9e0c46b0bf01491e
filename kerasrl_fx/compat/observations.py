"""Observations of any shape as NumPy arrays, and back into what processors and models expect.

Dicts and ragged tuples become structured arrays, so windows, replay and saving treat all alike.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np


def stack(observations: Sequence[Any]) -> np.ndarray:
    """A new array with one row for each observation."""
    first = observations[0]
    if isinstance(first, dict):
        return _structured({str(key): stack([each[key] for each in observations]) for key in first})
    if isinstance(first, list | tuple) and _is_ragged(first):
        return _structured({f"#{i}": stack([each[i] for each in observations]) for i in range(len(first))})
    return as_numbers(observations)


def windows(states: Sequence[Sequence[Any]]) -> np.ndarray:
    """keras-rl's states, each a window of observations, as one (batch, window, ...) array."""
    return np.stack([stack(state) for state in states])


def as_numbers(values: Any) -> np.ndarray:
    """A copy as floats, so that a first observation of whole numbers cannot truncate later ones."""
    array = np.array(values)
    if array.dtype.kind == "f" or array.dtype == np.uint8:  # images stay small
        return array
    return array.astype(np.float64)


def _is_ragged(parts: Sequence[Any]) -> bool:
    if any(isinstance(part, dict) or (isinstance(part, list | tuple) and _is_ragged(part)) for part in parts):
        return True
    return len({np.shape(part) for part in parts}) > 1


def _structured(parts: dict[str, np.ndarray]) -> np.ndarray:
    layout = [(name, part.dtype, part.shape[1:]) for name, part in parts.items()]
    rows = np.empty(len(next(iter(parts.values()))), layout)
    for name, part in parts.items():
        rows[name] = part
    return rows


def split(array: Any) -> Any:
    """A structured array as a dict or list of plain arrays: a model's inputs."""
    names = array.dtype.names
    if names is None:
        return array
    if names[0] == "#0":
        return [split(array[name]) for name in names]
    return {name: split(array[name]) for name in names}


def as_objects(states: np.ndarray) -> np.ndarray:
    """A structured (batch, window) array as keras-rl hands it to a processor."""
    if states.dtype.names is None:
        return states
    names = states.dtype.names
    in_a_row = names[0] == "#0"  # a tuple's parts get an axis of their own
    objects = np.empty((*states.shape, len(names)) if in_a_row else states.shape, object)
    for index in np.ndindex(objects.shape):
        objects[index] = split(states[names[index[2]]][index[:2]] if in_a_row else states[index])
    return objects
