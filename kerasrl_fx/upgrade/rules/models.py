"""Models' files, copies and methods, and Keras' callbacks."""

import re

import libcst as cst

from kerasrl_fx.upgrade import names
from kerasrl_fx.upgrade.editing import Edit, Rule, code, with_arguments
from kerasrl_fx.upgrade.source import argument, method, spelled

# What Keras 3 does by itself, by the end of the file's name.
_SUFFIXES = {
    "save_weights": r"\.weights\.h5",
    "load_weights": r"\.(h5|hdf5|keras)",
    "save": r"\.(h5|hdf5|keras)",
    "load_model": r"\.(h5|hdf5|keras)",
}
_MODEL = r"keras(\.models)?\.(Sequential|Model|load_model|clone_model|model_from_json)|rl\.util\.clone_model"
_ADVICE = {
    "predict_classes": "predict_classes is gone: use predict(...).argmax(axis=-1).",
    "get_updates": "get_updates is gone: take gradients under a tf.GradientTape, and give them to optimizer.apply.",
}


class Models(Rule):
    def __init__(self, edit: Edit) -> None:
        super().__init__(edit)
        self._on_keras_3 = not edit.keras_2 and self.source.first_import(f"keras|tensorflow|{names.KERAS_RL}")
        self._has_lambda = any(spelled(each.func).endswith("Lambda") for each in self.source.all(cst.Call))

    def _is_model(self, node: cst.BaseExpression) -> bool:
        makers = self.source.made_by(node)
        if any(names.starts(rf"{_MODEL}|{names.OLD_KERAS}\.load_model", each) for each in makers):
            return True
        foreign = any(each.endswith("Agent") or names.starts("stable_baselines3?|torch", each) for each in makers)
        return not foreign and bool(re.search(r"(model|actor|critic)$", spelled(node), re.I))

    def _needs_help(self, call: cst.Call, action: str) -> bool:
        path = argument(call, "filepath", 0)
        texts = [code(each) for each in self.source.origins(path.value)] if path else []
        return not all(re.search(rf"""{_SUFFIXES[action]}["'](\.format\(.*| %.*)?\)*$""", text) for text in texts)

    def leave_Expr(self, original_node: cst.Expr, updated_node: cst.Expr) -> cst.Expr:
        if self._on_keras_3 and re.fullmatch(r"_make_(predict|train|test)_function", method(original_node.value)):
            self.edit.dropped.add(original_node)
        return updated_node

    def leave_Del(self, original_node: cst.Del, updated_node: cst.Del) -> cst.Del:
        """Notebooks did this by hand, out of order, to drop a model that was built before keras-rl2's import."""
        early = spelled(original_node.target) == "model" and self.source.is_unbound(original_node, "model")
        if early and self.edit.project.uses_keras_rl:
            self.edit.dropped.add(original_node)
        return updated_node

    def leave_Call(self, original_node: cst.Call, updated_node: cst.Call) -> cst.Call:
        if not self._on_keras_3:
            return updated_node
        name, called, call = self.source.name(original_node.func), method(original_node), updated_node
        if name == "keras.callbacks.TensorBoard":
            return with_arguments(call, dict.fromkeys(("write_grads", "batch_size", "embeddings_layer_names")))
        if found := re.fullmatch(r"keras\.models\.(load_model|clone_model|model_from_json)", name):
            return self._copy(original_node, call, found[1])
        if called in _ADVICE:
            self.edit.advise(original_node, _ADVICE[called])
        if not (isinstance(original_node.func, cst.Attribute) and isinstance(call.func, cst.Attribute)):
            return call
        if called in ("fit", "fit_generator") and self._is_model(original_node.func.value):
            fit = call.with_deep_changes(call.func, attr=cst.Name("fit"))
            return with_arguments(fit, {"nb_epoch": "epochs", "workers": None, "use_multiprocessing": None})
        if called in _SUFFIXES and self._is_model(original_node.func.value) and self._needs_help(original_node, called):
            return self.edit.call(f"{names.OLD_KERAS}.{called}", original_node, call.func.value, *call.args)
        return call

    def _copy(self, original: cst.Call, call: cst.Call, function: str) -> cst.Call:
        """Keras 3 will not rebuild a Lambda from its bytes, so a copy must come from the live model."""
        first = argument(original, "", 0)
        if self._has_lambda and first and function == "clone_model" and len(call.args) == 1:
            return self.edit.call(f"{names.OLD_KERAS}.clone_model", original, call.args[0])
        if self._has_lambda and first and function != "clone_model":
            origin, *others = self.source.origins(first.value) or [first.value]
            same_place = self.source.around(origin, cst.FunctionDef) is self.source.around(original, cst.FunctionDef)
            if method(origin) == "to_json" and same_place and not others:
                live = cst.ensure_type(cst.ensure_type(origin, cst.Call).func, cst.Attribute).value
                return self.edit.call(f"{names.OLD_KERAS}.clone_model", original, live)
            self.edit.advise(
                original, "Keras 3 loads no Lambda from a file. Build the model in code, and load its weights."
            )
        if function == "load_model" and self._needs_help(original, function):
            return self.edit.call(f"{names.OLD_KERAS}.load_model", original, *call.args)
        return call

    def leave_Attribute(self, original_node: cst.Attribute, updated_node: cst.Attribute) -> cst.BaseExpression:
        name, owner = original_node.attr.value, original_node.value
        if not self._on_keras_3 or isinstance(self.source.parents[original_node], cst.AssignTarget):
            return updated_node
        if name in ("input", "output"):  # a Sequential has neither until it is called
            if all(
                each.startswith("keras.") and each.endswith(".Sequential")
                for each in self.source.made_by(owner) or [""]
            ):
                plural = updated_node.with_changes(attr=cst.Name(f"{name}s"))
                return cst.Subscript(plural, [cst.SubscriptElement(cst.Index(cst.Integer("0")))])
        elif (
            isinstance(owner, cst.Attribute)
            and owner.attr.value == "trainable_model"
            and spelled(owner.value) != "self"
        ):
            if name == "optimizer":
                return updated_node.with_changes(value=cst.ensure_type(updated_node.value, cst.Attribute).value)
            self.edit.advise(original_node, "agents have no trainable_model: use agent.model and agent.optimizer.")
        return updated_node
