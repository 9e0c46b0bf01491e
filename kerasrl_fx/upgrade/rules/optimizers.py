"""Optimizers' arguments and their learning rate."""

import re

import libcst as cst

from kerasrl_fx.upgrade import names
from kerasrl_fx.upgrade.editing import Rule, code, keyword, with_another, with_arguments
from kerasrl_fx.upgrade.source import argument, method, spelled


class Optimizers(Rule):
    def _is_optimizer(self, name: str) -> bool:
        return bool(re.fullmatch(rf"keras\.optimizers\.({names.OPTIMIZERS})", name))

    def leave_Call(self, original_node: cst.Call, updated_node: cst.Call) -> cst.Call:
        name, first = self.source.name(original_node.func), argument(original_node, "", 0)
        if name == "keras.backend.set_value" and first and re.search(r"\.(lr|learning_rate)$", spelled(first.value)):
            rate, *value = updated_node.args
            return cst.Call(cst.Attribute(rate.value, cst.Name("assign")), [cst.Arg(each.value) for each in value])
        called = first.value if first and name == "functools.partial" else original_node.func
        candidates = self.source.origins(called)
        if method(original_node) == "__init__" and (own := self.source.around(original_node, cst.ClassDef)):
            candidates = [base.value for base in own.bases]
        if candidates and all(self._is_optimizer(self.source.name(each)) for each in candidates):
            return self._mended(original_node, updated_node)
        outer = self.source.around(original_node, cst.Call)
        if outer and method(outer) == "compile" and argument(original_node, "lr") and not name:
            self.edit.advise(original_node, "if this makes a Keras optimizer, write learning_rate= for lr=.")
        return updated_node

    def _mended(self, original: cst.Call, call: cst.Call) -> cst.Call:
        if argument(call, "lr"):  # Keras 2 took it over learning_rate
            call = with_arguments(call, {"lr": "learning_rate", "learning_rate": None})
        for spread in [each.value for each in original.args if each.star == "**"]:
            if any(re.search(r"""["']lr["']|\blr *=""", code(each)) for each in self.source.origins(spread)):
                self.edit.advise(original, "these arguments hold lr, which is now called learning_rate.")
        if (epsilon := argument(call, "epsilon")) and code(epsilon.value) == "None":
            call = with_arguments(call, {"epsilon": None})
        if self.edit.keras_2:
            return call
        decay, rate = argument(call, "decay"), argument(call, "learning_rate", 0)
        if decay and not re.fullmatch(r"[0.]+", code(decay.value)):
            # Keras 3 would ignore it. This schedule is Keras 2's rate / (1 + decay * updates).
            usual = "0.01" if self.source.name(original.func).endswith("SGD") else "0.001"
            start = rate.value if rate else cst.Float(usual)
            inverse = "tensorflow.keras.optimizers.schedules.InverseTimeDecay"
            schedule = self.edit.call(inverse, original, start, cst.Integer("1"), decay.value)
            if rate:
                call = call.with_deep_changes(rate, value=schedule)
            else:
                call = with_another(call, keyword("learning_rate", schedule))
        return with_arguments(call, {"decay": None, "schedule_decay": None})

    def leave_Attribute(self, original_node: cst.Attribute, updated_node: cst.Attribute) -> cst.Attribute:
        if original_node.attr.value == "lr":
            on_model = spelled(original_node.value).endswith("model.optimizer") and self.source.first_import(
                rf"(tensorflow|keras)|{names.KERAS_RL}"
            )
            if on_model or all(map(self._is_optimizer, self.source.made_by(original_node.value) or [""])):
                return updated_node.with_changes(attr=cst.Name("learning_rate"))
        return updated_node
