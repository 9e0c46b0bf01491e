"""Layers' arguments from Keras 1 and 2, and TensorFlow's functions used as if they were layers."""

import re

import libcst as cst

from kerasrl_fx.upgrade import names
from kerasrl_fx.upgrade.editing import Rule, code, keyword, with_arguments
from kerasrl_fx.upgrade.source import argument, method, spelled

_KERAS_1 = {
    "init": "kernel_initializer",
    "inner_init": "recurrent_initializer",
    "inner_activation": "recurrent_activation",
    "W_regularizer": "kernel_regularizer",
    "U_regularizer": "recurrent_regularizer",
    "b_regularizer": "bias_regularizer",
    "W_constraint": "kernel_constraint",
    "b_constraint": "bias_constraint",
    "bias": "use_bias",
    "border_mode": "padding",
    "nb_filter": "filters",
    "filter_length": "kernel_size",
    "subsample": "strides",
    "subsample_length": "strides",
    "pool_length": "pool_size",
    "dropout_W": "dropout",
    "dropout_U": "recurrent_dropout",
}
# By a pattern for the layer's name.
_RENAMED: dict[str, dict[str, str | None]] = {
    "Dense|LSTM|GRU|SimpleRNN": {"output_dim": "units"},
    "Dropout": {"p": "rate"},
    "LeakyReLU": {"alpha": "negative_slope"},
    "BatchNormalization": {"mode": None, "fused": None},
}
_FUNCTION = r"(tensorflow(\.(math|nn|linalg))?|keras\.backend)\.(?!int_shape|function|is_|print)[a-z_0-9]+"


class Layers(Rule):
    def leave_Call(self, original_node: cst.Call, updated_node: cst.Call) -> cst.Call:
        name, call = self.source.name(original_node.func), updated_node
        if name in ("keras.Model", "keras.models.Model"):
            return with_arguments(call, {"input": "inputs", "output": "outputs"})
        if self.edit.keras_2:
            return call
        if name in ("keras.Input", "keras.layers.Input", "keras.layers.InputLayer"):
            return self._with_tuple(original_node, call, "input_shape" if name.endswith("Layer") else "shape")
        if re.fullmatch(r"keras\.layers\.[A-Z]\w+", name):
            return self._layer(original_node, call, name.removeprefix("keras.layers."))
        if re.fullmatch(r"keras\.regularizers\.[lL][12]", name):
            return with_arguments(call, {"l": name[-2:].lower()})
        if re.fullmatch(_FUNCTION, name) and any(self._is_symbolic(each.value, set()) for each in original_node.args):
            return call.with_changes(func=self.edit.call(f"{names.OLD_KERAS}.as_layer", original_node, call.func))
        return call

    def _layer(self, original: cst.Call, call: cst.Call, layer: str) -> cst.Call:
        if re.fullmatch(r"Conv(olution)?2D", layer):
            call = _with_one_kernel_size(call)
        call = with_arguments(call, _KERAS_1)
        for pattern, renamed in _RENAMED.items():
            call = with_arguments(call, renamed) if re.fullmatch(pattern, layer) else call
        if order := argument(call, "dim_ordering"):
            side = {"th": '"channels_first"', "tf": '"channels_last"'}.get(code(order.value)[1:-1], "None")
            call = with_arguments(call, {"dim_ordering": keyword("data_format", side)})
        if (given := argument(call, "activation")) and (known := code(given.value)[1:-1]) in (
            "LeakyReLU",
            "ReLU",
            "ELU",
        ):
            call = call.with_deep_changes(given, value=self.edit.call(f"tensorflow.keras.layers.{known}", original))
        if (given := argument(call, "stateful")) and code(given.value) != "False":
            self.edit.advise(original, "agents cannot train a stateful layer. Give the memory a window_length instead.")
        units, new = argument(original, "units", 0), argument(call, "units", 0)
        if layer == "Dense" and units and new and any(map(_is_division, self.source.origins(units.value))):
            call = call.with_deep_changes(
                new, value=self.edit.call("int", original, new.value.with_changes(lpar=(), rpar=()))
            )
        call = _with_input_shape(call, layer)
        found = re.fullmatch(r"Conv(?:olution)?([12])D", layer)
        if found and self._may_keep_window(original, int(found[1])):
            return call.with_changes(func=self.edit.call(f"{names.OLD_KERAS}.Conv{found[1]}D", original).func)
        return call

    def _may_keep_window(self, call: cst.Call, rank: int) -> bool:
        """Whether a convolution may meet the window axis too, which Keras 2 took for part of the batch."""
        function, shapes = self.source.around(call, cst.FunctionDef), []
        for other in self.source.all(cst.Call):
            if self.source.around(other, cst.FunctionDef) is function:
                layer = self.source.name(other.func).rpartition(".")[2]
                if layer in ("Permute", "Reshape", "TimeDistributed"):
                    return False
                if shape := argument(other, "shape", 0) if layer == "Input" else argument(other, "input_shape"):
                    shapes += self.source.origins(shape.value)
        lengths = [_length(each) for each in shapes]
        return self.edit.project.uses_keras_rl and any(each is None or each > rank + 1 for each in lengths)

    def _with_tuple(self, original: cst.Call, call: cst.Call, name: str) -> cst.Call:
        old, new = argument(original, name, 0), argument(call, name, 0)
        if old and new and self._is_number(old.value, set()):
            return call.with_deep_changes(new, value=cst.Tuple([cst.Element(new.value.with_changes(lpar=(), rpar=()))]))
        return call

    def _is_number(self, node: cst.BaseExpression, seen: set[cst.CSTNode]) -> bool:
        origins = set(self.source.origins(node)) - seen
        return bool(origins) and all(
            all(self._is_number(side, seen | origins) for side in (each.left, each.right))
            if isinstance(each, cst.BinaryOperation)
            else re.fullmatch(r"\(?(\d+|[\w.]+\.(n|shape\[-?\d\])|(len|int)\([^,]*\))\)?", code(each))
            for each in origins
        )

    def _is_symbolic(self, node: cst.BaseExpression, seen: set[cst.CSTNode]) -> bool:
        """Whether it comes from an `Input` of the function that it stands in."""
        scope = self.source.around(node, cst.FunctionDef)
        for each in self.source.origins(node):
            if each in seen or self.source.around(each, cst.FunctionDef) is not scope:
                continue
            seen.add(each)
            parts: list[cst.BaseExpression] = []
            if isinstance(each, cst.Call):
                if self.source.name(each.func) in ("keras.Input", "keras.layers.Input"):
                    return True
                builds = isinstance(each.func, cst.Call) or names.starts(
                    "keras|tensorflow", self.source.name(each.func)
                )
                parts = [part.value for part in each.args] if builds and method(each) != "Model" else []
            elif isinstance(each, cst.BinaryOperation):
                parts = [each.left, each.right]
            elif isinstance(each, cst.List | cst.Tuple):
                parts = [part.value for part in each.elements]
            elif isinstance(each, cst.Subscript):
                parts = [each.value]
            if any(self._is_symbolic(part, seen) for part in parts):
                return True
        return False


