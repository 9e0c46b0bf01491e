"""What Keras 2 did and Keras 3 does not. Scripts import this once `kerasrl-fx upgrade` has been over them."""

import shutil
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import h5py
import keras
import tensorflow as tf

from kerasrl_fx.compat import weights
from kerasrl_fx.compat.keras_rl import fresh_copy as clone_model
from kerasrl_fx.storage import PathLike, atomic_path

__all__ = [
    "Conv1D",
    "Conv2D",
    "as_layer",
    "clone_model",
    "image_dim_ordering",
    "load_model",
    "load_weights",
    "merge",
    "save",
    "save_weights",
    "set_image_dim_ordering",
]
_ORDERS = {"tf": "channels_last", "th": "channels_first"}


def _refuse_existing(filepath: PathLike, overwrite: bool) -> None:
    if not overwrite and Path(filepath).exists():
        raise FileExistsError(f"{filepath} exists. Pass overwrite=True to replace it.")


def save_weights(model: Any, filepath: PathLike, overwrite: bool = True, save_format: str | None = None) -> None:
    """`model.save_weights` under any name. What is not a Keras model is left to its own method, here and below."""
    if not isinstance(model, keras.Model):
        model.save_weights(filepath, overwrite=overwrite)
        return
    _refuse_existing(filepath, overwrite)
    weights.save(model, filepath)


def load_weights(model: Any, filepath: PathLike, *args: Any, **options: Any) -> None:
    """`model.load_weights` of what an agent or either Keras generation wrote, under any name."""
    if not isinstance(model, keras.Model) or any((*args, *options.values())) or zipfile.is_zipfile(filepath):
        model.load_weights(filepath, *args, **options)
    else:
        weights.load(model, filepath)


def save(model: Any, filepath: PathLike, *args: Any, **options: Any) -> None:
    """`model.save` under any name. Where Keras 2 wrote a SavedModel folder, this writes one file."""
    if not isinstance(model, keras.Model):
        model.save(filepath, *args, **options)
        return
    _refuse_existing(filepath, args[0] if args else options.get("overwrite", True))
    if Path(filepath).is_dir():
        raise IsADirectoryError(f"{filepath} is a folder, and Keras 3 saves a model as one file. Choose another name.")
    with atomic_path(filepath, ".h5" if Path(filepath).suffix in weights.HDF5 else ".keras") as scratch:
        model.save(scratch)


def load_model(filepath: PathLike, *args: Any, **options: Any) -> keras.Model:
    """`keras.models.load_model` of a file under any name."""
    if not Path(filepath).is_file():
        return keras.models.load_model(filepath, *args, **options)
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copy(filepath, Path(folder, "copy.h5" if h5py.is_hdf5(filepath) else "copy.keras"))
        return keras.models.load_model(copy, *args, **options)


def image_dim_ordering() -> str:
    """Keras 1's name for the place of the channels: "tf" for last, "th" for first."""
    return {place: name for name, place in _ORDERS.items()}[keras.config.image_data_format()]


def set_image_dim_ordering(dim_ordering: str) -> None:
    keras.config.set_image_data_format(_ORDERS[dim_ordering])


def merge(
    inputs: Sequence[keras.KerasTensor], mode: str = "sum", concat_axis: int = -1, name: str | None = None
) -> Any:
    """Keras 1's function for joining tensors."""
    layers = keras.layers
    if mode == "concat":
        return layers.concatenate(inputs, axis=concat_axis, name=name)
    joins = {"sum": layers.add, "mul": layers.multiply, "ave": layers.average, "max": layers.maximum}
    if mode not in joins:
        raise ValueError(f"merge cannot {mode!r}: use a layer such as Dot or Lambda.")
    return joins[mode](inputs, name=name)


def as_layer(function: Callable[..., Any]) -> Callable[..., Any]:
    """A TensorFlow function that takes a model's symbolic tensors, as all did in Keras 2."""

    def call(*args: Any, **kwargs: Any) -> Any:
        given = keras.tree.flatten((args, kwargs))
        places = [at for at, each in enumerate(given) if isinstance(each, keras.KerasTensor)]

        def compute(tensors: Sequence[tf.Tensor]) -> Any:
            real = dict(enumerate(given)) | dict(zip(places, tensors, strict=True))
            placed, named = keras.tree.pack_sequence_as((args, kwargs), list(real.values()))
            return function(*placed, **named)

        if not places:
            return function(*args, **kwargs)
        symbolic = [given[at] for at in places]
        traced = tf.function(compute).get_concrete_function(
            [tf.TensorSpec(each.shape, each.dtype) for each in symbolic]
        )
        shapes = tf.nest.map_structure(lambda each: tuple(each.shape[1:]), traced.structured_outputs)
        return keras.layers.Lambda(compute, output_shape=shapes)(symbolic)

    return call


class _OverLeadingAxes(keras.Layer):
    """A convolution that takes any axes before its own for part of the batch, such as keras-rl's window."""

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        super().build((None, *input_shape[-self.rank - 1 :]))
        self.input_spec = None

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        own = self.rank + 1
        return (*input_shape[:-own], *super().compute_output_shape((None, *input_shape[-own:]))[1:])

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        own = self.rank + 1
        result = super().call(tf.reshape(inputs, [-1, *inputs.shape[-own:]]))
        return tf.reshape(result, [-1, *inputs.shape[1:-own], *result.shape[1:]])


@keras.saving.register_keras_serializable("kerasrl_fx")
class Conv1D(_OverLeadingAxes, keras.layers.Conv1D):
    """Keras' Conv1D, applied to each observation of the window."""


@keras.saving.register_keras_serializable("kerasrl_fx")
class Conv2D(_OverLeadingAxes, keras.layers.Conv2D):
    """Keras' Conv2D, applied to each observation of the window."""
