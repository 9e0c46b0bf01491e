"""Work that waits until the user imports keras-rl2 or Gymnasium."""

from collections.abc import Callable
from types import ModuleType

import wrapt


def install(agents: Callable[[], ModuleType]) -> None:
    """`agents()` gives the module whose classes replace keras-rl2's on Keras 3."""
    wrapt.register_post_import_hook(lambda _: _mend_keras_rl(agents), "rl")
    wrapt.register_post_import_hook(_register_environments, "gymnasium")


def _mend_keras_rl(agents: Callable[[], ModuleType]) -> None:
    from kerasrl_fx.compat import keras_rl

    keras_rl.mend(agents)


def _register_environments(gymnasium: ModuleType) -> None:
    gymnasium.register(
        "kerasrl_fx/FX-v0",
        entry_point="kerasrl_fx.market.envs.env:FXEnv",
        vector_entry_point="kerasrl_fx.market.envs.vector:FXVectorEnv",
        # No wrappers: they would cost more than the step, and hide the state that resuming needs.
        order_enforce=False,
        disable_env_checker=True,
    )
