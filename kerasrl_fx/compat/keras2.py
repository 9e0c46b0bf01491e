"""Repairs without which keras-rl2's own agents cannot run on late releases of Keras 2."""

import sys
from collections.abc import Callable, Sequence
from functools import wraps
from types import ModuleType
from typing import Any

import tensorflow as tf
import wrapt


def mend() -> None:
    util: Any = sys.modules["rl.util"]
    util.clone_optimizer = _clone_optimizer
    if hasattr(tf.keras.optimizers, "legacy"):
        # Graph-mode training accepts only the legacy base class.
        wrapper = util.AdditionalUpdatesOptimizer
        util.AdditionalUpdatesOptimizer = _rebased(wrapper, tf.keras.optimizers.legacy.Optimizer)
    wrapt.register_post_import_hook(_mend_agents, "rl.agents")


def _rebased(wrapper: Any, base: Any) -> type:
    def init(self: Any, optimizer: Any, additional_updates: list[tf.Operation]) -> None:
        base.__init__(self, optimizer._name)
        self.optimizer, self.additional_updates = optimizer, additional_updates

    methods = {"__init__": init, "get_updates": wrapper.get_updates, "get_config": wrapper.get_config}
    return type(wrapper.__name__, (base,), methods)


def _clone_optimizer(optimizer: Any) -> Any:
    optimizer = _legacy(optimizer)
    return type(optimizer).from_config(optimizer.get_config())


def _legacy(optimizer: Any) -> Any:
    if isinstance(optimizer, list | tuple):
        return [_legacy(each) for each in optimizer]
    optimizer = tf.keras.optimizers.get(optimizer)
    if hasattr(optimizer, "get_updates"):
        return optimizer
    # Graph mode cannot read the learning rate's variable, but it can read what that starts as.
    serialize = optimizer._serialize_hyperparameter
    optimizer._serialize_hyperparameter = lambda value: (
        tf.get_static_value(value.initial_value) if getattr(value, "_in_graph_mode", False) else serialize(value)
    )
    return tf.keras.__internal__.optimizers.convert_to_legacy_optimizer(optimizer)


def _with_legacy_optimizer(compile_agent: Callable[..., None]) -> Callable[..., None]:
    @wraps(compile_agent)
    def compile_(self: Any, optimizer: Any, metrics: Sequence[object] = ()) -> None:
        compile_agent(self, _legacy(optimizer), list(metrics))

    return compile_


def _mend_agents(agents: ModuleType) -> None:
    # Recurrent layers cannot be differentiated in graph mode without this.
    tf.compat.v1.experimental.output_all_intermediates(True)
    for agent in (agents.DQNAgent, agents.DDPGAgent, agents.NAFAgent, agents.SARSAAgent):
        agent.compile = _with_legacy_optimizer(agent.compile)
