"""Calls a compiled TensorFlow function with as little Python around it as possible."""

import math
import platform
import threading
from collections.abc import Callable

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context, execute
from tensorflow.python.framework.ops import EagerTensor


def is_available() -> bool:
    """XLA has no backend for Apple's GPUs."""
    return not (platform.system() == "Darwin" and tf.config.list_physical_devices("GPU"))


def compile_function(
    function: Callable[..., tf.Tensor], shapes: list[tuple[int, ...]], jit: bool
) -> Callable[[list[np.ndarray]], np.ndarray]:
    """Compile a function of float32 tensors. Call it with a list of arrays of these `shapes`.

    A small network's update takes 25 microseconds and `tf.function`'s dispatch 150, so calls go
    straight to the runtime. The arrays travel as one vector: each further tensor costs a sixth of an update.
    """
    sizes = [math.prod(shape) for shape in shapes]
    size = sum(sizes)

    def of_one_vector(vector: tf.Tensor) -> tf.Tensor:
        return function(*map(tf.reshape, tf.split(vector, sizes), shapes))

    traced = tf.function(of_one_vector, jit_compile=jit, autograph=False)
    concrete = traced.get_concrete_function(tf.TensorSpec([size], tf.float32))
    concrete.add_to_graph()
    name, captured, runtime = concrete.name, concrete.captured_inputs, context.context()
    on_cpu = len(tf.config.list_logical_devices()) == len(tf.config.list_logical_devices("CPU"))

    class Staging(threading.local):
        def __init__(self) -> None:
            spare = np.empty(size + 16, np.float32)
            self.vector = spare[-spare.ctypes.data % 64 // 4 :][:size]  # TensorFlow copies what is not aligned
            self.places = list(map(np.reshape, np.split(self.vector, np.cumsum(sizes[:-1], dtype=int)), shapes))
            self.inputs = [EagerTensor(self.vector, runtime.device_name), *captured]
            # One tensor serves every call if it reads the vector itself. A GPU would keep its first copy.
            self.is_live = on_cpu and np.shares_memory(self.vector, memoryview(self.inputs[0]))

    staging = Staging()

    # The default argument keeps the function registered for as long as it can be called.
    def call(arrays: list[np.ndarray], _owner: object = (traced, concrete)) -> np.ndarray:
        for place, array in zip(staging.places, arrays, strict=True):
            place[...] = array
        if not staging.is_live:
            staging.inputs[0] = EagerTensor(staging.vector, runtime.device_name)
        output: np.ndarray = execute.execute(name, 1, staging.inputs, None, runtime)[0].numpy()
        return output

    return call
