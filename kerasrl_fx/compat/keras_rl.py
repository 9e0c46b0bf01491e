"""Makes keras-rl2 1.0.5 import and run on every TensorFlow from 2.10 on."""

import random
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from kerasrl_fx.compat import own_loop

KERAS_2_RECIPE = (
    'install tf-keras (extra: "keras2"), set TF_USE_LEGACY_KERAS=1 before Python starts, '
    "and import from tensorflow.keras, not from keras"
)

# keras-rl2's own agent classes. On Keras 3 their names in `rl.agents` lead to ours.
ORIGINALS: dict[str, Any] = {}
_HOMES = {
    "dqn": ["DQNAgent", "NAFAgent", "NAFLayer"],
    "ddpg": ["DDPGAgent"],
    "sarsa": ["SARSAAgent"],
    "cem": ["CEMAgent"],
}
_ALIASES = {"SarsaAgent": "SARSAAgent", "ContinuousDQNAgent": "NAFAgent"}


def on_keras_3() -> bool:
    return hasattr(import_module("tensorflow").keras, "ops")


def require_keras_3() -> None:
    if not on_keras_3():
        raise ImportError(
            "kerasrl_fx's agents need Keras 3: TensorFlow 2.16 or later, without TF_USE_LEGACY_KERAS. "
            "On Keras 2, use keras-rl2's own `rl.agents` with `kerasrl_fx.policies`."
        )
    backend = import_module("keras").backend.backend()
    if backend != "tensorflow":
        raise ImportError(f"kerasrl_fx's agents need KERAS_BACKEND=tensorflow, not {backend}.")


def seeded_weights(seed: int) -> AbstractContextManager[None]:
    """Keras 3 models built in this block start from the same weights.

    `keras.utils.set_random_seed` would throw away every compiled program, and seeds the global
    `random`, which other threads (a Dask worker's) draw from too.
    """
    return _lent(import_module("keras.src.random.seed_generator"), "python_random", random.Random(int(seed)))


def mend(agents: Callable[[], ModuleType]) -> None:
    """Load all of `rl`, then repair what cannot run as it is."""
    import tensorflow as tf

    keras_3 = on_keras_3()
    with ExitStack() as shims:
        keras, models = import_module("tensorflow.keras"), import_module("tensorflow.keras.models")
        if not hasattr(keras, "__version__"):
            # Only ever compared with "2.1.3".
            shims.enter_context(_lent(keras, "__version__", tf.__version__))
        if keras_3:
            shims.enter_context(_lent(models, "model_from_config", _model_from_config))
            shims.enter_context(_lent(tf.compat.v1, "disable_eager_execution", lambda: None))
        for name in ("policy", "memory", "random", "callbacks", "core", "processors"):
            import_module(f"rl.{name}")
        vars(import_module("rl.util"))["clone_model"] = _clone_model
        # On Keras 2 `rl.agents` turns eager execution off, so it waits for the user to ask for it.
        if keras_3:
            _replace_agents(import_module("rl.agents"), agents)
    if keras_3:
        # Its own loop, which users' agents inherit, cannot call a Keras 3 callback.
        vars(sys.modules["rl.core"])["History"] = import_module("tensorflow.python.keras.callbacks").History
    else:
        from kerasrl_fx.compat import keras2

        keras2.mend()
    _widen_counters(sys.modules["rl.core"])
    own_loop.mend(sys.modules["rl.core"], sys.modules["rl.callbacks"], agents if keras_3 else None)
    # A copy of a policy must not drag a whole agent along. Its next agent sets the attribute again.
    sys.modules["rl.policy"].Policy.__getstate__ = lambda self: vars(self) | {"agent": None}
    memory = sys.modules["rl.memory"]  # this class's own get_config names the wrong parent
    memory.EpisodeParameterMemory.get_config = lambda self: memory.Memory.get_config(self) | {"limit": self.limit}
    _open_annealed_policy(sys.modules["rl.policy"].LinearAnnealedPolicy)


@contextmanager
def _lent(module: ModuleType, name: str, value: object) -> Iterator[None]:
    before = {name: vars(module)[name]} if name in vars(module) else {}
    setattr(module, name, value)
    try:
        yield
    finally:
        delattr(module, name)
        vars(module).update(before)


def _model_from_config(config: dict[str, Any], custom_objects: dict[str, Any] | None = None) -> Any:
    model_class = getattr(import_module("keras"), config["class_name"], import_module("keras").Model)
    return model_class.from_config(config["config"], custom_objects=custom_objects)


def fresh_copy(model: Any) -> Any:
    """The same architecture with new weights. It comes from the live model, so a Lambda is never deserialised."""
    keras = import_module("tensorflow").keras
    if isinstance(model, keras.layers.Lambda):
        return keras.layers.Lambda(model.function, model._output_shape, model.mask, model.arguments, name=model.name)
    if isinstance(model, keras.Sequential) or getattr(model, "inputs", None):
        return keras.models.clone_model(model, clone_function=fresh_copy)
    return type(model).from_config(model.get_config())


def _clone_model(model: Any, custom_objects: dict[str, object] | None = None) -> Any:
    with import_module("tensorflow").keras.utils.custom_object_scope(custom_objects or {}):
        clone = fresh_copy(model)
    clone.set_weights(model.get_weights())
    return clone


def _widen_counters(core: ModuleType) -> None:
    # On NumPy 2 an int16 step counter wraps at 32,768, and `fit` never returns.
    vars(core)["np"] = SimpleNamespace(**{**vars(np), "int16": np.int64, "float32": np.float64})


def _open_annealed_policy(annealed: Any) -> None:
    """Let the policy inside a LinearAnnealedPolicy meet the agent and report its metrics."""

    def set_agent(self: Any, agent: Any) -> None:
        self.agent = agent
        self.inner_policy._set_agent(agent)

    names, values = annealed.metrics_names.fget, annealed.metrics.fget
    annealed._set_agent = set_agent
    annealed.metrics_names = property(lambda self: [*names(self), *self.inner_policy.metrics_names])
    annealed.metrics = property(lambda self: [*values(self), *self.inner_policy.metrics])


def _replace_agents(agents: ModuleType, ours: Callable[[], ModuleType]) -> None:
    modules = {home: getattr(agents, home) for home in _HOMES}
    ORIGINALS.update({name: getattr(modules[home], name) for home, names in _HOMES.items() for name in names})
    for module in (agents, *modules.values()):
        _redirect(module, ours)

    def refuse(self: object, *args: object, **kwargs: object) -> None:
        raise RuntimeError(f"keras-rl2's {type(self).__name__} runs on Keras 2 only: {KERAS_2_RECIPE}.")

    for original in ORIGINALS.values():  # ours extend them, but never call this
        original.__init__ = refuse


def _redirect(module: ModuleType, ours: Callable[[], ModuleType]) -> None:
    public = [name for name in vars(module) if not name.startswith("_")]
    names = {name: _ALIASES.get(name, name) for name in public if _ALIASES.get(name, name) in ORIGINALS}

    # Looked up on use, because our agents may be the very import that is loading `rl`.
    def lookup(name: str) -> object:
        if name not in names:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        return vars(ours()).get(names[name], ORIGINALS[names[name]])

    for name in names:
        delattr(module, name)
    vars(module).update(__getattr__=lookup, __all__=public)
