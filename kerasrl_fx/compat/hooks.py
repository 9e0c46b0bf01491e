"""Work that waits until the user imports keras-rl2 or Gymnasium."""

from types import ModuleType

import wrapt


def install() -> None:
    wrapt.register_post_import_hook(_mend_keras_rl, "rl")
    wrapt.register_post_import_hook(_register_environments, "gymnasium")


def _mend_keras_rl(_: ModuleType) -> None:
    from kerasrl_fx.compat import keras_rl

    keras_rl.mend()


def _register_environments(gymnasium: ModuleType) -> None:
    gymnasium.register(
        "kerasrl_fx/FX-v0",
        entry_point="kerasrl_fx.market.env:FXEnv",
        vector_entry_point="kerasrl_fx.market.vector:FXVectorEnv",
        # No wrappers: they would cost more than the step, and hide the state that resuming needs.
        order_enforce=False,
        disable_env_checker=True,
    )
