"""Weight files under the names that keras-rl scripts use, from either Keras generation."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import h5py
import keras
import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph

from kerasrl_fx.storage import PathLike, atomic_path

_SUFFIX = ".weights.h5"  # the only one that Keras 3 reads or writes
HDF5 = (".h5", ".hdf5")  # under these, Keras 3 reads Keras 2's layout


def save(model: keras.Model, path: PathLike) -> None:
    with atomic_path(path, _SUFFIX) as scratch:
        model.save_weights(scratch)
        if Path(path).suffix in HDF5 and not str(path).endswith(_SUFFIX):
            with h5py.File(scratch, "a") as file:
                _add_keras_2_layout(model, file.create_group("model_weights"))


def _add_keras_2_layout(model: keras.Model, root: h5py.Group) -> None:
    """So that `model.load_weights` reads the file too."""
    root.attrs["layer_names"] = [layer.name for layer in model.layers]
    inner = set(map(id, _keras_2_order(*model.layers)))
    parts = {layer.name: _keras_2_order(layer) for layer in model.layers}
    parts["top_level_model_weights"] = [each for each in _keras_2_order(model) if id(each) not in inner]
    for name, own in parts.items():
        group = root.create_group(name)
        group.attrs["weight_names"] = [str(number) for number in range(len(own))]
        group.update({str(number): weight.numpy() for number, weight in enumerate(own)})


def load(model: keras.Model, path: PathLike) -> None:
    """Load Keras 3 weights, Keras 2 HDF5 or a TensorFlow checkpoint, whatever the file is called."""
    path = Path(path)
    if not path.is_file():
        if not Path(f"{path}.index").is_file():
            raise FileNotFoundError(f"There are no weights at {path}.")
        return _assign(model, _checkpoint_weights(model, path), path)
    if not h5py.is_hdf5(path):
        raise ValueError(f"{path} is damaged, or is not a weights file.")
    with h5py.File(path, "r") as file:
        root = file.get("model_weights", file)
        if "layer_names" in root.attrs and "vars" not in file:
            groups = [root[name] for name in root.attrs["layer_names"]]
            return _assign(model, [group[name][()] for group in groups for name in group.attrs["weight_names"]], path)
    with tempfile.TemporaryDirectory() as folder:
        model.load_weights(shutil.copy(path, Path(folder, f"copy{_SUFFIX}")))


def _keras_2_order(*layers: keras.Layer) -> list[keras.Variable]:
    return [weight for layer in layers for weight in (*layer.trainable_weights, *layer.non_trainable_weights)]


def _assign(model: keras.Model, values: list[np.ndarray], path: Path) -> None:
    weights = _keras_2_order(*model.layers)
    found, needed = [value.shape for value in values], [tuple(weight.shape) for weight in weights]
    if found != needed:
        raise ValueError(f"{path} holds weights of shapes {found}, but the model needs {needed}.")
    for weight, value in zip(weights, values, strict=True):
        weight.assign(value)


def _checkpoint_weights(model: keras.Model, path: Path) -> list[np.ndarray]:
    reader = tf.train.load_checkpoint(str(path))
    nodes = TrackableObjectGraph.FromString(reader.get_tensor("_CHECKPOINTABLE_OBJECT_GRAPH")).nodes

    # A checkpoint is a tree of attribute names, and the layers of both generations use the same ones.
    def walk(layer: keras.Layer, node: TrackableObjectGraph.TrackableObject) -> Iterator[tuple[int, np.ndarray]]:
        weighted = [each for each in (layer.layers if isinstance(layer, keras.Model) else ()) if each.weights]
        numbered = {f"layer_with_weights-{i}": each for i, each in enumerate(weighted)}
        for child in node.children:
            part = numbered.get(child.local_name, getattr(layer, child.local_name, None))
            if isinstance(part, keras.Variable) and nodes[child.node_id].attributes:
                yield id(part), reader.get_tensor(nodes[child.node_id].attributes[0].checkpoint_key)
            elif isinstance(part, keras.Layer):
                yield from walk(part, nodes[child.node_id])

    values = dict(walk(model, nodes[0]))
    extra_layer = f"layer_with_weights-{sum(bool(layer.weights) for layer in model.layers)}"
    if any(child.local_name == extra_layer for child in nodes[0].children):
        raise ValueError(f"{path} holds more layers than the model has.")
    return [values[id(weight)] for weight in _keras_2_order(*model.layers) if id(weight) in values]
