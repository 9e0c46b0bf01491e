"""Calls a compiled TensorFlow function with as little Python around it as possible."""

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
    function: Callable[[tf.Tensor], tf.Tensor], size: int, jit: bool
) -> Callable[[list[np.ndarray]], np.ndarray]:
    """Compile a function of one float32 vector. Call it with arrays that have `size` values in all.

    A small network's update takes 25 microseconds and `tf.function`'s dispatch 150, so calls go
    straight to the runtime.
    """
    traced = tf.function(function, jit_compile=jit, autograph=False)
    concrete = traced.get_concrete_function(tf.TensorSpec([size], tf.float32))
    concrete.add_to_graph()
    name, captured, runtime = concrete.name, concrete.captured_inputs, context.context()
    on_cpu = len(tf.config.list_logical_devices()) == len(tf.config.list_logical_devices("CPU"))

    class Staging(threading.local):
        def __init__(self) -> None:
            spare = np.empty(size + 16, np.float32)
            self.vector = spare[-spare.ctypes.data % 64 // 4 :][:size]  # TensorFlow copies what is not aligned
            self.inputs = [EagerTensor(self.vector, runtime.device_name), *captured]
            # One tensor serves every call if it reads the vector itself. A GPU would keep its first copy.
            self.is_live = on_cpu and np.shares_memory(self.vector, memoryview(self.inputs[0]))

    staging = Staging()

    # The default argument keeps the function registered for as long as it can be called.
    def call(arrays: list[np.ndarray], _owner: object = (traced, concrete)) -> np.ndarray:
        np.concatenate(arrays, axis=None, out=staging.vector, casting="unsafe")
        if not staging.is_live:
            staging.inputs[0] = EagerTensor(staging.vector, runtime.device_name)
        output: np.ndarray = execute.execute(name, 1, staging.inputs, None, runtime)[0].numpy()
        return output

    return call