def _is_division(node: cst.CSTNode) -> bool:
    return isinstance(node, cst.BinaryOperation) and isinstance(node.operator, cst.Divide)


def _length(shape: cst.BaseExpression) -> int | None:
    plain = isinstance(shape, cst.Tuple | cst.List) and all(isinstance(each, cst.Element) for each in shape.elements)
    return len(shape.elements) if plain and isinstance(shape, cst.Tuple | cst.List) else None


def _with_one_kernel_size(call: cst.Call) -> cst.Call:
    """Keras 1 took rows and columns apart. The third argument is the strides since, so other signs must tell."""
    given = {spelled(each.keyword) for each in call.args}
    rows, columns = argument(call, "nb_row", 1), argument(call, "nb_col", 2)
    if not (rows and columns and given & {"strides", "nb_row", "nb_col", "dim_ordering", *_KERAS_1}):
        return call
    size = cst.Tuple([cst.Element(rows.value), cst.Element(columns.value)])
    both = rows.with_changes(value=size, keyword=rows.keyword and cst.Name("kernel_size"))
    return call.with_changes(args=[both if each is rows else each for each in call.args if each is not columns])


def _with_input_shape(call: cst.Call, layer: str) -> cst.Call:
    """`input_shape` is the one way left for a first layer to say what it takes."""
    batched, length, width = (argument(call, name) for name in ("batch_input_shape", "input_length", "input_dim"))
    shape = None
    if batched and isinstance(batched.value, cst.Tuple):
        shape = code(cst.Tuple([cst.Element(each.value) for each in batched.value.elements[1:]]))
    elif batched:
        shape = f"{code(batched.value) if spelled(batched.value) else f'({code(batched.value)})'}[1:]"
    elif length and layer == "Embedding":
        shape = code(length.value) if isinstance(length.value, cst.Tuple) else f"({code(length.value)},)"
    elif width and layer in ("LSTM", "GRU", "SimpleRNN"):
        shape = f"({code(length.value) if length else None}, {code(width.value)})"
    if shape is None:
        return call
    old = ["batch_input_shape", *(["input_dim"] if layer in ("LSTM", "GRU", "SimpleRNN") else []), "input_length"]
    changes: dict[str, cst.Arg | None] = {name: None for name in old if argument(call, name)}
    if not argument(call, "input_shape"):
        changes[next(iter(changes))] = keyword("input_shape", shape)
    return with_arguments(call, changes)
