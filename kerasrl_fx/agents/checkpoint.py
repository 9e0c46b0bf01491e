"""The global generators, and loading."""

import random
from typing import Any

import numpy as np

from kerasrl_fx.agents import keras_objects  # noqa: F401
from kerasrl_fx.storage import load  # noqa: F401


def global_random() -> tuple[Any, Any]:
    return np.random.get_state(), random.getstate()


def set_global_random(state: tuple[Any, Any]) -> None:
    np.random.set_state(state[0])
    random.setstate(state[1])
